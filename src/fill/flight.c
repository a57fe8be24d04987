#include "fill/flight.h"

#include <zlib.h>

void flight_init(Flight *flight, Task *fill, bool is_shared, void (*free_flight)(Flight *)) {
    *flight = (Flight){.is_shared = is_shared,
                       .free = free_flight,
                       .holders = 1,
                       .checked = TICK_NOT_BEGUN,
                       .fill = fill};
    pthread_mutex_init(&flight->lock, NULL);
    spool_init(&flight->body);
    list_init(&flight->waiters);
}

/* Most fetches are one client's own, and those never leave its thread. */
static void lock(Flight *flight) {
    if (flight->is_shared)
        pthread_mutex_lock(&flight->lock);
}

static void unlock(Flight *flight) {
    if (flight->is_shared)
        pthread_mutex_unlock(&flight->lock);
}

static void flight_release(Flight *flight) {
    if (--flight->holders > 0)
        return;
    entry_release(flight->status.entry);
    spool_free(&flight->body);
    pthread_mutex_destroy(&flight->lock);
    flight->free(flight);
}

static void wake_fill(Flight *flight) {
    if (flight->fill)
        task_post(flight->fill);
}

static void wake_waiters(Flight *flight) {
    LIST_EACH (link, &flight->waiters)
        task_post(&OWNER_OF(link, Waiter, link)->wake);
}

void flight_add_waiter(Flight *flight, Waiter *waiter, bool is_leader) {
    flight->holders++;
    waiter->flight = flight;
    waiter->position = 0;
    waiter->is_leader = is_leader;
    if (is_leader)
        flight->leader = waiter;
    lock(flight);
    list_append(&flight->waiters, &waiter->link);
    if (waiter->on_interim && !flight->client_count++ && !is_leader)
        wake_fill(flight);
    if (flight->status.progress.phase != FLIGHT_ASKING_FLEET)
        task_post(&waiter->wake);
    unlock(flight);
}

void flight_leave(Waiter *waiter) {
    Flight *flight = waiter->flight;
    if (!flight)
        return;
    if (waiter->is_leader)
        flight->leader = NULL;
    lock(flight);
    list_remove(&waiter->link);
    flight->client_count -= waiter->on_interim != NULL;
    if (list_is_empty(&flight->waiters) ||
        (flight->status.progress.phase == FLIGHT_ANSWERED && !flight->status.progress.is_kept))
        wake_fill(flight);
    unlock(flight);
    waiter->flight = NULL;
    waiter->is_leader = false;
    flight_release(flight);
}

FlightSnapshot flight_snapshot(const Waiter *waiter) {
    Flight *flight = waiter->flight;
    lock(flight);
    FlightSnapshot snapshot = {flight->status, spool_at(&flight->body, waiter->position),
                               flight->body.end, waiter->position < flight->body.start, flight};
    blob_hold(snapshot.body.blob);
    unlock(flight);
    flight->holders++;
    return snapshot;
}

void flight_snapshot_release(FlightSnapshot *snapshot) {
    blob_release(snapshot->body.blob);
    flight_release(snapshot->flight);
}

void flight_advance(Waiter *waiter, int64_t position, Text passed) {
    Flight *flight = waiter->flight;
    lock(flight);
    if (waiter->position < flight->body.start)
        waiter->checksum = flight_checksum(waiter->checksum, passed);
    waiter->position = position;
    if (!flight->status.progress.is_kept)
        wake_fill(flight);
    unlock(flight);
}

uint32_t flight_checksum(uint32_t checksum, Text more) {
    if (!more.size)
        return checksum;
    return (uint32_t)crc32_z(checksum, (const Bytef *)more.at, more.size);
}

void flight_publish(Flight *flight, const FlightStatus *status, bool wakes_waiters) {
    lock(flight);
    flight->status = *status;
    if (wakes_waiters)
        wake_waiters(flight);
    unlock(flight);
}

Lease *flight_swap_lease(Flight *flight, Lease *lease) {
    lock(flight);
    Lease *old = flight->lease;
    flight->lease = lease;
    unlock(flight);
    return old;
}

bool flight_append(Flight *flight, Text data, size_t capacity) {
    lock(flight);
    flight->body.lasts = flight->status.progress.is_kept;
    bool is_added = spool_append(&flight->body, data, capacity);
    wake_waiters(flight);
    unlock(flight);
    return is_added;
}

void flight_replace_body(Flight *flight, Blob *body) {
    lock(flight);
    spool_replace(&flight->body, body);
    unlock(flight);
}

static Demand find_demand(const Flight *flight) {
    Demand demand = {!list_is_empty(&flight->waiters), flight->client_count > 0, flight->body.end,
                     0};
    LIST_EACH (link, &flight->waiters) {
        int64_t position = OWNER_OF(link, Waiter, link)->position;
        if (position >= flight->body.start)
            demand.slowest = MIN(demand.slowest, position);
        demand.fastest = MAX(demand.fastest, position);
    }
    return demand;
}

Demand flight_demand(Flight *flight) {
    lock(flight);
    Demand demand = find_demand(flight);
    unlock(flight);
    return demand;
}

/* A waiter that is left behind gets the checksum by which it can know the same body again. A lone
 * waiter is the fastest, and needs none. */
static void drop_first_chunk(Flight *flight, Text chunk) {
    int64_t start = flight->body.start;
    LIST_EACH (link, &flight->waiters) {
        Waiter *waiter = OWNER_OF(link, Waiter, link);
        if (waiter->position >= start && waiter->position < start + (int64_t)chunk.size)
            waiter->checksum = flight_checksum(
                flight->checksum, text_first(chunk, (size_t)(waiter->position - start)));
    }
    if (flight->waiters.next != flight->waiters.previous)
        flight->checksum = flight_checksum(flight->checksum, chunk);
    spool_drop_first(&flight->body);
}

void flight_trim(Flight *flight, int64_t lag) {
    lock(flight);
    Demand demand = find_demand(flight);
    int64_t limit = MAX(demand.slowest, demand.fastest - lag);
    for (Text chunk; (chunk = spool_at(&flight->body, flight->body.start).text).size &&
                     flight->body.start + (int64_t)chunk.size <= limit;)
        drop_first_chunk(flight, chunk);
    unlock(flight);
}

void flight_finish(Flight *flight) {
    lock(flight);
    Task *fill = flight->fill;
    flight->fill = NULL;
    unlock(flight);
    task_cancel(fill);
    flight_release(flight);
}
