/* A write whose outcome is unknown may commit long after it was purged, and a read in between would
 * keep the old body. So its purges are repeated, at longer and longer intervals, for two minutes.
 * On a worker's thread. */
#pragma once

#include "worker/worker.h"

void late_purges_add(Worker *worker, const CacheRequest *write);
/* Sends each list for the last time. */
void late_purges_flush(Worker *worker);
