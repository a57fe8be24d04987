#include "fill/body.h"

#include "fill/flights.h"

enum {
    FIRST_CAPACITY = 4096,
    UNCHECKED_SIZE = 16 * 1024, /* is taken without asking the store for room */
    LARGE_SIZE = 256 * 1024,
    CAPACITY_MAX = 1 << 20,
    STREAM_WINDOW = 256 * 1024,
    LAG_MIN = 512 * 1024, /* so that waiters who keep up stay together, however short memory is */
};

/* A herd does not arrive all at once. */
static const Time joining_time = SECOND;

/* The rest of the body if that is known, and otherwise as much again as there is. */
static size_t expected_size(const Flight *flight, size_t most) {
    int64_t length = flight->status.progress.length;
    int64_t reserved = flight->body.end + (int64_t)spool_room(&flight->body);
    return length == LENGTH_UNKNOWN ? MIN(MAX((size_t)reserved, FIRST_CAPACITY), most)
                                    : (size_t)MAX(0, length - reserved);
}

/* A reader that stalls pins its body even in the store, where eviction could then free nothing. So
 * large bodies have half of the memory between them, until their last waiter has gone. */
static bool claim_large(MemoryClaim *claim, const FillOrder *order, int64_t total) {
    Load *load = order->worker->load;
    int64_t more = total - claim->claimed;
    if (total < LARGE_SIZE)
        return true;
    claim->claimed = total;
    if (atomic_fetch_add(&load->large_bodies, more) + more <=
        order->request->route->config->cache.memory / 2)
        return true;
    body_release(claim, load);
    return false;
}

void body_release(MemoryClaim *claim, Load *load) {
    if (claim->claimed)
        load->large_bodies -= claim->claimed;
    claim->claimed = 0;
}

static bool has_room(const FillOrder *order, size_t size) {
    return size <= UNCHECKED_SIZE || store_make_room(order->worker->cache->store, size);
}

Reason body_plan_kept(MemoryClaim *claim, const FillOrder *order, const Flight *flight, size_t size,
                      size_t *capacity) {
    size_t room = spool_room(&flight->body);
    *capacity = 0;
    if (flight->body.end + (int64_t)size > order->request->route->config->cache.max_object)
        return REASON_TOO_LARGE;
    if (size <= room)
        return REASON_NONE;
    *capacity = MAX(size - room, expected_size(flight, CAPACITY_MAX));
    return claim_large(claim, order, flight->body.end + (int64_t)(room + *capacity)) &&
                   has_room(order, *capacity)
               ? REASON_NONE
               : REASON_NO_MEMORY;
}

/* When memory is short, a stream holds no more than the piece at hand. */
size_t body_plan_stream(MemoryClaim *claim, const FillOrder *order, const Flight *flight,
                        size_t size) {
    if (size <= spool_room(&flight->body))
        return 0;
    size_t capacity = MIN(expected_size(flight, STREAM_WINDOW), STREAM_WINDOW);
    claim->is_short =
        capacity > UNCHECKED_SIZE && !store_make_spare_room(order->worker->cache->store, capacity);
    return claim->is_short ? 0 : capacity;
}

bool body_give_to_entry(const FillOrder *order, Flight *flight) {
    const Spool *body = &flight->body;
    Entry *entry = flight->status.entry;
    bool is_joined = spool_at(body, 0).text.size == (size_t)body->end && !spool_room(body);
    if (!is_joined && !has_room(order, (size_t)body->end))
        return false;
    entry->body = spool_join(body);
    if (entry->body && !is_joined)
        flight_replace_body(flight, entry->body);
    return entry->body || !body->end;
}

static bool keeps_start(const MemoryClaim *claim, const FillOrder *order, const Flight *flight) {
    const FlightStatus *status = &flight->status;
    return flight->is_listed && !claim->is_short &&
           flight->body.end <= order->request->route->config->cache.max_object &&
           clock_now() < order->began_at + status->upstream_time + joining_time;
}

bool body_pace(const MemoryClaim *claim, const FillOrder *order, Flight *flight) {
    if (!keeps_start(claim, order, flight)) {
        flights_unlist(order->worker->flights, flight);
        flight_trim(flight, claim->is_short ? LAG_MIN : INT64_MAX);
    }
    return flight->body.end - flight_demand(flight).fastest > (claim->is_short ? 0 : STREAM_WINDOW);
}
