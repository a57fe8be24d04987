/* A fetch with no client: it waits on a flight as a client would, and keeps nothing. On a worker's
 * thread. */
#pragma once

#include "proxy/flight.h"

/* `failure` is REASON_NONE if the cache now holds a good entry. */
typedef void (*ErrandDone)(void *owner, Reason failure);

typedef struct Errand Errand;

/* Gets a fresh entry other than the one with `replaced_id`, which may be 0. `done` may be NULL, and
 * never runs within this call. NULL without memory. */
Errand *errand_start(Worker *worker, const CacheRequest *request, uint64_t replaced_id,
                     ErrandDone done, void *owner);
/* Before `done` has run. The fetch goes on. Accepts NULL. */
void errand_cancel(Errand *errand);
