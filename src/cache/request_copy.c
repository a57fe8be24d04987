/* Cache requests that own their text. See request.h. */
#include "cache/key.h"
#include "http/conditional.h"
#include "http/names.h"

#include <stdlib.h>

static size_t text_size_of(const CacheRequest *request) {
    const Request *http = &request->http;
    size_t size = http->method.size + http->target.size + http->host.size + http->body.size;
    FIELDS_EACH (field, &http->fields)
        size += field->name.size + field->value.size;
    return size + (request->target.at == http->target.at ? 0 : request->target.size);
}

static CacheRequest *copy_view(const CacheRequest *request) {
    size_t count = request->http.fields.count;
    CacheRequest *copy = malloc(sizeof *copy + count * sizeof(Field) + text_size_of(request));
    if (!copy)
        return NULL;
    *copy = *request;
    copy->holders = 1;
    config_hold(request->route->config);
    Request *http = &copy->http;
    http->fields.items = (Field *)(copy + 1);
    char *cursor = (char *)(http->fields.items + count);
    for (size_t i = 0; i < count; i++) {
        Field field = request->http.fields.items[i];
        field.name = text_place(&cursor, field.name);
        field.value = text_place(&cursor, field.value);
        http->fields.items[i] = field;
    }
    http->method = text_place(&cursor, http->method);
    http->target = text_place(&cursor, http->target);
    http->host = text_place(&cursor, http->host);
    http->body = text_place(&cursor, http->body);
    copy->target = request->target.at == request->http.target.at
                       ? http->target
                       : text_place(&cursor, request->target);
    return copy;
}

/* All but `holders`, which another thread may be changing. */
CacheRequest cache_request_view(const CacheRequest *copy) {
    CacheRequest view = {0};
    memcpy(&view, copy, offsetof(CacheRequest, holders));
    return view;
}

CacheRequest *cache_request_copy(const CacheRequest *request) {
    if (!request->holders)
        return copy_view(request);
    ((CacheRequest *)request)->holders++;
    return (CacheRequest *)request;
}

/* An admission holds only under the policy that gave it. */
static CacheRequest *read_and_copy(const Config *config, const Request *http,
                                   const CacheRequest *old) {
    Buffer scratch = {0};
    CacheRequest request;
    cache_request_read(&request, config, http, &scratch);
    if (old && old->is_admitted && key_equal(old->route->policy, request.route->policy))
        cache_request_admit(&request, old->identity, old->admitted_until);
    else if (old && (old->is_admitted || cache_request_needs_admission(&request)))
        request.http.fault = 403;
    cache_request_make_key(&request);
    CacheRequest *copy = request.http.fault ? NULL : copy_view(&request);
    buffer_free(&scratch);
    return copy;
}

CacheRequest *cache_request_for_call(const Config *config, Text method, Text url, Text host,
                                     Text block, Text body) {
    FIELDS_ON_STACK(fields);
    Buffer ascii = {0};
    buffer_add_ascii(&ascii, text_cut(&url, '#'));
    bool fits = fields_add_block(&fields, block);
    Request request = {.method = method,
                       .target = buffer_text(&ascii),
                       .host = fields_have(&fields, FIELD_HOST) ? fields_get(&fields, FIELD_HOST)
                                                                : host,
                       .fields = fields,
                       .body_size = (int64_t)body.size,
                       .body = body,
                       .peer = in6addr_loopback,
                       .version = HTTP_1_1,
                       .secure = text_starts_like(buffer_text(&ascii), TEXT("https:")),
                       .is_operators = true};
    CacheRequest *copy = fits && !ascii.failed && !request_check(&request)
                             ? read_and_copy(config, &request, NULL)
                             : NULL;
    buffer_free(&ascii);
    return copy;
}

CacheRequest *cache_request_for_url(const Config *config, Text url, Text host, Text block) {
    return cache_request_for_call(config, TEXT("GET"), url, host, block, TEXT(""));
}

CacheRequest *cache_request_to_warm(const Config *config, Text url, Text host) {
    CacheRequest *request = cache_request_for_url(config, url, host, TEXT(""));
    if (request && request->route->warm_header.count) {
        const Words *lines = &request->route->warm_header;
        Buffer block = {0};
        for (size_t i = 0; i < lines->count; i++)
            buffer_format(&block, "%s\r\n", lines->items[i].at);
        cache_request_release(request);
        request =
            block.failed ? NULL : cache_request_for_url(config, url, host, buffer_text(&block));
        buffer_free(&block);
    }
    if (request && !request->bypass && request->route->upstream && !request->route->auth)
        return request;
    cache_request_release(request);
    return NULL;
}

CacheRequest *cache_request_under(const Config *config, const CacheRequest *old) {
    Field items[FIELDS_MAX];
    Request request = old->http;
    request.fields.items =
        memcpy(items, request.fields.items, request.fields.count * sizeof(Field));
    return read_and_copy(config, &request, old);
}

static bool is_for_one_exchange(const Field *field) {
    return field_is_in(field, conditional_fields | FIELD_BIT(CACHE_CONTROL) | FIELD_BIT(PRAGMA)) ||
           header_is_per_request(field->name);
}

/* `storage` has room already, so it does not move. */
static Text keep_keyed_cookies(const CacheRequest *request, Text rest, Buffer *storage) {
    size_t start = storage->size;
    for (Text cookie; route_next_cookie(request->route, &rest, &cookie);) {
        if (!cache_request_keys_cookie(request, cookie))
            continue;
        buffer_add(storage, storage->size > start ? TEXT("; ") : TEXT(""));
        buffer_add(storage, cookie);
    }
    return text_after(buffer_text(storage), start);
}

CacheRequest *cache_request_for_refresh(const CacheRequest *request) {
    FIELDS_ON_STACK(fields);
    BUFFER_ON_STACK(cookies, 1024);
    size_t room = 0;
    FIELDS_EACH (field, &request->http.fields)
        room += field->id == FIELD_COOKIE ? 2 * field->value.size : 0;
    if (!buffer_reserve(&cookies, room))
        return NULL;
    FIELDS_EACH (field, &request->http.fields) {
        bool is_keyed = cache_request_keys_header(request, field);
        bool is_filtered = field->id == FIELD_COOKIE && !is_keyed;
        Text value =
            is_filtered ? keep_keyed_cookies(request, field->value, &cookies) : field->value;
        if (is_filtered ? value.size > 0
                        : is_keyed || field->is_credential || !is_for_one_exchange(field))
            fields_add(&fields, field->name, value);
    }
    CacheRequest view = cache_request_view(request);
    view.http.fields = fields;
    cache_request_mark_credentials(&view);
    CacheRequest *copy = copy_view(&view);
    buffer_free(&cookies);
    return copy;
}

void cache_request_release(CacheRequest *request) {
    if (!request || --request->holders > 0)
        return;
    config_release(request->route->config);
    free(request);
}
