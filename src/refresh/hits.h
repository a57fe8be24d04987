/* Refreshing ahead of need, behind a hit. Each refresh takes the key's lease, so it happens once
 * for the fleet. */
#pragma once

#include "worker/worker.h"

/* A worker's OnHit. */
bool refresh_on_hit(Worker *worker, const CacheRequest *request, const Lookup *lookup,
                    bool able_to_wait, Time now);
