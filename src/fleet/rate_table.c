#include "fleet/rate_table.h"

#include "base/log.h"
#include "cache/key.h"

#include <errno.h>
#include <stdlib.h>

typedef struct {
    TableNode node;
    Rate *rate;
} Row;

typedef struct {
    Table *table;
    Fleet *fleet;
    Text snapshot;
} Context;

/* This also names the limit in Redis, so it holds only what every instance agrees on. */
static Key name_of(const UpstreamConfig *upstream, Text route) {
    Digest digest;
    digest_start(&digest);
    digest_add_key(&digest, upstream->identity);
    digest_add(&digest, upstream->section.name);
    digest_add(&digest, route);
    return digest_finish(&digest);
}

static void keep_beside(Text snapshot, const Row *row) {
    Buffer path = {0};
    buffer_format(&path, "%s.rate-%016llx", snapshot.at, (unsigned long long)row->node.key.high);
    if (!rate_keep_in(row->rate, buffer_string(&path)))
        log_error("cannot use %s: %s; only Redis will remember what max_rate has spent",
                  buffer_string(&path), strerror(errno));
    buffer_free(&path);
}

static Rate *rate_for(const Context *context, Key name, const RateWindows *windows) {
    TableNode *node = table_find(context->table, name);
    Row *row = node ? OWNER_OF(node, Row, node) : calloc(1, sizeof *row);
    if (!node) {
        if (!row || !(row->rate = rate_new()) ||
            (context->fleet && !fleet_share_rate(context->fleet, name, row->rate))) {
            free(row);
            return NULL;
        }
        row->node.key = name;
        table_add(context->table, &row->node);
    }
    if (windows->count && context->snapshot.size)
        keep_beside(context->snapshot, row);
    /* A limit that is new must hold from the first request under this config. */
    if (!row->rate->has_windows)
        rate_set_windows(row->rate, windows);
    return row->rate;
}

/* Such a route has a limit at the origin that all of its clients share. */
static bool supplies_a_credential(const Route *route) {
    for (size_t i = 0; i < route->set_request_header.count; i++) {
        Text line = route->set_request_header.items[i];
        if (config_names_credential(route->config, text_cut(&line, ':')))
            return true;
    }
    return false;
}

bool rate_table_attach(Table *table, Fleet *fleet, Config *config) {
    Context context = {table, fleet, config->cache.snapshot};
    for (size_t i = 0; i < config->upstream_count; i++) {
        UpstreamConfig *upstream = config->upstreams[i];
        if (upstream->rate_windows.count &&
            !(upstream->rate =
                  rate_for(&context, name_of(upstream, TEXT("")), &upstream->rate_windows)))
            return false;
    }
    for (size_t i = 0; i < config->route_count; i++) {
        Route *route = config->routes[i];
        if (route->upstream && (route->rate_windows.count || supplies_a_credential(route)) &&
            !(route->rate = rate_for(&context, name_of(route->upstream, route->section.name),
                                     &route->rate_windows)))
            return false;
    }
    return true;
}

void rate_table_apply(const Config *config) {
    for (size_t i = 0; i < config->upstream_count; i++)
        if (config->upstreams[i]->rate)
            rate_set_windows(config->upstreams[i]->rate, &config->upstreams[i]->rate_windows);
    for (size_t i = 0; i < config->route_count; i++)
        if (config->routes[i]->rate)
            rate_set_windows(config->routes[i]->rate, &config->routes[i]->rate_windows);
}
