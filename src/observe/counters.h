/* Each route's counts of outcomes and reasons. A worker adds to its own, and any thread may read
 * the sums. The main thread makes them, and they last as long as the process. */
#pragma once

#include "base/metrics.h"
#include "observe/observation.h"

typedef struct Counters Counters;

Counters *counters_new(size_t worker_count);
bool counters_attach(Counters *counters, Config *config);
void counters_add(size_t worker, const Observation *observation);

typedef struct {
    int64_t outcomes[OUTCOME_COUNT], reasons[REASON_COUNT];
    Time saved;
} Totals;

/* Adds the route's counts to `totals`. */
void counters_sum(const Counters *counters, const Route *route, Totals *totals);
