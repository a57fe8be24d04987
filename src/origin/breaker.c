#include "origin/breaker.h"

#include "base/machine.h"
#include "base/text.h"

enum { FIRST_RAMP = 2, RAMP_MAX = 1024 };

static const Time first_rest = SECOND;
static const Time longest_rest = 5 * SECOND;
static const Time doubling_time = 500 * MILLISECOND;

static void move(Breaker *breaker, BreakerState state) {
    static const unsigned legal[] = {
        [BREAKER_CLOSED] = STATE(BREAKER_OPEN),
        [BREAKER_OPEN] = STATE(BREAKER_RECOVERING),
        [BREAKER_RECOVERING] = STATE(BREAKER_CLOSED) | STATE(BREAKER_OPEN),
    };
    MACHINE_MOVE(breaker->state, state, legal);
}

bool breaker_admits(Breaker *breaker, Time now, bool *is_probe) {
    *is_probe = breaker->state == BREAKER_OPEN && now >= breaker->probe_at;
    /* A probe that hangs, or whose client leaves, must not keep the breaker open. */
    if (*is_probe)
        breaker->probe_at = now + longest_rest;
    return breaker->state != BREAKER_OPEN || *is_probe;
}

/* Each answer admits one more request, which doubles the load with each round trip. Time doubles it
 * too, or a few long polls would hold everyone else back. */
int64_t breaker_ramp(Breaker *breaker, Time now) {
    if (breaker->state != BREAKER_RECOVERING)
        return 0;
    int64_t doublings = MIN(MAX(now - breaker->reached_at, 0) / doubling_time, 16);
    int64_t ramp = ((int64_t)FIRST_RAMP << doublings) + breaker->answers;
    if (ramp <= RAMP_MAX)
        return ramp;
    move(breaker, BREAKER_CLOSED);
    return 0;
}

void breaker_succeed(Breaker *breaker, bool is_answer, Time now) {
    if (breaker->state == BREAKER_OPEN) {
        move(breaker, BREAKER_RECOVERING);
        breaker->reached_at = now;
        breaker->answers = 0;
    }
    breaker->answers += is_answer;
    breaker->failures = 0;
}

void breaker_fail(Breaker *breaker, bool was_probe, int64_t threshold, Time now) {
    if (breaker->state == BREAKER_OPEN && was_probe) {
        breaker->rest = MIN(2 * breaker->rest, longest_rest);
    } else if (breaker->state != BREAKER_OPEN && threshold && ++breaker->failures >= threshold) {
        move(breaker, BREAKER_OPEN);
        breaker->rest = first_rest;
    } else {
        return;
    }
    breaker->probe_at = now + breaker->rest;
}
