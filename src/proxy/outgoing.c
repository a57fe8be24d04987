/* The request that the origin gets. A shared fetch asks for the whole response, whatever its first
 * client wanted, since others will have it too. */
#include "proxy/fill_state.h"

#include "cache/key.h"
#include "encoding/coding.h"
#include "http/conditional.h"
#include "route/mapping.h"

static void add_cookies(Buffer *block, const Route *route, const Field *field) {
    Text rest = field->value;
    buffer_add(block, field->name);
    Text separator = TEXT(": ");
    for (Text cookie; route_next_cookie(route, &rest, &cookie); separator = TEXT("; ")) {
        buffer_add(block, separator);
        buffer_add(block, cookie);
    }
    buffer_add(block, TEXT("\r\n"));
}

static void add_client_field(Buffer *block, const Route *route, const Field *field) {
    if (field->id == FIELD_COOKIE && route->drop_cookies.count) {
        add_cookies(block, route, field);
    } else if (route->compress &&
               field_is_in(field, FIELD_BIT(IF_MATCH) | FIELD_BIT(IF_NONE_MATCH))) {
        buffer_add(block, field->name);
        buffer_add(block, TEXT(": "));
        coding_add_origin_etags(block, field->value);
        buffer_add(block, TEXT("\r\n"));
    } else {
        block_add(block, field->name, field->value);
    }
}

static void add_forwarded_for(Buffer *block, const Request *request) {
    char address[IP_TEXT_SIZE];
    buffer_add(block, TEXT("X-Forwarded-For: "));
    FIELDS_EACH (field, &request->fields) {
        if (field->id == FIELD_X_FORWARDED_FOR && field->value.size) {
            buffer_add(block, field->value);
            buffer_add(block, TEXT(", "));
        }
    }
    buffer_add(block, ip_print(request->peer, address));
    buffer_add(block, TEXT("\r\n"));
}

static bool route_leaves(const Route *route, Text name) {
    return !words_match_header(&route->set_request_header, name) &&
           !words_match_header(&route->remove_request_headers, name);
}

static void add_own_fields(Fill *fill, Client *client) {
    static const char *const vias[] = {"1.0 corral", "1.1 corral", "2 corral"};
    const Request *http = &fill->request->http;
    const Route *route = fill->request->route;
    Buffer *block = &fill->block;
    if (route->pass_host && http->host.size && route_leaves(route, TEXT("host"))) {
        buffer_add(block, TEXT("Host: "));
        buffer_add_lower(block, http->host);
        buffer_add(block, TEXT("\r\n"));
    }
    if (route->pass_host && route_leaves(route, TEXT("x-forwarded-proto")) &&
        !fields_get_named(&http->fields, TEXT("x-forwarded-proto")).size)
        block_add(block, TEXT("X-Forwarded-Proto"), http->secure ? TEXT("https") : TEXT("http"));
    if (route_leaves(route, TEXT("x-forwarded-for")))
        add_forwarded_for(block, http);
    if (route_leaves(route, TEXT("via")))
        block_add(block, TEXT("Via"), text_of(vias[http->version]));
    if (client && route->config->server.access_log.size &&
        !fields_have(&http->fields, FIELD_X_REQUEST_ID) &&
        route_leaves(route, TEXT("x-request-id"))) {
        buffer_add(block, TEXT("X-Request-Id: "));
        client_add_id(client, block);
        buffer_add(block, TEXT("\r\n"));
    }
    for (size_t i = 0; i < route->set_request_header.count; i++) {
        Text line = route->set_request_header.items[i];
        buffer_add(block, line);
        buffer_add(block, TEXT("\r\n"));
        fill->fetch.shares_a_quota |= config_names_credential(route->config, text_cut(&line, ':'));
    }
}

static void add_validators(Buffer *block, const Entry *base) {
    Text etag = block_get(entry_block(base), TEXT("etag"));
    Text modified = block_get(entry_block(base), TEXT("last-modified"));
    if (etag.size)
        block_add(block, TEXT("If-None-Match"), etag);
    if (modified.size)
        block_add(block, TEXT("If-Modified-Since"), modified);
}

static bool may_revalidate(const Fill *fill) {
    const Request *http = &fill->request->http;
    if (!fill->base || !(fill->base->flags & ENTRY_HAS_VALIDATOR) || request_is(http, "POST"))
        return false;
    return fill->is_shared ||
           (!(http->fields.present & conditional_fields) && !request_is(http, "HEAD"));
}

bool fill_write_request(Fill *fill, Client *client) {
    const CacheRequest *request = fill->request;
    const Request *http = &request->http;
    Buffer *block = &fill->block;
    bool picks_coding = fill->is_shared && request->route->compress &&
                        route_leaves(request->route, TEXT("accept-encoding"));
    FieldSet replaced = FIELD_BIT(X_FORWARDED_FOR) | (fill->is_shared ? conditional_fields : 0) |
                        (picks_coding ? FIELD_BIT(ACCEPT_ENCODING) : 0);
    buffer_reserve(block, 512);
    FIELDS_EACH (field, &http->fields)
        if (!field_is_in(field, replaced))
            add_client_field(block, request->route, field);
    if (picks_coding)
        block_add(block, TEXT("Accept-Encoding"),
                  request->accepts_gzip ? TEXT("gzip") : TEXT("identity"));
    add_own_fields(fill, client);
    fill->validators_at = block->size;
    if ((fill->revalidates = may_revalidate(fill)))
        add_validators(block, fill->base);
    /* The query options serve the key. A write without one of its parameters is another write. */
    mapping_add_origin_target(&fill->target, request->route,
                              fill->bypass ? http->target : request->target);
    buffer_add(&fill->upload.bytes, http->body);
    fill->upload.has_ended = request_has_whole_body(http) && !http->wants_websocket;
    fill->fetch.url = digest_of(request->target).high;
    fill->fetch.shares_a_quota &= !request->has_credentials;
    fill->fetch.outgoing = (Outgoing){
        .upstream = request->route->upstream,
        .method = fill->is_shared && request_is(http, "HEAD") ? TEXT("GET") : http->method,
        .target = buffer_text(&fill->target),
        .block = buffer_text(block),
        .body_size = http->body_size,
        .upload = &fill->upload,
        .is_tunnel = http->wants_websocket};
    return !block->failed && !fill->target.failed && !fill->upload.bytes.failed;
}
