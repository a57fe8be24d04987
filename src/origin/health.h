/* Active health checks of one upstream's addresses, on the transport's thread. */
#pragma once

#include "origin/transport.h"
#include "origin/upstream.h"

typedef struct HealthChecks HealthChecks;

/* Both `upstream` and `config` must outlast the checks. NULL if no health_path is set. */
HealthChecks *health_checks_start(Transport *transport, Upstream *upstream,
                                  const UpstreamConfig *config);
void health_checks_stop(HealthChecks *checks);
