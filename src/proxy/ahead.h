/* Refreshing ahead of need: behind a hit, by a popular key's timer, and for keep_warm. Each is an
 * errand, so it takes the lease and happens once for the fleet. On a worker's thread. */
#pragma once

#include "proxy/proxy.h"

/* The lookup must still be within its grace. */
void ahead_on_hit(Worker *worker, const Ask *ask, const Lookup *lookup, Time now);
/* Starts to watch the keep_warm URLs of the worker's config. */
void ahead_keep_warm(Worker *worker);
/* Stops every timer. Popular keys get theirs back with their next hit. */
void ahead_stop(Worker *worker);
