/* What the proxy keeps for each route and upstream across reloads: counters, limits and health.
 * The main thread makes them, and they last as long as the process. */
#pragma once

#include "proxy/proxy.h"

typedef struct {
    alignas(CACHE_LINE) Counter outcomes[OUTCOME_COUNT];
} RouteCounters;

typedef struct RouteState {
    TableNode node;
    List link;
    Upstream *upstream; /* NULL if the route has none */
    Limit limit;
    bool is_limit_shared, is_in_use;
    atomic_bool has_explained_lifetime, has_explained_no_cache;
    RouteCounters counters[]; /* one for each worker */
} RouteState;

typedef struct States States;

States *states_new(void);
bool states_attach(Proxy *proxy, Config *config);
/* Gives the limits the config's caps, and retires those that it no longer has. */
void states_apply_caps(Proxy *proxy, const Config *config);
/* For a config that has been attached. */
Upstream *states_upstream(const Proxy *proxy, const UpstreamConfig *config);
int64_t states_count(const Proxy *proxy, const Route *route, Outcome outcome);
int64_t states_count_reason(const Proxy *proxy, Reason reason);
