#include "fill/body.h"

#include "fill/flights.h"

enum {
    FIRST_CAPACITY = 4096,
    UNCHECKED_SIZE = 16 * 1024, /* is taken without asking the store for room */
    TINY_SIZE = 32 * 1024,      /* is always kept, since a stream of it would hold as much */
    SMALL_SIZE = 128 * 1024,    /* may overdraw */
    OVERDRAFT_MAX = 4 << 20,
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

/* Makes `total` this body's part of a sum that all workers share, or nothing if that passes `most`.
 */
static bool take_part(int64_t *part, _Atomic int64_t *sum, int64_t total, int64_t most) {
    int64_t more = total - *part;
    bool fits = !more || atomic_fetch_add(sum, more) + more <= most || more < 0;
    if (!fits)
        *sum -= total;
    *part = fits ? total : 0;
    return fits;
}

/* A reader that stalls pins its body even in the store, where eviction could then free nothing. So
 * large bodies have half of the memory between them, until their last waiter has gone. */
static bool claim_large(MemoryClaim *claim, const FillOrder *order, int64_t total) {
    return total < LARGE_SIZE || take_part(&claim->large, &order->worker->load->large_bodies, total,
                                           order->request->route->config->cache.memory / 2);
}

/* Stalled readers can pin all of the memory, and a small hot URL must be cached all the same. */
static bool claim_overdraft(MemoryClaim *claim, const FillOrder *order, int64_t total) {
    return total <= TINY_SIZE ||
           (total <= SMALL_SIZE &&
            take_part(&claim->overdraft, &order->worker->load->overdraft, total, OVERDRAFT_MAX));
}

/* What a stream has dropped is no longer its to claim. */
static void shrink_claim(MemoryClaim *claim, Load *load, int64_t held) {
    take_part(&claim->large, &load->large_bodies, MIN(claim->large, held), 0);
    take_part(&claim->overdraft, &load->overdraft, MIN(claim->overdraft, held), 0);
}

void body_release(MemoryClaim *claim, Load *load) {
    shrink_claim(claim, load, 0);
}

static bool has_room(const FillOrder *order, size_t size) {
    return size <= UNCHECKED_SIZE || store_make_room(order->worker->cache->store, size);
}

Reason body_plan_kept(MemoryClaim *claim, const FillOrder *order, const Flight *flight, size_t size,
                      size_t *capacity) {
    size_t room = spool_room(&flight->body);
    int64_t end = flight->body.end + (int64_t)size;
    *capacity = 0;
    if (end > order->request->route->config->cache.max_object)
        return REASON_TOO_LARGE;
    if (size <= room)
        return REASON_NONE;
    *capacity = MAX(size - room, expected_size(flight, CAPACITY_MAX));
    if (claim_large(claim, order, flight->body.end + (int64_t)(room + *capacity)) &&
        has_room(order, *capacity))
        return REASON_NONE;
    int64_t total = MAX(end, flight->status.progress.length);
    *capacity = (size_t)(total - flight->body.end) - room;
    return claim_overdraft(claim, order, total) ? REASON_NONE : REASON_NO_MEMORY;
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
    if (!is_joined && body->end > SMALL_SIZE && !has_room(order, (size_t)body->end))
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

bool body_pace(MemoryClaim *claim, const FillOrder *order, Flight *flight) {
    if (!keeps_start(claim, order, flight)) {
        flights_unlist(order->worker->flights, flight);
        flight_trim(flight, claim->is_short ? LAG_MIN : INT64_MAX);
        shrink_claim(claim, order->worker->load, flight->body.end - flight->body.start);
    }
    return flight->body.end - flight_demand(flight).fastest > (claim->is_short ? 0 : STREAM_WINDOW);
}
