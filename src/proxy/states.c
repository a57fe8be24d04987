#include "proxy/states.h"

#include "fleet/rate_table.h"

#include <stdlib.h>

typedef struct {
    TableNode node;
    List link;
    Upstream *upstream;
    bool is_in_use;
} UpstreamState;

struct States {
    Table routes, upstreams, rates;
    List route_list, upstream_list;
};

States *states_new(void) {
    States *states = calloc(1, sizeof *states);
    if (!states || !table_init(&states->routes) || !table_init(&states->upstreams) ||
        !table_init(&states->rates)) {
        free(states);
        return NULL;
    }
    list_init(&states->route_list);
    list_init(&states->upstream_list);
    return states;
}

/* This also names the limit in Redis, so it holds only what every instance agrees on. */
static Key name_of(const UpstreamConfig *upstream, Text route) {
    Digest digest;
    digest_start(&digest);
    digest_add(&digest, route);
    if (upstream) {
        digest_add(&digest, upstream->section.name);
        digest_add_key(&digest, upstream->identity);
    }
    return digest_finish(&digest);
}

static UpstreamState *find_upstream(const Proxy *proxy, const UpstreamConfig *config) {
    TableNode *node = table_find(&proxy->states->upstreams, name_of(config, TEXT("")));
    return node ? OWNER_OF(node, UpstreamState, node) : NULL;
}

Upstream *states_upstream(const Proxy *proxy, const UpstreamConfig *config) {
    const UpstreamState *state = config ? find_upstream(proxy, config) : NULL;
    return state ? state->upstream : NULL;
}

static bool add_upstream(Proxy *proxy, const UpstreamConfig *config) {
    UpstreamState *state = calloc(1, sizeof *state);
    Upstream *upstream = upstream_new(config);
    Key name = name_of(config, TEXT(""));
    if (upstream)
        limit_set_cap(&upstream->limit, config->max_concurrent);
    if (!state || !upstream ||
        (proxy->fleet && !fleet_divide_limit(proxy->fleet, name, &upstream->limit))) {
        free(upstream);
        free(state);
        return false;
    }
    state->node.key = name;
    state->upstream = upstream;
    table_add(&proxy->states->upstreams, &state->node);
    list_append(&proxy->states->upstream_list, &state->link);
    return true;
}

static RouteState *state_for(Proxy *proxy, const Route *route) {
    Key name = name_of(route->upstream, route->section.name);
    TableNode *node = table_find(&proxy->states->routes, name);
    if (node)
        return OWNER_OF(node, RouteState, node);
    RouteState *state = calloc(1, sizeof *state);
    if (!state)
        return NULL;
    state->node.key = name;
    state->gate.upstream = states_upstream(proxy, route->upstream);
    limit_init(&state->gate.limit);
    table_add(&proxy->states->routes, &state->node);
    list_append(&proxy->states->route_list, &state->link);
    return state;
}

bool states_attach(Proxy *proxy, Config *config) {
    for (size_t i = 0; i < config->upstream_count; i++)
        if (!find_upstream(proxy, config->upstreams[i]) &&
            !add_upstream(proxy, config->upstreams[i]))
            return false;
    for (size_t i = 0; i < config->route_count; i++) {
        Route *route = config->routes[i];
        RouteState *state = state_for(proxy, route);
        if (!state)
            return false;
        route->gate = &state->gate;
        if (!route->max_concurrent || !proxy->fleet || state->is_limit_shared)
            continue;
        if (!(state->is_limit_shared =
                  fleet_divide_limit(proxy->fleet, state->node.key, &state->gate.limit)))
            return false;
    }
    return rate_table_attach(&proxy->states->rates, proxy->fleet, config);
}

void states_apply_caps(Proxy *proxy, const Config *config) {
    rate_table_apply(config);
    for (size_t i = 0; i < config->upstream_count; i++) {
        UpstreamState *state = find_upstream(proxy, config->upstreams[i]);
        limit_set_cap(&state->upstream->limit, config->upstreams[i]->max_concurrent);
        state->is_in_use = true;
    }
    for (size_t i = 0; i < config->route_count; i++) {
        limit_set_cap(&config->routes[i]->gate->limit, config->routes[i]->max_concurrent);
        OWNER_OF(config->routes[i]->gate, RouteState, gate)->is_in_use = true;
    }
    LIST_EACH (link, &proxy->states->upstream_list) {
        UpstreamState *state = OWNER_OF(link, UpstreamState, link);
        limit_set_retired(&state->upstream->limit, !state->is_in_use);
        state->is_in_use = false;
    }
    LIST_EACH (link, &proxy->states->route_list) {
        RouteState *state = OWNER_OF(link, RouteState, link);
        limit_set_retired(&state->gate.limit, !state->is_in_use);
        state->is_in_use = false;
    }
}
