#include "request/relay.h"

#include "base/metrics.h"
#include "fill/fill.h"
#include "request/deliver.h"
#include "request/facts.h"
#include "worker/encoder.h"

#include <assert.h>

/* A client with a fast link must not keep the others from their turn. */
enum { CHUNKS_PER_TURN = 16 };

static void report(Client *client, const FlightStatus *status, bool is_leader) {
    Report *report = &client->seen.report;
    Reason refusal = status->progress.refusal;
    bool is_from_fleet = status->source >= SOURCE_REDIS;
    *report = (Report){.reason = refusal, .forward = report->forward, .is_stored = !refusal};
    if (!is_from_fleet)
        report->forward_status =
            status->source == SOURCE_REVALIDATION ? 304 : status->entry->status;
    client->seen.upstream_time = status->upstream_time;
    if (is_from_fleet || !is_leader)
        client->seen.saved = is_from_fleet ? status->entry->fetch_time : status->upstream_time;
    if (status->source == SOURCE_REDIS) {
        *report = (Report){.outcome = OUTCOME_SHARED};
    } else if (is_from_fleet || !is_leader) {
        report->outcome = OUTCOME_COALESCED;
        metric_add(is_from_fleet ? METRIC_COALESCED_BY_FLEET : METRIC_COALESCED_LOCALLY, 1);
    } else {
        report->outcome = refusal                                 ? OUTCOME_PASS
                          : status->source == SOURCE_REVALIDATION ? OUTCOME_REVALIDATED
                                                                  : OUTCOME_MISS;
    }
}

/* The trailers speak of the origin's bytes, so they are not for a client that gets others. */
static bool takes_stored_form(const Client *client, const FlightStatus *status) {
    const Progress *progress = &status->progress;
    return progress->is_kept && progress->is_complete && !progress->is_as_sent &&
           (!status->trailers.size || entry_needs_decoding(status->entry, client->request) ||
            fields_have(&client->request->http.fields, FIELD_RANGE));
}

static Slice first_of(const FlightSnapshot *snapshot, int64_t size) {
    return (Slice){snapshot->body.blob, text_first(snapshot->body.text, (size_t)size)};
}

/* A piece counts as read once the client has taken it. A stream then fetches no second piece for a
 * client that has stalled on the first. */
static void advance(Relay *relay, const Client *client, Waiter *waiter, Slice piece, int64_t end) {
    if (piece.text.size && stream_is_busy(client->stream)) {
        relay->sending = (Slice){blob_hold(piece.blob), piece.text};
        relay->sending_until = end;
    } else {
        flight_advance(waiter, end, piece.text);
    }
}

RelayResult relay_begin(Relay *relay, Client *client, Waiter *waiter,
                        const FlightSnapshot *snapshot) {
    const FlightStatus *status = &snapshot->status;
    const Progress *progress = &status->progress;
    Text withheld = waiter->is_leader ? status->withheld : TEXT("");
    report(client, status, waiter->is_leader);
    if (takes_stored_form(client, status))
        return deliver_entry(client, status->entry, withheld, clock_now()) ? RELAY_HAS_ENDED
                                                                           : RELAY_NEEDS_DECODING;

    bool is_whole = progress->is_complete && !status->trailers.size;
    bool has_no_body = progress->is_as_sent && request_is(&client->request->http, "HEAD");
    Delivery delivery = {.entry = status->entry,
                         .extra_block = withheld,
                         .length = is_whole && !has_no_body ? snapshot->received : progress->length,
                         .start = snapshot->body,
                         .is_complete =
                             is_whole && (int64_t)snapshot->body.text.size == snapshot->received,
                         .is_as_sent = progress->is_as_sent,
                         .is_cached = status->is_cacheable};
    Selection rest = deliver_head(client, &delivery, clock_now());
    if (!rest.size)
        return RELAY_HAS_ENDED;
    relay->left = rest.size;
    advance(relay, client, waiter, first_of(snapshot, rest.from), rest.from);
    return relay_continue(relay, client, waiter);
}

static void repeat(Relay *relay, Client *client, Waiter *waiter, const FlightStatus *status) {
    *relay = (Relay){.left = relay->left,
                     .head = entry_hold(status->entry),
                     .length = status->progress.length,
                     .position = waiter->position,
                     .checksum = waiter->checksum};
    assert(relay->head);
    FillOrder order = facts_order(client, &(Lookup){0}, FILL_REPEAT, (Marker){0});
    order.asks_for_gzip = block_get(entry_block(relay->head), TEXT("content-encoding")).size;
    flight_leave(waiter);
    if (fill_start(&order, waiter) == JOIN_FAILED)
        deliver_cut(client);
}

static bool is_same_field(const Entry *a, const Entry *b, Text name) {
    return text_equal(block_get(entry_block(a), name), block_get(entry_block(b), name));
}

static bool has_same_head(const Relay *relay, const FlightStatus *status) {
    assert(status->entry);
    return status->entry->status == relay->head->status &&
           status->progress.length == relay->length &&
           is_same_field(status->entry, relay->head, TEXT("etag")) &&
           is_same_field(status->entry, relay->head, TEXT("content-encoding"));
}

/* Reads past what the client has had. If that is the same, the client ends up with exactly the
 * second response, whether or not the rest has changed. False if it is not. */
static bool catch_up(Relay *relay, Waiter *waiter, const FlightSnapshot *snapshot) {
    const FlightStatus *status = &snapshot->status;
    Text piece = text_first(snapshot->body.text, (size_t)(relay->position - waiter->position));
    if (status->progress.phase != FLIGHT_ANSWERED)
        return !status->progress.failure;
    if (!waiter->position && !has_same_head(relay, status))
        return false;
    if (!piece.size && waiter->position < relay->position)
        return !status->progress.failure && !status->progress.is_complete;
    relay->checksum_so_far = flight_checksum(relay->checksum_so_far, piece);
    flight_advance(waiter, waiter->position + (int64_t)piece.size, piece);
    task_post(&waiter->wake);
    if (waiter->position < relay->position)
        return true;
    relay_free(relay);
    return relay->checksum_so_far == relay->checksum;
}

/* False if there was nothing to send. */
static bool send_chunk(Relay *relay, Client *client, Waiter *waiter,
                       const FlightSnapshot *snapshot) {
    const Progress *progress = &snapshot->status.progress;
    Slice piece = first_of(snapshot, relay->left);
    int64_t end = waiter->position + (int64_t)piece.text.size;
    if (piece.text.size) {
        deliver_bytes(client, piece);
        relay->left -= relay->left == LENGTH_UNKNOWN ? 0 : (int64_t)piece.text.size;
        advance(relay, client, waiter, piece, end);
    }
    bool has_had_all = end >= snapshot->received;
    if (!relay->left || (has_had_all && progress->is_complete))
        deliver_end(client, snapshot->status.trailers);
    else if (has_had_all && progress->failure && !stream_is_busy(client->stream))
        deliver_cut(client);
    return !has_had_all;
}

RelayResult relay_continue(Relay *relay, Client *client, Waiter *waiter) {
    bool has_more = true;
    for (int turn = 0; has_more && client->stream && !stream_is_busy(client->stream); turn++) {
        if (turn == CHUNKS_PER_TURN) {
            task_post(&waiter->wake);
            break;
        }
        if (relay->sending.blob) {
            flight_advance(waiter, relay->sending_until, relay->sending.text);
            slice_release(&relay->sending);
        }
        FlightSnapshot snapshot = flight_snapshot(waiter);
        has_more = false;
        if (snapshot.has_fallen_behind)
            repeat(relay, client, waiter, &snapshot.status);
        else if (!relay->head)
            has_more = send_chunk(relay, client, waiter, &snapshot);
        else if (!catch_up(relay, waiter, &snapshot))
            deliver_cut(client);
        flight_snapshot_release(&snapshot);
    }
    return client->stream ? RELAY_GOES_ON : RELAY_HAS_ENDED;
}

void relay_free(Relay *relay) {
    entry_release(relay->head);
    relay->head = NULL;
    slice_release(&relay->sending);
}
