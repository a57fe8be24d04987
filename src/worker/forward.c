#include "worker/forward.h"

#include "base/siphash.h"
#include "cache/key.h"
#include "encoding/coding.h"
#include "graphql/operation.h"
#include "http/conditional.h"
#include "policy/lookup.h"
#include "policy/revalidation.h"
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

static void add_client_field(Buffer *block, const CacheRequest *request, const Field *field) {
    const Route *route = request->route;
    int64_t hops;
    if (field->id == FIELD_COOKIE && route_filters_cookies(route)) {
        add_cookies(block, route, field);
    } else if (route->compress &&
               field_is_in(field, FIELD_BIT(IF_MATCH) | FIELD_BIT(IF_NONE_MATCH))) {
        buffer_add(block, field->name);
        buffer_add(block, TEXT(": "));
        coding_add_origin_etags(block, field->value);
        buffer_add(block, TEXT("\r\n"));
    } else if (text_like(field->name, TEXT("max-forwards")) &&
               request_hops_left(&request->http, &hops)) {
        block_add_number(block, field->name, MAX(hops, 1) - 1);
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

static void add_own_fields(Buffer *block, const CacheRequest *request, uint64_t id) {
    static const char *const vias[] = {"1.0 corral", "1.1 corral", "2 corral"};
    const Request *http = &request->http;
    const Route *route = request->route;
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
    if (id && !fields_have(&http->fields, FIELD_X_REQUEST_ID) &&
        route_leaves(route, TEXT("x-request-id"))) {
        buffer_add(block, TEXT("X-Request-Id: "));
        request_id_add(block, request, &id);
        buffer_add(block, TEXT("\r\n"));
    }
    for (size_t i = 0; i < route->set_request_header.count; i++) {
        buffer_add(block, route->set_request_header.items[i]);
        buffer_add(block, TEXT("\r\n"));
    }
}

/* The origin gets its plain body's ETag back, and must not compare it with that of its own gzip. */
static bool must_match_plain(const CacheRequest *request) {
    return coding_has_etag_of_our_gzip(fields_get(&request->http.fields, FIELD_IF_MATCH));
}

/* Only its body shows whether a query has stopped failing, and can be stored again. */
static bool must_be_readable(const ForwardOrder *order) {
    return order->manner == FORWARD_AS_SENT && graphql_is_request(&order->request->http);
}

static void add_fields(Buffer *block, const ForwardOrder *order) {
    const CacheRequest *request = order->request;
    bool is_whole = order->manner == FORWARD_WHOLE;
    bool picks_coding = (is_whole || must_match_plain(request) || must_be_readable(order)) &&
                        request->route->compress && !request_is_signed(request) &&
                        route_leaves(request->route, TEXT("accept-encoding"));
    FieldSet replaced = FIELD_BIT(X_FORWARDED_FOR) | (is_whole ? conditional_fields : 0) |
                        (picks_coding ? FIELD_BIT(ACCEPT_ENCODING) : 0);
    FIELDS_EACH (field, &request->http.fields)
        if (!field_is_in(field, replaced))
            add_client_field(block, request, field);
    if (picks_coding)
        block_add(block, TEXT("Accept-Encoding"),
                  order->asks_for_gzip ? TEXT("gzip") : TEXT("identity"));
    add_own_fields(block, request, order->request_id);
}

static bool route_lends_credential(const Route *route) {
    for (size_t i = 0; i < route->set_request_header.count; i++) {
        Text line = route->set_request_header.items[i];
        if (config_names_credential(route->config, text_cut(&line, ':')))
            return true;
    }
    return false;
}

static void describe_fetch(Forward *forward, Worker *worker, const ForwardOrder *order,
                           size_t target_size) {
    const CacheRequest *request = order->request;
    const Request *http = &request->http;
    bool becomes_get = order->manner == FORWARD_WHOLE && request_is(http, "HEAD");
    Fetch *fetch = &forward->fetch;
    fetch->outgoing = (Outgoing){.upstream = request->route->upstream,
                                 .method = becomes_get ? TEXT("GET") : http->method,
                                 .target = text_first(buffer_text(&forward->text), target_size),
                                 .block = text_after(buffer_text(&forward->text), target_size),
                                 .body_size = http->body_size,
                                 .upload = &forward->upload,
                                 .is_tunnel = http->wants_websocket};
    fetch->transport = worker->transport;
    fetch->route = request->route;
    fetch->events = order->events;
    fetch->owner = order->owner;
    fetch->url = siphash(siphash_secret(), request->target).high;
    fetch->shares_a_quota = route_lends_credential(request->route) &&
                            (!request->has_credentials || request->is_admitted);
    fetch->is_urgent = order->is_urgent;
    fetch->is_early = order->is_early;
}

bool forward_prepare(Forward *forward, Worker *worker, const ForwardOrder *order) {
    const CacheRequest *request = order->request;
    Buffer *text = &forward->text;
    buffer_reserve(text, 768);
    /* The query options serve the key. A write without one of its parameters is another write. */
    mapping_add_origin_target(text, request->route,
                              order->manner == FORWARD_PAST_CACHE ? request->http.target
                                                                  : request->target);
    size_t target_size = text->size;
    add_fields(text, order);
    size_t plain_size = text->size;
    if (order->base)
        revalidation_add_conditions(text, order->base);
    forward->conditions_size = text->size - plain_size;
    buffer_add(&forward->upload.bytes, request->http.body);
    forward->upload.has_ended =
        request_has_whole_body(&request->http) && !request->http.wants_websocket;
    describe_fetch(forward, worker, order, target_size);
    return !text->failed && !forward->upload.bytes.failed;
}

void forward_drop_conditions(Forward *forward) {
    forward->fetch.outgoing.block.size -= forward->conditions_size;
    forward->conditions_size = 0;
}

void forward_take_head(Forward *forward, int status, Fields *fields, Buffer *storage) {
    if (status == 101 || media_is_stream(fields))
        fetch_give_up_slots(&forward->fetch);
    mapping_rewrite_locations(fields, forward->fetch.route, storage);
}

void forward_free(Forward *forward) {
    fetch_stop(&forward->fetch);
    buffer_free(&forward->text);
    buffer_free(&forward->upload.bytes);
    buffer_free(&forward->upload.trailers);
    *forward = (Forward){0};
}
