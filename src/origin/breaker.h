/* The circuit breaker of an upstream that cannot be reached. No answer, however bad, opens it: for
 * those, see path_breaker.h. It starts zeroed, takes no lock, and is told the time. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>

typedef enum { BREAKER_CLOSED, BREAKER_OPEN, BREAKER_RECOVERING } BreakerState;

typedef struct {
    BreakerState state;
    int64_t failures; /* in a row */
    Time probe_at, reached_at;
    int64_t answers; /* since it was reached again */
} Breaker;

/* How long until a request may go, or 0 if one may now. */
Time breaker_wait(const Breaker *breaker, Time now);
/* One is going. While the breaker is open, it is the probe, and the next must wait. */
void breaker_admit(Breaker *breaker, Time now);
/* How many requests may be open while it recovers, or 0 once it has. */
int64_t breaker_ramp(Breaker *breaker, Time now);
/* A connection was made, or an answer came. */
void breaker_succeed(Breaker *breaker, bool is_answer, Time now);
void breaker_fail(Breaker *breaker, int64_t threshold, Time now);
