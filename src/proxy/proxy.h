/* What all workers share, and what each has to itself.
 *
 * A request reads top to bottom through serve.c, and a hit ends in deliver.c. A miss goes on to
 * wait.c, where its client waits on a flight (flight.c) that fill.c fills. Refreshes start in
 * ahead.c, and wait on flights just as clients do (errand.c). */
#pragma once

#include "base/metrics.h"
#include "cache/cache.h"
#include "fleet/fleet.h"
#include "net/server.h"
#include "observe/observer.h"
#include "origin/transport.h"
#include "origin/upstream.h"
#include "policy/lookup.h"

#include <stdalign.h>

typedef struct Proxy {
    /* Set before the workers start. */
    Cache *cache;
    Fleet *fleet; /* NULL without Redis */
    struct Flights *flights;
    Observatory *observatory;
    Loop *compressor;
    Time recheck_within;
    struct Worker **workers;
    size_t worker_count;
    struct States *states; /* the main thread's */

    /* Written all the time, so they keep off the cache lines that hits read. */
    struct {
        alignas(CACHE_LINE) atomic_size_t connection_count;
        _Atomic int64_t waiting_count, watch_count, twin_job_count;
    };
} Proxy;

/* Used on its own thread only, but for its counters. */
typedef struct Worker {
    Proxy *proxy;
    size_t index;
    Loop *loop;
    Transport *transport;
    Config *config;
    List fills, watches;
    struct Warmer *warmer; /* the first worker's */
    Observer *observer;
    Server server;
} Worker;

/* For the main thread. NULL or false without memory or descriptors. */
Proxy *proxy_new(Cache *cache, Fleet *fleet, const Config *config, size_t worker_count);
/* Gives each route of a newly loaded config its state. Nothing changes for requests yet. */
bool proxy_prepare(Proxy *proxy, Config *config);
/* Puts a prepared config in force on every worker. `tls` must last until the next call. */
void proxy_activate(Proxy *proxy, Config *config, Tls *tls);
/* Hands each worker its socket of a listener. */
bool proxy_listen(Proxy *proxy, const int *fds, bool secure);
/* Stops accepting and refreshing. The proxy is idle once connection_count is 0. */
void proxy_drain(Proxy *proxy);
/* Ends every fetch, which releases its lease, and writes out the access log. */
void proxy_abort_fetches(Proxy *proxy);
void proxy_stop(Proxy *proxy);
