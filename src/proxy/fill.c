#include "proxy/fill_state.h"

#include "proxy/purging.h"
#include "proxy/states.h"

#include <stdlib.h>

enum { UPLOAD_WINDOW = 256 * 1024 };

static Fill *fill_of(Flight *flight) {
    return OWNER_OF(flight, Fill, flight);
}

static Flights *flights_of(const Fill *fill) {
    return fill->worker->proxy->flights;
}

/* Ending */

void fill_unlist(Fill *fill) {
    if (!fill->is_shared)
        return;
    pthread_mutex_lock(&flights_of(fill)->lock);
    flights_unlist(flights_of(fill), &fill->flight);
    pthread_mutex_unlock(&flights_of(fill)->lock);
}

void fill_drop_claim(Fill *fill) {
    Lease *lease = fill->lease;
    if (!lease)
        return;
    pthread_mutex_lock(&flights_of(fill)->lock);
    fill->lease = NULL;
    pthread_mutex_unlock(&flights_of(fill)->lock);
    fill->has_lease = false;
    lease_release(lease);
}

/* The note comes first, so that a request which finds no flight finds the marker. */
void fill_close(Fill *fill, Marker marker, bool drops_entry) {
    if (drops_entry && fill->base)
        store_remove(fill_cache(fill)->store, fill->base);
    if (marker.kind)
        markers_set(fill_cache(fill)->markers, fill->key, fill->is_personal, marker);
    fill_unlist(fill);
    /* Each instance can still share a stream among its own waiters. */
    if (marker.kind == MARKER_HIT_FOR_PASS && fill->flight.news.is_shareable)
        marker.kind = MARKER_UNSHARED;
    if (fill->has_lease)
        lease_settle(fill->lease, &(Settlement){.marker = marker, .drops_entry = drops_entry});
    fill_drop_claim(fill);
}

void fill_finish(Fill *fill) {
    fill_unlist(fill);
    fill->step = FILL_DONE;
    task_post(&fill->task);
}

static int status_for(Reason failure) {
    if (failure == REASON_ORIGIN_TIMEOUT)
        return 504;
    return failure == REASON_UNREACHABLE || failure == REASON_BAD_RESPONSE ? 502 : 503;
}

void fill_fail(Fill *fill, Reason failure) {
    int status = status_for(failure);
    bool blames_origin = status != 503 && fill->is_shared && !fill->flight.news.refusal;
    fill_close(fill, blames_origin ? fill_note_failure(fill, status, failure) : (Marker){0}, false);
    News *news = flight_edit(&fill->flight);
    news->failure = failure;
    news->status = status;
    news->retry_after = fill->fetch.retry_after;
    flight_publish(&fill->flight);
    fill_finish(fill);
}

static void on_purged(void *owner) {
    Fill *fill = owner;
    fill->is_purging = false;
    flight_set_held(&fill->flight, false);
    task_post(&fill->task);
}

void fill_purge_after_write(Fill *fill, int status, const Fields *fields) {
    if (!fill->is_write)
        return;
    fill->is_write = false;
    /* A DELETE that worked at the first try gets a 404 at the second. */
    invalidation_add_write(&fill->purges, fill->request, fill->fetch.was_repeated ? 0 : status,
                           fields);
    if (!fill->purges.size && !fill->purges.failed)
        return;
    fill->is_purging = true;
    flight_set_held(&fill->flight, true);
    task_init(&fill->purge.done, fill->worker->loop, on_purged, fill);
    purging_submit(fill->worker->proxy, &fill->purge, &fill->purges);
}

static void free_fill(Flight *flight) {
    Fill *fill = fill_of(flight);
    Buffer *buffers[] = {&fill->url,          &fill->target,         &fill->block,
                         &fill->withheld,     &fill->trailers,       &fill->purges,
                         &fill->upload.bytes, &fill->upload.trailers};
    for (size_t i = 0; i < COUNT(buffers); i++)
        buffer_free(buffers[i]);
    entry_release(fill->base);
    cache_request_release(fill->request);
    free(fill);
}

/* A write that may have reached the origin is purged, however it ended. */
static void clean_up(Fill *fill) {
    fill_note_if_fruitless(fill);
    fetch_stop(&fill->fetch);
    fill_drop_claim(fill);
    timer_cancel(&fill->timer);
    if (fill->fetch.was_sent)
        fill_purge_after_write(fill, 0, &(Fields){0});
    if (fill->is_purging)
        return;
    list_remove(&fill->link);
    flight_finish(&fill->flight);
}

void fills_abort(Worker *worker) {
    LIST_EACH (link, &worker->fills) {
        Fill *fill = OWNER_OF(link, Fill, link);
        if (fill->step < FILL_SETTLING)
            fill_fail(fill, REASON_OVERLOADED);
        if (fill->step == FILL_DONE)
            clean_up(fill);
    }
}

/* Running */

static bool is_of_use_without_waiters(const Fill *fill) {
    const News *news = &fill->flight.news;
    if (news->state == FLIGHT_ANSWERED)
        return news->is_kept;
    if (fill->is_write)
        return fill->upload.has_ended && fill->fetch.started_at;
    return fill->is_shared && !(fill->step == FILL_CLAIMING && lease_has_waited(fill->lease));
}

/* A waiter may join until the flight is unlisted, so the count is taken under the same lock. */
static void abandon(Fill *fill) {
    pthread_mutex_lock(&flights_of(fill)->lock);
    if (!flight_demand(&fill->flight, fill->window).has_waiters) {
        flights_unlist(flights_of(fill), &fill->flight);
        fill->step = FILL_DONE;
    }
    pthread_mutex_unlock(&flights_of(fill)->lock);
}

static void proceed(void *owner) {
    Fill *fill = owner;
    if (fill->lease && fill->step != FILL_DONE)
        fill_take_answer(fill);
    if (fill->step < FILL_SETTLING) {
        Demand demand = flight_demand(&fill->flight, fill->window);
        if (demand.has_clients)
            fetch_hurry(&fill->fetch);
        if (!demand.has_waiters && !is_of_use_without_waiters(fill))
            abandon(fill);
        else
            fetch_pause(&fill->fetch, demand.must_pause);
    }
    if (fill->step == FILL_DONE)
        clean_up(fill);
}

/* Under heavy writes the history of purged URLs is short, so a slow fetch checks as it goes. */
static void on_tick(void *owner) {
    Fill *fill = owner;
    const News *news = &fill->flight.news;
    Ledger *purges = fill_cache(fill)->ledger;
    uint64_t tick = ledger_tick(purges);
    if (fill->step != FILL_FETCHING || (news->entry && !news->is_kept))
        return;
    if (news->entry)
        ledger_state(purges, news->entry);
    else if (!ledger_state_of_url(purges, buffer_text(&fill->url), fill->checked))
        fill->checked = tick;
    Time left = fill->fetch.started_at + fill->request->route->fill_timeout - clock_now();
    if (news->entry && left <= 0)
        fill_become_stream(fill, REASON_STREAM);
    else
        timer_set(&fill->timer, left > 0 ? MIN(left, SECOND) : SECOND);
}

/* The position is read first: a purge in between then counts as later, which is the safe side. */
static void on_start(void *owner) {
    Fill *fill = owner;
    if (fill->bypass)
        return;
    fill->position = ledger_position(fill_cache(fill)->ledger);
    pthread_mutex_lock(&fill->flight.lock);
    fill->checked = fill->flight.news.tick = ledger_tick(fill_cache(fill)->ledger);
    pthread_mutex_unlock(&fill->flight.lock);
    /* Our copy may have been purged while this waited, and a 304 would bring it back. */
    if (fill->revalidates &&
        (ledger_state(fill_cache(fill)->ledger, fill->base) & PURGE_STATE_VOID)) {
        fill->revalidates = false;
        fill->fetch.outgoing.block.size = fill->validators_at;
    }
    timer_set(&fill->timer, MIN(SECOND, fill->request->route->fill_timeout));
}

static void on_interim(void *owner, int status, Fields *fields) {
    Waiter *leader = ((Fill *)owner)->flight.leader;
    Buffer block = {0};
    fields_remove_hop_by_hop(fields);
    fields_remove(fields, FIELD_BIT(CONTENT_LENGTH));
    FIELDS_EACH (field, fields)
        block_add(&block, field->name, field->value);
    if (leader && leader->client && !block.failed)
        leader->client->on_interim(leader, status, buffer_text(&block));
    buffer_free(&block);
}

static void on_upload_taken(void *owner) {
    Waiter *leader = ((Fill *)owner)->flight.leader;
    if (leader && leader->client)
        leader->client->on_upload_taken(leader);
}

void fill_fetch(Fill *fill) {
    static const FetchEvents events = {
        on_start, {on_interim, fill_on_head, fill_on_body, on_upload_taken, fill_on_end}};
    const Route *route = fill->request->route;
    Fetch *fetch = &fill->fetch;
    fetch->transport = fill->worker->transport;
    fetch->route = route;
    fetch->events = &events;
    fetch->owner = fill;
    fetch->is_urgent |= !fill->is_background;
    fill->step = FILL_FETCHING;
    fetch_start(fetch);
    if (fill->is_shared) {
        flight_edit(&fill->flight)->state = FLIGHT_FETCHING;
        flight_publish(&fill->flight);
    }
}

/* The origin hears nothing until the body has made a valid start. */
static void push_upload(Fill *fill) {
    if (fill->step < FILL_SETTLING && (fill->upload.bytes.failed || fill->upload.trailers.failed))
        fill_fail(fill, REASON_NO_MEMORY);
    else if (fill->step == FILL_AWAITING_UPLOAD)
        fill_fetch(fill);
    else if (fill->step == FILL_FETCHING)
        fetch_push(&fill->fetch);
}

bool fill_upload(Flight *flight, Text data) {
    Fill *fill = fill_of(flight);
    if (fill->step < FILL_SETTLING)
        buffer_add(&fill->upload.bytes, data);
    push_upload(fill);
    return fill->upload.bytes.size < UPLOAD_WINDOW;
}

void fill_end_upload(Flight *flight, Text trailers) {
    Fill *fill = fill_of(flight);
    fill->upload.has_ended = true;
    for (Text name, value; block_next(&trailers, &name, &value);)
        if (field_id(name) == FIELD_OTHER || field_id(name) == FIELD_DIGEST)
            block_add(&fill->upload.trailers, name, value);
    push_upload(fill);
}

/* Starting */

static Fill *fill_new(const FillOrder *order, bool is_shared) {
    const Request *http = &order->request->http;
    Fill *fill = malloc(sizeof *fill);
    if (!fill)
        return NULL;
    *fill = (Fill){.worker = order->worker,
                   .request = cache_request_copy(order->request),
                   .base = entry_hold(order->lookup->entry),
                   .checked = NOT_BEGUN,
                   .key = order->lookup->key,
                   .marker = order->marker,
                   .bypass = order->bypass,
                   .is_shared = is_shared,
                   .is_personal = order->lookup->is_personal,
                   .is_background = !order->client,
                   .only_looks = order->only_looks,
                   .is_write = order->bypass && order->bypass != REASON_REQUEST_NO_STORE &&
                               !method_is_safe(http->method),
                   .started_at = clock_now()};
    flight_init(&fill->flight, &fill->task, free_fill);
    task_init(&fill->task, order->worker->loop, proceed, fill);
    timer_init(&fill->timer, order->worker->loop, on_tick, fill);
    if (fill->request && !fill->bypass)
        cache_request_add_url(fill->request, &fill->url);
    if (!fill->request || fill->url.failed || !fill_write_request(fill, order->client)) {
        flight_finish(&fill->flight);
        return NULL;
    }
    list_append(&order->worker->fills, &fill->link);
    return fill;
}

bool fill_start_alone(const FillOrder *order, Waiter *waiter) {
    Fill *fill = fill_new(order, false);
    if (!fill)
        return false;
    flight_add_waiter(&fill->flight, waiter, true);
    fill->step = FILL_AWAITING_UPLOAD;
    if (fill->upload.has_ended || fill->fetch.outgoing.is_tunnel)
        fill_fetch(fill);
    return true;
}

/* Joining would be in vain if a purge is already known to name the fetch, or if this instance was
 * paused for so long that its lease has gone to another. Sets `named` to what a purge did name. */
static bool is_overtaken(Fill *fill, Entry **named) {
    Ledger *purges = fill_cache(fill)->ledger;
    uint64_t checked = fill->checked;
    if (checked == NOT_BEGUN)
        return false;
    if (fill->lease && lease_is_lost(fill->lease))
        return true;
    pthread_mutex_lock(&fill->flight.lock);
    Entry *entry = fill->flight.news.entry ? fill->flight.news.entry : fill->base;
    pthread_mutex_unlock(&fill->flight.lock);
    if (entry && (ledger_state(purges, entry) & PURGE_STATE_VOID)) {
        *named = entry_hold(entry);
        return true;
    }
    return entry == fill->base &&
           (ledger_state_of_url(purges, buffer_text(&fill->url), checked) & PURGE_STATE_VOID);
}

/* A flight stores its entry or leaves its marker before it is unlisted. So, with no flight listed,
 * whatever one has done since the caller looked can be seen here. */
static bool has_changed(const FillOrder *order) {
    Cache *cache = order->worker->proxy->cache;
    const Lookup *lookup = order->lookup;
    return store_find(cache->store, lookup->key) != lookup->occupant ||
           markers_get(cache->markers, lookup->key, lookup->is_personal, clock_now()).kind >
               order->marker.kind;
}

JoinResult fill_join(const FillOrder *order, Waiter *waiter) {
    Flights *flights = order->worker->proxy->flights;
    JoinResult result = JOINED;
    Fill *fill = NULL;
    Entry *named = NULL;
    bool is_claimed = false;
    pthread_mutex_lock(&flights->lock);
    Flight *flight = flights_find(flights, order->lookup->key);
    if (flight && !is_overtaken(fill_of(flight), &named)) {
        flight_add_waiter(flight, waiter, false);
    } else if (has_changed(order)) {
        result = JOIN_LOOK_AGAIN;
    } else if ((fill = fill_new(order, true))) {
        flights_list(flights, &fill->flight, fill->key);
        flight_add_waiter(&fill->flight, waiter, true);
    } else {
        result = JOIN_FAILED;
    }
    pthread_mutex_unlock(&flights->lock);
    if (fill)
        is_claimed = fill_claim(fill, named ? named : order->lookup->occupant);
    if (fill && !is_claimed)
        fill_fetch(fill);
    entry_release(named);
    return result;
}
