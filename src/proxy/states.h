/* What the proxy keeps for each route and upstream across reloads: limits and health.
 * The main thread makes them, and they last as long as the process. */
#pragma once

#include "origin/gate.h"
#include "proxy/proxy.h"

typedef struct {
    TableNode node;
    List link;
    Gate gate;
    bool is_limit_shared, is_in_use;
} RouteState;

typedef struct States States;

States *states_new(void);
bool states_attach(Proxy *proxy, Config *config);
/* Gives the limits the config's caps, and retires those that it no longer has. */
void states_apply_caps(Proxy *proxy, const Config *config);
/* For a config that has been attached. */
Upstream *states_upstream(const Proxy *proxy, const UpstreamConfig *config);
