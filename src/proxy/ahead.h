/* Refreshing ahead of need: behind a hit, by a popular key's timer, and for keep_warm. Each is an
 * errand, so it takes the lease and happens once for the fleet. On a worker's thread. */
#pragma once

#include "proxy/proxy.h"

/* The lookup must still be within its epoch. */
void ahead_on_hit(Worker *worker, const CacheRequest *request, const Lookup *lookup, Time now);
/* Moves the timers to the worker's new config. The first worker also takes its keep_warm URLs. */
void ahead_on_config(Worker *worker);
/* Stops every timer. */
void ahead_stop(Worker *worker);
