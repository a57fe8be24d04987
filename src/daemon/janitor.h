/* Drops entries that are purged or past use, a few at a time, and gives freed memory back to the
 * system. It runs on the loop that it is given. */
#pragma once

#include "base/loop.h"
#include "cache/cache.h"

typedef struct {
    Cache *cache;
    Sweep sweep;
    uint64_t swept_tick;
    int64_t
        least_slack; /* resident bytes beyond the cache's own, since memory was last given back */
    Timer timer, memory_timer;
} Janitor;

void janitor_start(Janitor *janitor, Loop *loop, Cache *cache);
