/* What caching a series would gain. It is pure. `links` is the mask of the writes that purge it. */
#pragma once

#include "observe/series.h"

typedef struct {
    Time ttl;
    double hit_ratio, outdated; /* shares of the pattern's requests */
    Time saved;
} Forecast;

/* Replays the series through a cache that starts empty. The origin's own lifetime comes before
 * `ttl`, as it does in corral. */
Forecast forecast_at(const Series *series, uint64_t links, Time ttl);
/* At the longest ttl that `watched` supports and that is seldom outdated. Its ttl is 0 if none is.
 */
Forecast forecast_best(const Series *series, uint64_t links, Time watched);
