#include "cache/request.h"

#include "cache/key.h"
#include "encoding/coding.h"
#include "graphql/operation.h"
#include "http/target.h"
#include "route/mapping.h"
#include "route/match.h"

#include <assert.h>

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
    const Route *other = route_find(config, request->http.method, host, buffer_text(&lenient));
    if (other != request->route)
        request->bypass = REASON_AMBIGUOUS_PATH;
    /* Nor may such a path carry a write past the route that refuses it. */
    if (other != request->route && other->refuse_writes && !method_is_safe(request->http.method))
        request->http.fault = 400;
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
    bool is_trusted =
        request->http.is_operators || server_trusts(&config->server, request->http.peer);
    fields_remove_hop_by_hop(fields);
    fields_remove(fields, FIELD_BIT(HOST) | FIELD_BIT(CONTENT_LENGTH) | FIELD_BIT(EXPECT) |
                              (is_trusted ? 0 : forwarding));
    if (route->remove_request_headers.count || route->set_request_header.count ||
        route_filters_cookies(route))
        fields_remove_if(fields, is_removed_by_route, route);
}

static bool route_caches_method(const Route *route, Text method) {
    for (size_t i = 0; i < route->methods.count; i++)
        if (text_like(route->methods.items[i], method))
            return true;
    return false;
}

static bool has_cookie(Text rest, const Words *names) {
    while (names->count && rest.size)
        if (words_match(names, text_trim(cookie_name(text_cut(&rest, ';')))))
            return true;
    return false;
}

/* This sees the request as it was sent, so it may name what the route goes on to drop. */
static bool meets_bypass_rule(const CacheRequest *request) {
    const Route *route = request->route;
    if (route->bypass_headers.count || route->bypass_cookies.count)
        FIELDS_EACH (field, &request->http.fields)
            if (words_match_header(&route->bypass_headers, field->name) ||
                (field->id == FIELD_COOKIE && has_cookie(field->value, &route->bypass_cookies)))
                return true;
    return route->bypass_query.count &&
           query_has_parameter(target_query(request->http.target), &route->bypass_query);
}

/* Such as "items=10-19", or PostgREST's bare "10-19". Only the origin can cut those out. */
static bool has_foreign_range(const Fields *fields) {
    if (fields_have(fields, FIELD_RANGE))
        FIELDS_EACH (field, fields)
            if (field->id == FIELD_RANGE && !text_starts_like(field->value, TEXT("bytes=")))
                return true;
    return false;
}

static bool is_preflight(const Request *http) {
    return fields_have(&http->fields, FIELD_ORIGIN) && !http->body_size &&
           fields_get_named(&http->fields, TEXT("access-control-request-method")).size;
}

static Reason find_bypass(const CacheRequest *request) {
    const Request *http = &request->http;
    bool reads = request_is(http, "GET") || request_is(http, "HEAD");
    if (request->route->bypass)
        return REASON_BYPASS;
    if (!route_caches_method(request->route, reads ? TEXT("GET") : http->method) ||
        (!reads && request_is(http, "OPTIONS") && !is_preflight(http)))
        return REASON_METHOD;
    if (http->wants_websocket)
        return REASON_STREAM;
    if (reads ? http->body_size != 0 : http->body_size > request->route->max_body)
        return REASON_REQUEST_BODY;
    if (fields_have(&http->fields, FIELD_OVERRIDE))
        return REASON_OVERRIDE;
    if (http->fields.present & (FIELD_BIT(IF_MATCH) | FIELD_BIT(IF_UNMODIFIED_SINCE)))
        return REASON_PRECONDITION;
    return has_foreign_range(&http->fields) ? REASON_RANGE_UNIT : request->bypass;
}

Reason cache_request_examine(const CacheRequest *request) {
    return graphql_examine(&request->http, route_caches_method(request->route, TEXT("POST")));
}

bool cache_request_may_mutate(const CacheRequest *request) {
    return graphql_may_mutate(&request->http, route_caches_method(request->route, TEXT("POST")));
}

bool cache_request_is_write(const CacheRequest *request, Reason bypass) {
    const Request *http = &request->http;
    const Route *route = request->route;
    bool is_overridden = fields_have(&http->fields, FIELD_OVERRIDE);
    if (!bypass || method_is_safe(http->method))
        return (bypass && is_overridden && route->refuse_writes) ||
               (bypass == REASON_NOT_A_QUERY && cache_request_may_mutate(request));
    if (is_overridden || route->bypass || !route_caches_method(route, http->method))
        return true;
    /* Where writes are refused, a mutation must not get through by being too long to read. */
    bool is_too_long = !request_has_whole_body(http) || http->body_size > route->max_body;
    return (route->refuse_writes && is_too_long) || cache_request_may_mutate(request);
}

static void rewrite_query(CacheRequest *request, Buffer *scratch) {
    buffer_add(scratch, target_path(request->http.target));
    query_add_rewritten(scratch, request->route, target_query(request->http.target));
    request->target = buffer_text(scratch);
    if (scratch->failed)
        request->http.fault = 503;
}

void cache_request_read(CacheRequest *request, const Config *config, const Request *http,
                        Buffer *scratch) {
    *request = (CacheRequest){.http = *http, .target = http->target};
    find_route(request, config);
    if (!request->bypass && meets_bypass_rule(request))
        request->bypass = REASON_BYPASS_RULE;
    clean_fields(request, config);
    if (route_rewrites_query(request->route))
        rewrite_query(request, scratch);
    request->has_url_secret = query_find_credential(target_query(request->target)).size > 0;
    cache_request_mark_credentials(request);
    request->bypass = find_bypass(request);
    if (request->route->refuse_writes && cache_request_is_write(request, request->bypass))
        request->bypass = REASON_WRITE_REFUSED;
    request->accepts_gzip = coding_accepts_gzip(&request->http.fields);
}

void cache_request_admit(CacheRequest *request, Key identity, Time until) {
    assert(request->route->auth && !request->holders);
    request->is_admitted = true;
    request->admitted_until = until;
    request->identity = identity;
    cache_request_mark_credentials(request);
}

void cache_request_add_url(const CacheRequest *request, Buffer *out) {
    if (request->route->host.size || request->route->pass_host)
        add_host_name(out, request->http.host);
    if (path_is_plain(request->target) &&
        !query_find_credential(target_query(request->target)).size) {
        buffer_add(out, request->target);
        return;
    }
    BUFFER_ON_STACK(query, 512);
    buffer_add_normal_escapes(&query, target_query(request->target));
    path_add_normal(out, target_path(request->target));
    query_add_without_credentials(out, buffer_text(&query));
    out->failed |= query.failed;
    buffer_free(&query);
}
