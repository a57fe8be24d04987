/* Starts the workers, gives them their settings, and stops them. */
#pragma once

#include "auth/auth.h"
#include "base/metrics.h"
#include "origin/upstream.h"
#include "refresh/warm.h"

typedef struct Proxy {
    Load load;

    /* Set before the workers start. */
    Cache *cache;
    Fleet *fleet; /* NULL without Redis */
    Auth *auth;
    Observatory *observatory;
    Warmer *warmer;
    struct Flights *flights;
    Loop *helper;
    Time recheck_within;
    Worker **workers;
    size_t worker_count;
    struct States *states; /* the main thread's */
} Proxy;

/* For the main thread. NULL or false without memory or descriptors. */
Proxy *proxy_new(Cache *cache, Fleet *fleet, const Config *config, size_t worker_count);
/* Gives each route of a newly loaded config its state. Nothing changes for requests yet. False
 * after adding a line to `errors`. */
bool proxy_prepare(Proxy *proxy, Config *config, Buffer *errors);
/* Puts a prepared config in force on every worker. `tls` must last until the next call. */
void proxy_activate(Proxy *proxy, Config *config, Tls *tls);
/* Hands each worker its socket of a listener. */
bool proxy_listen(Proxy *proxy, const int *fds, bool secure);
/* Stops accepting and refreshing. */
void proxy_drain(Proxy *proxy);
/* True with no connection open, and no write that has yet to be purged. */
bool proxy_is_idle(Proxy *proxy);
/* Ends every fetch, which releases its lease, and writes out the access log. */
void proxy_abort_fetches(Proxy *proxy);
void proxy_stop(Proxy *proxy);
