/* Drops entries that are purged or past use, a few at a time, on the loop that it is given. */
#pragma once

#include "base/loop.h"
#include "cache/cache.h"

typedef struct {
    Cache *cache;
    Sweep sweep;
    uint64_t swept_tick;
    Timer timer;
} Janitor;

void janitor_start(Janitor *janitor, Loop *loop, Cache *cache);
