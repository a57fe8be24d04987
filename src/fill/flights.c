#include "fill/flights.h"

#include <stdlib.h>

struct Flights {
    pthread_mutex_t lock;
    Table table;
};

Flights *flights_new(void) {
    Flights *flights = calloc(1, sizeof *flights);
    if (!flights || !table_init(&flights->table)) {
        free(flights);
        return NULL;
    }
    pthread_mutex_init(&flights->lock, NULL);
    return flights;
}

static Flight *find(Flights *flights, Key key) {
    TableNode *node = table_find(&flights->table, key);
    return node ? OWNER_OF(node, Flight, node) : NULL;
}

static void unlist(Flights *flights, Flight *flight) {
    if (flight && flight->is_listed) {
        table_remove(&flights->table, &flight->node);
        flight->is_listed = false;
    }
}

static void list(Flights *flights, Flight *flight, Key key) {
    unlist(flights, flight);
    unlist(flights, find(flights, key));
    flight->node.key = key;
    flight->is_listed = true;
    table_add(&flights->table, &flight->node);
}

/* Joining would be in vain if a purge is already known to name the fetch, or if this instance was
 * paused for so long that its lease has gone to another. */
static bool is_overtaken(Flight *flight, Ledger *ledger, Entry **purged) {
    uint64_t checked = flight->checked;
    if (checked == TICK_NOT_BEGUN)
        return false;
    pthread_mutex_lock(&flight->lock);
    bool is_lost = flight->lease && lease_is_lost(flight->lease);
    Entry *answer = flight->status.entry;
    pthread_mutex_unlock(&flight->lock);
    Entry *entry = answer ? answer : flight->base;
    if (entry &&
        (ledger_state(ledger, entry) & (answer ? PURGE_STATES_UNUSABLE : PURGE_STATE_VOID))) {
        *purged = entry_hold(entry);
        return true;
    }
    return is_lost || (!answer && (ledger_state_of_url(ledger, flight->url, checked) &
                                   (PURGE_STATE_VOID | PURGE_STATE_EXPIRED)));
}

/* A flight stores its entry or leaves its marker before it is unlisted. So, with no flight listed,
 * whatever one has done since the request looked can be seen here. */
static bool has_changed(const FillOrder *order) {
    Cache *cache = order->worker->cache;
    Marker marker = markers_get(cache->markers, order->key, order->is_personal, clock_now());
    return store_find(cache->store, order->key) != order->occupant ||
           (marker_is_in_force(marker) && marker.kind != order->marker.kind);
}

JoinResult flights_join(Flights *flights, const FillOrder *order, Waiter *waiter, Flight *spare,
                        Entry **purged) {
    pthread_mutex_lock(&flights->lock);
    Flight *flight = find(flights, order->key);
    JoinResult result = JOIN_LEADS;
    if (flight && !is_overtaken(flight, order->worker->cache->ledger, purged))
        result = order->must_lead ? JOIN_BUSY : JOIN_FOLLOWS;
    else if (has_changed(order))
        result = JOIN_LOOK_AGAIN;
    if (result == JOIN_LEADS)
        list(flights, flight = spare, order->key);
    if (result == JOIN_LEADS || result == JOIN_FOLLOWS)
        flight_add_waiter(flight, waiter, result == JOIN_LEADS);
    pthread_mutex_unlock(&flights->lock);
    return result;
}

void flights_move(Flights *flights, Flight *flight, const FillOrder *order, const Entry *variant) {
    pthread_mutex_lock(&flights->lock);
    cache_put_vary_index(order->worker->cache, order->request, variant);
    if (flight->is_listed)
        list(flights, flight, variant->node.key);
    pthread_mutex_unlock(&flights->lock);
}

void flights_unlist(Flights *flights, Flight *flight) {
    if (!flight->is_listed)
        return;
    pthread_mutex_lock(&flights->lock);
    unlist(flights, flight);
    pthread_mutex_unlock(&flights->lock);
}

bool flights_abandon(Flights *flights, Flight *flight) {
    pthread_mutex_lock(&flights->lock);
    bool is_unwanted = !flight_demand(flight).has_waiters;
    if (is_unwanted)
        unlist(flights, flight);
    pthread_mutex_unlock(&flights->lock);
    return is_unwanted;
}
