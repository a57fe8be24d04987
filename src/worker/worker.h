/* One thread that serves clients: what its requests, fills and refreshes work with. It is used on
 * that thread only. What it points to is shared with the other workers, unless it is marked. */
#pragma once

#include "base/thread.h"
#include "cache/lookup.h"
#include "fleet/fleet.h"
#include "net/server.h"
#include "observe/observer.h"
#include "origin/transport.h"

#include <stdalign.h>

/* What all workers have in hand. It is written all the time, so it has a cache line to itself. */
typedef struct {
    alignas(CACHE_LINE) atomic_size_t connections;
    _Atomic int64_t waiters, open_writes, refresh_timers, bytes_to_compress, large_bodies,
        overdraft;
} Load;

typedef struct Worker Worker;

/* Hears of each hit, within the look-up's epoch. It returns true if the client, should it be
 * `able_to_wait`, must refresh the entry itself. */
typedef bool (*OnHit)(Worker *worker, const CacheRequest *request, const Lookup *lookup,
                      bool able_to_wait, Time now);

struct Worker {
    size_t index;
    Config *config;
    Cache *cache;
    Fleet *fleet; /* NULL without Redis */
    struct Flights *flights;
    Load *load;
    Loop *helper; /* for jobs */
    Time recheck_within;
    OnHit on_hit;

    /* Its own. */
    Loop *loop;
    Transport *transport;
    Observer *observer;
    List fills, passes, late_purges, refresh_timers;
    Server server;
};
