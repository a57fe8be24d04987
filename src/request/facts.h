/* Gathers what policy needs to know of a request, and what a fill needs to be told. Nothing here
 * changes anything. */
#pragma once

#include "fill/flight.h"
#include "fill/order.h"
#include "policy/lookup.h"
#include "request/client.h"

/* What a request brings with it from one flight to the next. */
typedef struct {
    uint64_t tick;       /* the purges that had happened when it arrived */
    uint64_t log_number; /* the same in the fleet's log, when it first missed */
    Time missed_at;
    Entry *stale; /* the held copy to fall back on */
    int rounds, refusals;
    bool may_be_personal, was_unshareable, is_impatient;
} Journey;

/* True once the token by which it was admitted has expired. */
bool facts_has_lapsed(const CacheRequest *request, Time now);
bool facts_may_serve_stale(const Client *client, const Journey *journey, Time now);
/* `is_hit` if the entry could answer, and the request was picked to refresh it. */
Miss facts_of_miss(const Client *client, const Journey *journey, const Lookup *lookup, bool is_hit,
                   Time now);
/* RFC 9211's fwd. */
const char *facts_forward(const Miss *miss, const Lookup *lookup);
Waiting facts_of_waiter(const Client *client, const Journey *journey, const Waiter *waiter,
                        const FlightStatus *status);
FillOrder facts_order(Client *client, const Lookup *lookup, FillPurpose purpose, Marker marker);
