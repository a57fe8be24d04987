#include "admin/rates.h"

#include "base/rate.h"

#include <stdio.h>

typedef struct {
    void (*visit)(const RateFigures *figures, void *context);
    void *context;
} Visitor;

static void visit_rate(Visitor visitor, const char *kind, Text name, Rate *rate,
                       const RateWindows *windows) {
    if (!rate)
        return;
    BUFFER_ON_STACK(limit, 128);
    buffer_format(&limit, "%s %.*s", kind, TEXT_ARGS(name));
    for (size_t i = 0; i < windows->count; i++) {
        char window[32];
        snprintf(window, sizeof window, "%.12gs", time_in_seconds(windows->windows[i].length));
        int64_t remaining = budget_remaining(rate_lock(rate), i, clock_now());
        rate_unlock(rate);
        visitor.visit(
            &(RateFigures){buffer_string(&limit), window, windows->windows[i].count, remaining},
            visitor.context);
    }
    buffer_free(&limit);
}

void rates_visit(const Config *config, void (*visit)(const RateFigures *figures, void *context),
                 void *context) {
    Visitor visitor = {visit, context};
    for (size_t i = 0; i < config->upstream_count; i++) {
        const UpstreamConfig *upstream = config->upstreams[i];
        visit_rate(visitor, "upstream", upstream->section.name, upstream->rate,
                   &upstream->rate_windows);
    }
    for (size_t i = 0; i < config->route_count; i++) {
        const Route *route = config->routes[i];
        visit_rate(visitor, "route", route->section.name, route->rate, &route->rate_windows);
    }
}
