#include "cache/ask.h"

#include "cache/key.h"
#include "cache/mapping.h"
#include "http/coding.h"
#include "http/target.h"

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
static void route_unusual_path(Ask *ask, const Config *config, Text host, Text path) {
    BUFFER_ON_STACK(normal, 512);
    BUFFER_ON_STACK(lenient, 512);
    path_add_normal(&normal, path);
    bool may_climb = path_add_lenient(&lenient, path);
    ask->route = config_route(config, host, buffer_text(&normal));
    if (config_route(config, host, buffer_text(&lenient)) != ask->route)
        ask->bypass = REASON_AMBIGUOUS_PATH;
    if (ask->route->strip_prefix)
        may_climb |=
            path_add_lenient(&lenient, text_after(buffer_text(&normal), ask->route->prefix.size));
    if (may_climb && route_rewrites_path(ask->route))
        ask->request.fault = 400;
    if (normal.failed || lenient.failed)
        ask->request.fault = 503;
    buffer_free(&normal);
    buffer_free(&lenient);
}

static void find_route(Ask *ask, const Config *config) {
    BUFFER_ON_STACK(host, HOST_SIZE_MAX);
    Text path = target_path(ask->request.target);
    add_host_name(&host, text_first(ask->request.host, HOST_SIZE_MAX));
    if (path_is_plain(path))
        ask->route = config_route(config, buffer_text(&host), path);
    else
        route_unusual_path(ask, config, buffer_text(&host), path);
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
static void clean_fields(Ask *ask, const Config *config) {
    const Route *route = ask->route;
    Fields *fields = &ask->request.fields;
    FieldSet forwarding = FIELD_BIT(FORWARDED) | FIELD_BIT(X_FORWARDED_FOR) |
                          FIELD_BIT(CLIENT_ADDRESS) | FIELD_BIT(FORWARDING);
    bool is_trusted = ask->request.is_operators || config_trusts(config, ask->request.peer);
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

static Reason find_bypass(const Ask *ask) {
    const Request *request = &ask->request;
    bool reads = request_is(request, "GET") || request_is(request, "HEAD");
    if (ask->route->bypass)
        return REASON_BYPASS;
    if (!route_caches_method(ask->route, reads ? TEXT("GET") : request->method))
        return REASON_METHOD;
    if (request->wants_websocket)
        return REASON_STREAM;
    if (reads ? request->body_size != 0 : request->body_size > ask->route->max_body)
        return REASON_REQUEST_BODY;
    if (fields_have(&request->fields, FIELD_OVERRIDE))
        return REASON_OVERRIDE;
    if (request->fields.present & (FIELD_BIT(IF_MATCH) | FIELD_BIT(IF_UNMODIFIED_SINCE)))
        return REASON_PRECONDITION;
    return ask->bypass;
}

void ask_read(Ask *ask, const Config *config, const Request *request, Buffer *scratch) {
    *ask = (Ask){.request = *request, .target = request->target};
    find_route(ask, config);
    clean_fields(ask, config);
    ask_mark_credentials(ask);
    ask->bypass = find_bypass(ask);
    ask->accepts_gzip = coding_accepts_gzip(&ask->request.fields);
    if (!route_rewrites_query(ask->route))
        return;
    buffer_add(scratch, target_path(request->target));
    query_add_rewritten(scratch, ask->route, target_query(request->target));
    ask->target = buffer_text(scratch);
    if (scratch->failed)
        ask->request.fault = 503;
}

static size_t text_size_of(const Ask *ask) {
    const Request *request = &ask->request;
    size_t size =
        request->method.size + request->target.size + request->host.size + request->body.size;
    FIELDS_EACH (field, &request->fields)
        size += field->name.size + field->value.size;
    return size + (ask->target.at == request->target.at ? 0 : ask->target.size);
}

static Ask *copy_view(const Ask *ask) {
    size_t count = ask->request.fields.count;
    Ask *copy = malloc(sizeof *copy + count * sizeof(Field) + text_size_of(ask));
    if (!copy)
        return NULL;
    *copy = *ask;
    copy->holders = 1;
    config_hold(ask->route->config);
    Request *request = &copy->request;
    request->fields.items = (Field *)(copy + 1);
    char *cursor = (char *)(request->fields.items + count);
    for (size_t i = 0; i < count; i++) {
        Field field = ask->request.fields.items[i];
        field.name = text_place(&cursor, field.name);
        field.value = text_place(&cursor, field.value);
        request->fields.items[i] = field;
    }
    request->method = text_place(&cursor, request->method);
    request->target = text_place(&cursor, request->target);
    request->host = text_place(&cursor, request->host);
    request->body = text_place(&cursor, request->body);
    copy->target = ask->target.at == ask->request.target.at ? request->target
                                                            : text_place(&cursor, ask->target);
    return copy;
}

Ask *ask_copy(const Ask *ask) {
    if (!ask->holders)
        return copy_view(ask);
    ((Ask *)ask)->holders++;
    return (Ask *)ask;
}

static Ask *read_and_copy(const Config *config, const Request *request) {
    Buffer scratch = {0};
    Ask ask;
    ask_read(&ask, config, request, &scratch);
    ask_make_key(&ask);
    Ask *copy = ask.request.fault ? NULL : copy_view(&ask);
    buffer_free(&scratch);
    return copy;
}

Ask *ask_for_url(const Config *config, Text url, Text host, Text block) {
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
    Ask *copy =
        fits && !ascii.failed && !request_check(&request) ? read_and_copy(config, &request) : NULL;
    buffer_free(&ascii);
    return copy;
}

Ask *ask_to_warm(const Config *config, Text url, Text host) {
    Ask *ask = ask_for_url(config, url, host, TEXT(""));
    if (ask && ask->route->warm_header.count) {
        const Words *lines = &ask->route->warm_header;
        Buffer block = {0};
        for (size_t i = 0; i < lines->count; i++)
            buffer_format(&block, "%s\r\n", lines->items[i].at);
        ask_release(ask);
        ask = block.failed ? NULL : ask_for_url(config, url, host, buffer_text(&block));
        buffer_free(&block);
    }
    if (ask && !ask->bypass && ask->route->upstream)
        return ask;
    ask_release(ask);
    return NULL;
}

Ask *ask_under(const Config *config, const Ask *old) {
    Field items[FIELDS_MAX];
    Request request = old->request;
    request.fields.items =
        memcpy(items, request.fields.items, request.fields.count * sizeof(Field));
    return read_and_copy(config, &request);
}

void ask_release(Ask *ask) {
    if (!ask || --ask->holders > 0)
        return;
    config_release(ask->route->config);
    free(ask);
}

void ask_add_url(const Ask *ask, Buffer *out) {
    if (ask->route->host.size || ask->route->pass_host)
        add_host_name(out, ask->request.host);
    if (path_is_plain(ask->target)) {
        buffer_add(out, ask->target);
        return;
    }
    path_add_normal(out, target_path(ask->target));
    buffer_add_normal_escapes(out, target_query(ask->target));
}
