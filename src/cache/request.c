#include "cache/request.h"

#include "cache/key.h"
#include "encoding/coding.h"
#include "http/target.h"
#include "route/mapping.h"
#include "route/match.h"

#include <assert.h>
#include <stdlib.h>

bool config_trusts(const Config *config, Ip peer) {
    for (size_t i = 0; i < config->server.trusted_proxies.count; i++)
        if (network_contains(&config->server.trusted[i], peer))
            return true;
    return false;
}

bool route_next_cookie(const Route *route, Text *rest, Text *cookie) {
    while (rest->size) {
        Text pair = *cookie = text_trim(text_cut(rest, ';'));
        if (cookie->size && !words_match(&route->drop_cookies, text_cut(&pair, '=')))
            return true;
    }
    return false;
}

static void add_host_name(Buffer *out, Text authority) {
    const char *colon = authority.size ? memrchr(authority.at, ':', authority.size) : NULL;
    if (colon && !text_ends(authority, TEXT("]")))
        authority.size = (size_t)(colon - authority.at);
    buffer_add_lower(out, text_first(authority, authority.size - text_ends(authority, TEXT("."))));
}

/* Origins disagree on what a path like /public/..%2Fadmin names, so no policy is safe for it. */
static void route_unusual_path(CacheRequest *request, const Config *config, Text host, Text path) {
    BUFFER_ON_STACK(normal, 512);
    BUFFER_ON_STACK(lenient, 512);
    path_add_normal(&normal, path);
    bool may_climb = path_add_lenient(&lenient, path);
    request->route = route_find(config, request->http.method, host, buffer_text(&normal));
    if (route_find(config, request->http.method, host, buffer_text(&lenient)) != request->route)
        request->bypass = REASON_AMBIGUOUS_PATH;
    if (request->route->strip_prefix)
        may_climb |= path_add_lenient(
            &lenient, text_after(buffer_text(&normal), request->route->prefix.size));
    if (may_climb && route_rewrites_path(request->route))
        request->http.fault = 400;
    if (normal.failed || lenient.failed)
        request->http.fault = 503;
    buffer_free(&normal);
    buffer_free(&lenient);
}

static void find_route(CacheRequest *request, const Config *config) {
    BUFFER_ON_STACK(host, HOST_SIZE_MAX);
    Text path = target_path(request->http.target);
    add_host_name(&host, text_first(request->http.host, HOST_SIZE_MAX));
    if (path_is_plain(path))
        request->route = route_find(config, request->http.method, buffer_text(&host), path);
    else
        route_unusual_path(request, config, buffer_text(&host), path);
}

static bool is_removed_by_route(const Field *field, const void *context) {
    const Route *route = context;
    Text cookies = field->value;
    Text cookie;
    return words_match_header(&route->remove_request_headers, field->name) ||
           words_match_header(&route->set_request_header, field->name) ||
           (field->id == FIELD_COOKIE && !route_next_cookie(route, &cookies, &cookie));
}

/* This comes before any key is made: a key must describe what the origin sees, and no more. */
static void clean_fields(CacheRequest *request, const Config *config) {
    const Route *route = request->route;
    Fields *fields = &request->http.fields;
    FieldSet forwarding = FIELD_BIT(FORWARDED) | FIELD_BIT(X_FORWARDED_FOR) |
                          FIELD_BIT(CLIENT_ADDRESS) | FIELD_BIT(FORWARDING);
    bool is_trusted = request->http.is_operators || config_trusts(config, request->http.peer);
    fields_remove_hop_by_hop(fields);
    fields_remove(fields, FIELD_BIT(HOST) | FIELD_BIT(CONTENT_LENGTH) | FIELD_BIT(EXPECT) |
                              (is_trusted ? 0 : forwarding));
    if (route->remove_request_headers.count || route->set_request_header.count ||
        route->drop_cookies.count)
        fields_remove_if(fields, is_removed_by_route, route);
}

static bool route_caches_method(const Route *route, Text method) {
    for (size_t i = 0; i < route->methods.count; i++)
        if (text_like(route->methods.items[i], method))
            return true;
    return false;
}

static Reason find_bypass(const CacheRequest *request) {
    const Request *http = &request->http;
    bool reads = request_is(http, "GET") || request_is(http, "HEAD");
    if (request->route->bypass)
        return REASON_BYPASS;
    if (!route_caches_method(request->route, reads ? TEXT("GET") : http->method))
        return REASON_METHOD;
    if (http->wants_websocket)
        return REASON_STREAM;
    if (reads ? http->body_size != 0 : http->body_size > request->route->max_body)
        return REASON_REQUEST_BODY;
    if (fields_have(&http->fields, FIELD_OVERRIDE))
        return REASON_OVERRIDE;
    if (http->fields.present & (FIELD_BIT(IF_MATCH) | FIELD_BIT(IF_UNMODIFIED_SINCE)))
        return REASON_PRECONDITION;
    return request->bypass;
}

void cache_request_read(CacheRequest *request, const Config *config, const Request *http,
                        Buffer *scratch) {
    *request = (CacheRequest){.http = *http, .target = http->target};
    find_route(request, config);
    clean_fields(request, config);
    cache_request_mark_credentials(request);
    request->bypass = find_bypass(request);
    request->accepts_gzip = coding_accepts_gzip(&request->http.fields);
    if (!route_rewrites_query(request->route))
        return;
    buffer_add(scratch, target_path(http->target));
    query_add_rewritten(scratch, request->route, target_query(http->target));
    request->target = buffer_text(scratch);
    if (scratch->failed)
        request->http.fault = 503;
}

void cache_request_admit(CacheRequest *request, Key identity, Time until) {
    assert(request->route->auth && !request->holders);
    request->is_admitted = true;
    request->admitted_until = until;
    request->identity = identity;
    cache_request_mark_credentials(request);
}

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
    else if (old && (old->is_admitted || request.route->auth))
        request.http.fault = 403;
    cache_request_make_key(&request);
    CacheRequest *copy = request.http.fault ? NULL : copy_view(&request);
    buffer_free(&scratch);
    return copy;
}

CacheRequest *cache_request_for_url(const Config *config, Text url, Text host, Text block) {
    FIELDS_ON_STACK(fields);
    Buffer ascii = {0};
    buffer_add_ascii(&ascii, text_cut(&url, '#'));
    bool fits = fields_add_block(&fields, block);
    Request request = {.method = TEXT("GET"),
                       .target = buffer_text(&ascii),
                       .host = fields_have(&fields, FIELD_HOST) ? fields_get(&fields, FIELD_HOST)
                                                                : host,
                       .fields = fields,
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
    if (request && !request->bypass && request->route->upstream)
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

void cache_request_release(CacheRequest *request) {
    if (!request || --request->holders > 0)
        return;
    config_release(request->route->config);
    free(request);
}

void cache_request_add_url(const CacheRequest *request, Buffer *out) {
    if (request->route->host.size || request->route->pass_host)
        add_host_name(out, request->http.host);
    if (path_is_plain(request->target)) {
        buffer_add(out, request->target);
        return;
    }
    path_add_normal(out, target_path(request->target));
    buffer_add_normal_escapes(out, target_query(request->target));
}
