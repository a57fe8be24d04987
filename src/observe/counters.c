#include "observe/counters.h"

#include "base/table.h"
#include "base/thread.h"

#include <stdalign.h>
#include <stdlib.h>

typedef struct RouteCounters {
    TableNode node;
    struct {
        alignas(CACHE_LINE) Counter outcomes[OUTCOME_COUNT];
        Counter saved;
        Counter reasons[REASON_COUNT];
    } workers[];
} RouteCounters;

struct Counters {
    Table table;
    size_t worker_count;
};

Counters *counters_new(size_t worker_count) {
    Counters *counters = calloc(1, sizeof *counters);
    if (!counters || !table_init(&counters->table)) {
        free(counters);
        return NULL;
    }
    counters->worker_count = worker_count;
    return counters;
}

static RouteCounters *find_or_add(Counters *counters, Key name) {
    TableNode *node = table_find(&counters->table, name);
    if (node)
        return OWNER_OF(node, RouteCounters, node);
    RouteCounters *route;
    size_t size = sizeof *route + counters->worker_count * sizeof route->workers[0];
    if (!(route = aligned_alloc(alignof(RouteCounters), size)))
        return NULL;
    memset(route, 0, size);
    route->node.key = name;
    table_add(&counters->table, &route->node);
    return route;
}

bool counters_attach(Counters *counters, Config *config) {
    for (size_t i = 0; i < config->route_count; i++) {
        Route *route = config->routes[i];
        if (!(route->counters = find_or_add(counters, digest_of(route->section.name))))
            return false;
    }
    return true;
}

void counters_add(size_t worker, const Observation *observation) {
    RouteCounters *route = observation->request->route->counters;
    counter_add(&route->workers[worker].outcomes[observation->report.outcome], 1);
    counter_add(&route->workers[worker].saved, observation->saved);
    if (observation->report.reason)
        counter_add(&route->workers[worker].reasons[observation->report.reason], 1);
}

void counters_sum(const Counters *counters, const Route *route, Totals *totals) {
    for (size_t i = 0; i < counters->worker_count; i++) {
        for (Outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
            totals->outcomes[outcome] += route->counters->workers[i].outcomes[outcome];
        for (Reason reason = 0; reason < REASON_COUNT; reason++)
            totals->reasons[reason] += route->counters->workers[i].reasons[reason];
        totals->saved += route->counters->workers[i].saved;
    }
}
