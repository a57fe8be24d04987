#include "request/deliver.h"

#include "encoding/coding.h"
#include "http/date.h"
#include "worker/encoder.h"

/* One of an entry's two codings. */
typedef struct {
    bool is_encoded;
    Text etag;
} Form;

static int64_t whole_seconds(Time time) {
    return time >= 0 ? time / SECOND : -((-time + SECOND - 1) / SECOND);
}

static void add_cache_status(Buffer *block, const Report *report, const Time *remaining) {
    buffer_add(block, TEXT("Cache-Status: corral; "));
    buffer_add(block, report->forward ? TEXT("fwd=") : TEXT("hit"));
    if (report->forward)
        buffer_add(block, text_of(report->forward));
    if (report->forward_status) {
        buffer_add(block, TEXT("; fwd-status="));
        buffer_add_number(block, report->forward_status);
    }
    if (remaining) {
        buffer_add(block, TEXT("; ttl="));
        buffer_add_number(
            block,
            whole_seconds(report->outcome == OUTCOME_STALE ? MIN(*remaining, -1) : *remaining));
    }
    if (report->is_stored)
        buffer_add(block, TEXT("; stored"));
    if (report->outcome == OUTCOME_COALESCED)
        buffer_add(block, TEXT("; collapsed"));
    if (report->reason) {
        buffer_add(block, TEXT("; detail="));
        buffer_add(block, text_of(reason_info[report->reason].name));
    }
    buffer_add(block, TEXT("\r\n"));
}

static void add_route_headers(Buffer *block, const Route *route, bool is_own) {
    for (size_t i = 0; i < route->set_response_header.count; i++) {
        Text line = route->set_response_header.items[i];
        Text rest = line;
        /* Our errors need a route's CORS headers, but must never take its lifetime. */
        if (is_own && field_id(text_cut(&rest, ':')) != FIELD_OTHER)
            continue;
        buffer_add(block, line);
        buffer_add(block, TEXT("\r\n"));
    }
}

static void count_body(Client *client, Text bytes) {
    client->seen.bytes += (int64_t)bytes.size;
    if (client->seen.sample)
        sample_add_body(client->seen.sample, bytes);
}

static void respond(Client *client, Response *response, Buffer *block) {
    response->block = buffer_text(block);
    if (block->failed)
        *response = (Response){.status = 503, .is_whole = true};
    client->seen.status = response->status;
    if (client->seen.sample)
        sample_add_head(client->seen.sample, response->status, response->block);
    if (!request_is(&client->request->http, "HEAD"))
        count_body(client, response->body.text);
    client_end_wait(client);
    stream_respond(client->stream, response);
    buffer_free(block);
    if (response->is_whole)
        client_finish(client, ENDED_WHOLE);
}

void deliver_own(Client *client, int status, Text extra_block, Text body) {
    BUFFER_ON_STACK(block, 512);
    buffer_add(&block, extra_block);
    buffer_add(&block, TEXT("Cache-Control: no-store\r\n"));
    block_add_date(&block, clock_wall());
    add_route_headers(&block, client->request->route, true);
    add_cache_status(&block, &client->seen.report, NULL);
    respond(
        client,
        &(Response){
            .status = status, .length = (int64_t)body.size, .body.text = body, .is_whole = true},
        &block);
}

static Text type_of_retry_body(const Route *route) {
    if (route->retry_content_type.size)
        return route->retry_content_type;
    return char_is_one_of(route->retry_body.at[0], "{[") ? TEXT("application/json")
                                                         : TEXT("text/plain; charset=utf-8");
}

void deliver_error(Client *client, int status, Reason reason, Time retry_after) {
    const Route *route = client->request->route;
    bool has_route_body = reason == REASON_FILLING && route->retry_body.size;
    BUFFER_ON_STACK(block, 256);
    BUFFER_ON_STACK(body, 256);
    block_add(&block, TEXT("Content-Type"),
              has_route_body ? type_of_retry_body(route) : TEXT("text/plain; charset=utf-8"));
    if (status == 405)
        block_add(&block, TEXT("Allow"), TEXT("GET, HEAD, OPTIONS"));
    if (retry_after > 0 || status == 503)
        block_add_number(&block, TEXT("Retry-After"), MAX(1, (retry_after + SECOND - 1) / SECOND));
    buffer_format(&body, "%d %.*s\n%s\n", status, TEXT_ARGS(status_phrase(status)),
                  reason_info[reason].meaning);
    client->seen.report =
        (Report){OUTCOME_ERROR, reason,
                 client->seen.report.forward ? client->seen.report.forward : "bypass", 0, false};
    deliver_own(client, status, buffer_text(&block),
                has_route_body ? route->retry_body : buffer_text(&body));
    buffer_free(&block);
    buffer_free(&body);
}

static void add_coding_fields(Buffer *block, const Entry *entry, const Form *form,
                              bool is_whole_body, bool has_content) {
    Text own = entry_part(entry, PART_CODING);
    if (!form->is_encoded && is_whole_body) {
        buffer_add(block, own);
        return;
    }
    if (form->etag.size)
        block_add(block, TEXT("ETag"), form->etag);
    Text coding = !form->is_encoded                       ? block_get(own, TEXT("content-encoding"))
                  : entry->flags & ENTRY_CONVERTS_TO_GZIP ? TEXT("gzip")
                                                          : TEXT("");
    if (coding.size && has_content)
        block_add(block, TEXT("Content-Encoding"), coding);
}

static void add_fields(Buffer *block, const Client *client, const Delivery *delivery,
                       const Form *form, Selection selection, Time now) {
    const Entry *entry = delivery->entry;
    const Report *report = &client->seen.report;
    bool is_unchanged = selection.status == 304 && entry->status != 304;
    buffer_add(block, entry_parts(entry, is_unchanged ? PART_GENERAL : PART_CONTENT, PART_GENERAL));
    add_coding_fields(block, entry, form, selection.status == entry->status, !is_unchanged);
    if (entry->flags & ENTRY_NEEDS_VARY_LINE)
        buffer_add(block, TEXT("Vary: Accept-Encoding\r\n"));
    if (selection.status == 206 && entry->status != 206) {
        buffer_add(block, TEXT("Content-Range: bytes "));
        buffer_add_number(block, selection.from);
        buffer_add_char(block, '-');
        buffer_add_number(block, selection.from + selection.size - 1);
        buffer_add_char(block, '/');
        buffer_add_number(block, delivery->length);
        buffer_add(block, TEXT("\r\n"));
    }
    /* RFC 9111 5.1: Age says that the origin did not make this response for this request. */
    bool is_first_hand = report->outcome == OUTCOME_MISS ||
                         report->outcome == OUTCOME_REVALIDATED || report->outcome == OUTCOME_PASS;
    if (delivery->is_cached && (!is_first_hand || (entry->flags & ENTRY_CAME_WITH_AGE)))
        block_add_number(block, TEXT("Age"),
                         MIN(MAX(0, now - entry->born) / SECOND, (int64_t)INT32_MAX + 1));
    buffer_add(block, delivery->extra_block);
    add_route_headers(block, client->request->route, false);
    Time remaining = entry_life(entry, client->request->route).expires - now;
    add_cache_status(block, report, delivery->is_cached ? &remaining : NULL);
}

static Selection select_from(const Client *client, const Delivery *delivery, const Form *form) {
    const Entry *entry = delivery->entry;
    Representation representation = {entry->status,
                                     form->etag,
                                     entry_block(entry),
                                     delivery->length,
                                     (entry->flags & ENTRY_CONVERTS_TO_GZIP) &&
                                         client->request->accepts_gzip,
                                     form->is_encoded};
    if (delivery->is_as_sent)
        return (Selection){entry->status, 0, delivery->length};
    return conditional_select(&client->request->http, &representation);
}

static Selection send_form(Client *client, const Delivery *delivery, const Form *form, Time now) {
    Selection selection = select_from(client, delivery, form);
    BUFFER_ON_STACK(block, 2048);
    if (selection.status == 416 && delivery->entry->status != 416) {
        buffer_format(&block, "Content-Range: bytes */%lld\r\n", (long long)delivery->length);
        deliver_own(client, 416, buffer_text(&block), TEXT(""));
        return (Selection){0};
    }
    add_fields(&block, client, delivery, form, selection, now);
    Response response = {
        .status = selection.status, .length = selection.size, .body = delivery->start};
    /* An unknown size, as a size_t, is larger than any body. */
    response.body.text = text_first(text_after(delivery->start.text, (size_t)selection.from),
                                    (size_t)selection.size);
    int64_t sent = (int64_t)response.body.text.size;
    response.is_whole = delivery->is_complete || sent == selection.size ||
                        request_is(&client->request->http, "HEAD");
    respond(client, &response, &block);
    if (response.is_whole)
        return (Selection){0};
    return (Selection){selection.status, selection.from + sent,
                       selection.size == LENGTH_UNKNOWN ? LENGTH_UNKNOWN : selection.size - sent};
}

static Text etag_of(const Entry *entry) {
    return block_get(entry_part(entry, PART_CODING), TEXT("etag"));
}

static Form own_form(const Client *client, const Entry *entry) {
    return (Form){false, client->request->http.fields.present & conditional_fields ? etag_of(entry)
                                                                                   : TEXT("")};
}

Selection deliver_head(Client *client, const Delivery *delivery, Time now) {
    Form form = own_form(client, delivery->entry);
    return send_form(client, delivery, &form, now);
}

static bool client_has_form(const Client *client, const Delivery *delivery, const Form *form) {
    return fields_have(&client->request->http.fields, FIELD_IF_NONE_MATCH) &&
           select_from(client, delivery, form).status == 304;
}

static bool would_like_gzip(const Client *client, const Entry *entry) {
    const CacheRequest *request = client->request;
    return (entry->flags & ENTRY_CONVERTS_TO_GZIP) && request->accepts_gzip &&
           blob_slice(entry->body).text.size >= COMPRESS_SIZE_MIN &&
           !fields_have(&request->http.fields, FIELD_RANGE);
}

/* False if the encoded body is not at hand. A client that holds it already needs only its name. */
static bool send_encoded(Client *client, Entry *entry, Delivery delivery, Time now) {
    BUFFER_ON_STACK(etag, 128);
    Text own_etag = etag_of(entry);
    if (own_etag.size)
        coding_add_encoded_etag(&etag, own_etag,
                                entry->flags & ENTRY_CONVERTS_TO_GZIP ? CODING_GZIP : CODING_PLAIN);
    Form form = {true, buffer_text(&etag)};
    bool has_it = client_has_form(client, &delivery, &form);
    /* A miss is not held up for compression that only later hits would gain from. */
    bool is_worth_making = !client->seen.report.forward || (entry->flags & ENTRY_CONVERTS_TO_PLAIN);
    Blob *encoded =
        has_it || !is_worth_making ? entry->encoded : encoder_get(client->worker, entry);
    delivery.start = blob_slice(encoded);
    delivery.length = (int64_t)delivery.start.text.size;
    if (encoded || has_it)
        send_form(client, &delivery, &form, now);
    buffer_free(&etag);
    return encoded || has_it;
}

bool deliver_entry(Client *client, Entry *entry, Text withheld, Time now) {
    Slice body = blob_slice(entry->body);
    Delivery delivery = {.entry = entry,
                         .extra_block = withheld,
                         .length = (int64_t)body.text.size,
                         .start = body,
                         .is_complete = true,
                         .is_cached = true};
    Form form = own_form(client, entry);
    if (entry->body && entry_needs_decoding(entry, client->request))
        return send_encoded(client, entry, delivery, now);
    if (!would_like_gzip(client, entry) || client_has_form(client, &delivery, &form) ||
        !send_encoded(client, entry, delivery, now))
        send_form(client, &delivery, &form, now);
    return true;
}

void deliver_interim(Client *client, int status, Fields *fields) {
    Buffer block = {0};
    fields_remove_hop_by_hop(fields);
    fields_remove(fields, FIELD_BIT(CONTENT_LENGTH));
    FIELDS_EACH (field, fields)
        block_add(&block, field->name, field->value);
    if (!block.failed)
        stream_inform(client->stream, status, buffer_text(&block));
    buffer_free(&block);
}

void deliver_bytes(Client *client, Slice bytes) {
    count_body(client, bytes.text);
    stream_send(client->stream, bytes);
}

void deliver_end(Client *client, Text trailers) {
    stream_finish(client->stream, trailers);
    client_finish(client, ENDED_WHOLE);
}

void deliver_cut(Client *client) {
    stream_abort(client->stream);
    client_finish(client, ENDED_BY_ORIGIN);
}
