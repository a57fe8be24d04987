#include "origin/breaker.h"

#include "base/machine.h"
#include "base/text.h"

enum { FIRST_RAMP = 2, RAMP_MAX = 1024 };

/* A probe costs a dead origin nothing, and a longer rest would prolong its outage. */
static const Time probe_interval = SECOND;
static const Time doubling_time = 500 * MILLISECOND;

static void move(Breaker *breaker, BreakerState state) {
    static const unsigned legal[] = {
        [BREAKER_CLOSED] = STATE(BREAKER_OPEN),
        [BREAKER_OPEN] = STATE(BREAKER_RECOVERING),
        [BREAKER_RECOVERING] = STATE(BREAKER_CLOSED) | STATE(BREAKER_OPEN),
    };
    MACHINE_MOVE(breaker->state, state, legal);
}

Time breaker_wait(const Breaker *breaker, Time now) {
    return breaker->state == BREAKER_OPEN ? MAX(breaker->probe_at - now, 0) : 0;
}

void breaker_admit(Breaker *breaker, Time now) {
    breaker->probe_at = now + probe_interval;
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

void breaker_fail(Breaker *breaker, int64_t threshold, Time now) {
    if (breaker->state == BREAKER_OPEN || !threshold || ++breaker->failures < threshold)
        return;
    move(breaker, BREAKER_OPEN);
    breaker->probe_at = now + probe_interval;
}
