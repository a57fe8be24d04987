/* The flights that may be joined, by key. Any thread may call these. Each takes the table's lock,
 * and may take a flight's, the store's or the markers' within it. */
#pragma once

#include "fill/flight.h"
#include "fill/order.h"

typedef struct Flights Flights;

typedef enum {
    JOIN_FOLLOWS,
    JOIN_LEADS,
    JOIN_LOOK_AGAIN, /* the cache has changed since the request looked */
    JOIN_BUSY,       /* the order must lead, and someone else does */
    JOIN_FAILED,
} JoinResult;

Flights *flights_new(void);
/* Puts the waiter on the key's flight or, if there is none worth joining, lists `spare` and puts
 * it on that. `*purged` becomes the held entry for which a purge made a flight worthless, if any.
 */
JoinResult flights_join(Flights *flights, const FillOrder *order, Waiter *waiter, Flight *spare,
                        Entry **purged);
/* Stores the variant's vary index and, in the same step, lists the flight under its key. */
void flights_move(Flights *flights, Flight *flight, const FillOrder *order, const Entry *variant);
/* Nobody may join from here on. */
void flights_unlist(Flights *flights, Flight *flight);
/* The same, but only if it has no waiters. */
bool flights_abandon(Flights *flights, Flight *flight);
