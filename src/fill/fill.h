/* The work behind a flight: asking the fleet, fetching, storing. A fill runs on the thread of the
 * waiter that started it, at the origin's speed, and outlives any client. docs/architecture.md
 * draws its states. */
#pragma once

#include "fill/flights.h"

/* Puts the waiter on the key's flight if the order is shared, starting one where need be; or else
 * on a flight of its own. The order's entries must still be within their epoch. */
JoinResult fill_start(const FillOrder *order, Waiter *waiter);
/* Fails every fill of this worker, which releases its lease. */
void fills_abort(Worker *worker);
