/* The origin's body: kept whole while it may be stored, and otherwise passed on at the pace of the
 * slowest waiter. */
#include "proxy/fill_state.h"

#include "policy/refresh.h"

enum { FIRST_CAPACITY = 4096, STREAM_WINDOW = 256 * 1024 };

void fill_become_stream(Fill *fill, Reason reason) {
    /* Lack of memory says nothing about the key, so later requests may still queue on it. */
    Marker marker = {MARKER_HIT_FOR_PASS, reason, 0, clock_now() + 10 * SECOND};
    fill_close(fill, reason == REASON_NO_MEMORY ? (Marker){0} : marker,
               reason == REASON_TOO_LARGE && !fill->is_personal);
    News *news = flight_edit(&fill->flight);
    news->is_kept = false;
    news->refusal = reason;
    flight_publish(&fill->flight);
    task_post(&fill->task);
}

static bool has_room(const Fill *fill, size_t size) {
    return size <= UNCHECKED_SIZE || store_make_room(fill_cache(fill)->store, size);
}

/* How much room to add for a body that has filled its blob. */
static size_t next_capacity(Fill *fill, size_t needed) {
    const News *news = &fill->flight.news;
    size_t received = (size_t)news->offset + news->body.text.size;
    size_t limit = (size_t)fill->request->route->config->cache.max_object;
    size_t left = news->length == LENGTH_UNKNOWN ? MAX(received, FIRST_CAPACITY)
                                                 : (size_t)news->length - received;
    if (news->is_kept) {
        size_t capacity = MAX(needed, MIN(left, limit - received));
        if (has_room(fill, received + capacity))
            return capacity;
        fill_become_stream(fill, REASON_NO_MEMORY);
    }
    /* When memory is short, a stream holds no more than the piece at hand. */
    size_t capacity = MIN(left, STREAM_WINDOW);
    fill->window = has_room(fill, capacity) ? STREAM_WINDOW : 0;
    return fill->window ? capacity : needed;
}

void fill_on_body(void *owner, Text data) {
    Fill *fill = owner;
    const News *news = &fill->flight.news;
    if (fill->step != FILL_FETCHING)
        return;
    if (news->is_kept &&
        news->body.text.size + data.size > (size_t)fill->request->route->config->cache.max_object)
        fill_become_stream(fill, REASON_TOO_LARGE);
    bool fits = news->body.blob && data.size <= news->body.blob->size - news->body.text.size;
    if (!flight_append(&fill->flight, data, fits ? 0 : next_capacity(fill, data.size)))
        fill_fail(fill, REASON_NO_MEMORY);
    else if (!news->is_kept && flight_demand(&fill->flight, fill->window).must_pause)
        fetch_pause(&fill->fetch, true);
}

void fill_store(Fill *fill, bool is_confirmed) {
    Entry *entry = fill->flight.news.entry;
    if (!is_confirmed)
        entry->purge_state |= PURGE_STATE_UNCONFIRMED;
    if (fill->is_stored)
        return;
    if (!fill->is_background)
        refresh_count_demand(entry, fill->started_at);
    cache_put_vary_index(fill_cache(fill), fill->request, entry);
    fill->is_stored = cache_put(fill_cache(fill), entry);
}

static bool give_body_to_entry(Fill *fill) {
    const Slice *body = &fill->flight.news.body;
    Entry *entry = fill->flight.news.entry;
    if (body->text.size)
        entry->body =
            body->blob->size == body->text.size ? blob_hold(body->blob) : blob_of(body->text);
    return entry->body || !body->text.size;
}

/* While our own clock shows the lease in date, the entry is stored without waiting for Redis. */
static void keep(Fill *fill) {
    Entry *entry = fill->flight.news.entry;
    if (!fill->has_lease) {
        fill_store(fill, !fill->worker->proxy->fleet || !fill->is_shared);
        fill_finish(fill);
        return;
    }
    bool is_void = ledger_state(fill_cache(fill)->ledger, entry) & PURGE_STATE_VOID;
    lease_settle(fill->lease,
                 &(Settlement){.entry = is_void ? NULL : entry, .position = fill->position});
    fill->step = FILL_SETTLING;
    if (lease_is_in_date(fill->lease, clock_now())) {
        fill_store(fill, true);
        fill_unlist(fill);
    }
}

void fill_on_end(void *owner, const Ending *ending) {
    Fill *fill = owner;
    const News *news = &fill->flight.news;
    if (fill->step != FILL_FETCHING)
        return;
    if (ending->was_sent)
        fill_purge_after_write(fill, 0, &(Fields){0});
    if (ending->failure) {
        fill_fail(fill, ending->failure);
        return;
    }
    for (Text rest = ending->trailers, name, value; block_next(&rest, &name, &value);)
        if (field_id(name) == FIELD_OTHER || field_id(name) == FIELD_DIGEST)
            block_add(&fill->trailers, name, value);
    if (news->is_kept && !give_body_to_entry(fill))
        fill_become_stream(fill, REASON_NO_MEMORY);
    if (news->is_kept)
        keep(fill);
    else
        fill_finish(fill);
    News *edited = flight_edit(&fill->flight);
    edited->trailers = fill->trailers.failed ? TEXT("") : buffer_text(&fill->trailers);
    edited->is_complete = true;
    flight_publish(&fill->flight);
}
