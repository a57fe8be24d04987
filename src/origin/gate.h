/* What stands between one route and its upstream. It outlives reloads, and any thread may use it.
 */
#pragma once

#include "origin/upstream.h"

typedef struct Gate {
    Upstream *upstream; /* NULL if the route has none */
    Limit limit;
} Gate;
