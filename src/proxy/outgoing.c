/* The request that the origin gets. A shared fetch asks for the whole response, whatever its first
 * client wanted, since others will have it too. */
#include "proxy/fill_state.h"

#include "cache/key.h"
#include "cache/mapping.h"
#include "http/coding.h"
#include "http/conditional.h"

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
    const Request *request = &fill->ask->request;
    const Route *route = fill->ask->route;
    Buffer *block = &fill->block;
    if (route->pass_host && request->host.size && route_leaves(route, TEXT("host"))) {
        buffer_add(block, TEXT("Host: "));
        buffer_add_lower(block, request->host);
        buffer_add(block, TEXT("\r\n"));
    }
    if (route->pass_host && route_leaves(route, TEXT("x-forwarded-proto")) &&
        !fields_get_named(&request->fields, TEXT("x-forwarded-proto")).size)
        block_add(block, TEXT("X-Forwarded-Proto"), request->secure ? TEXT("https") : TEXT("http"));
    if (route_leaves(route, TEXT("x-forwarded-for")))
        add_forwarded_for(block, request);
    if (route_leaves(route, TEXT("via")))
        block_add(block, TEXT("Via"), text_of(vias[request->version]));
    if (client && route->config->server.access_log.size &&
        !fields_have(&request->fields, FIELD_X_REQUEST_ID) &&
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
    const Request *request = &fill->ask->request;
    if (!fill->base || !(fill->base->flags & ENTRY_HAS_VALIDATOR) || request_is(request, "POST"))
        return false;
    return fill->is_shared ||
           (!(request->fields.present & conditional_fields) && !request_is(request, "HEAD"));
}

bool fill_write_request(Fill *fill, Client *client) {
    const Ask *ask = fill->ask;
    const Request *request = &ask->request;
    Buffer *block = &fill->block;
    bool picks_coding = fill->is_shared && ask->route->compress &&
                        route_leaves(ask->route, TEXT("accept-encoding"));
    FieldSet replaced = FIELD_BIT(X_FORWARDED_FOR) | (fill->is_shared ? conditional_fields : 0) |
                        (picks_coding ? FIELD_BIT(ACCEPT_ENCODING) : 0);
    buffer_reserve(block, 512);
    FIELDS_EACH (field, &request->fields)
        if (!field_is_in(field, replaced))
            add_client_field(block, ask->route, field);
    if (picks_coding)
        block_add(block, TEXT("Accept-Encoding"),
                  ask->accepts_gzip ? TEXT("gzip") : TEXT("identity"));
    add_own_fields(fill, client);
    fill->validators_at = block->size;
    if ((fill->revalidates = may_revalidate(fill)))
        add_validators(block, fill->base);
    /* The query options serve the key. A write without one of its parameters is another write. */
    mapping_add_origin_target(&fill->target, ask->route,
                              fill->bypass ? request->target : ask->target);
    buffer_add(&fill->upload.bytes, request->body);
    fill->upload.has_ended = request_has_whole_body(request) && !request->wants_websocket;
    fill->fetch.url = digest_of(ask->target).high;
    fill->fetch.shares_a_quota &= !ask->has_credentials;
    fill->fetch.outgoing = (Outgoing){
        .upstream = ask->route->upstream,
        .method = fill->is_shared && request_is(request, "HEAD") ? TEXT("GET") : request->method,
        .target = buffer_text(&fill->target),
        .block = buffer_text(block),
        .body_size = request->body_size,
        .upload = &fill->upload,
        .is_tunnel = request->wants_websocket};
    return !block->failed && !fill->target.failed && !fill->upload.bytes.failed;
}
