#include "origin/breaker.h"

#include "base/text.h"

static const Time first_rest = SECOND;
static const Time longest_rest = 5 * SECOND;
static const Time retry_after_max = MINUTE;
static const Time longest_ramp = 5 * SECOND;

bool breaker_admits(Breaker *breaker, Time now, bool *is_probe) {
    *is_probe = breaker->is_open && now >= breaker->probe_at;
    /* A probe that hangs, or whose client leaves, must not keep the breaker open. */
    if (*is_probe)
        breaker->probe_at = now + longest_rest;
    return !breaker->is_open || *is_probe;
}

/* A quiet service has few successes, and must not meet its next burst still held back. */
void breaker_age(Breaker *breaker, Time now) {
    if (!breaker->is_open && now - breaker->closed_at >= longest_ramp)
        breaker->ramp = 0;
}

/* Each success admits one more request, which doubles the load with each round trip. */
void breaker_succeed(Breaker *breaker, Time now, int64_t cap) {
    breaker_age(breaker, now);
    if (breaker->is_open) {
        breaker->ramp = 2;
        breaker->closed_at = now;
    } else if (breaker->ramp) {
        breaker->ramp++;
    }
    if (breaker->ramp >= cap)
        breaker->ramp = 0;
    breaker->is_open = false;
    breaker->failed_count = 0;
    breaker->succeeded_at = now;
}

static void open_for(Breaker *breaker, Time rest, const Failure *failure, Time now) {
    breaker->is_open = true;
    breaker->rest = rest;
    breaker->probe_at = now + MAX(rest, MIN(failure->retry_after, retry_after_max));
}

void breaker_fail(Breaker *breaker, const Failure *failure, size_t threshold, Time now) {
    if (breaker->is_open && failure->was_probe)
        open_for(breaker, MIN(2 * breaker->rest, longest_rest), failure, now);
    /* Any client can make an application throw. That is no outage while others are being served. */
    if (breaker->is_open || !threshold ||
        (failure->status == 500 && now - breaker->succeeded_at < SECOND))
        return;
    for (size_t i = 0; i < breaker->failed_count; i++)
        if (breaker->failed[i] == failure->url)
            return;
    breaker->failed[breaker->failed_count++] = failure->url;
    if (breaker->failed_count >= MIN(threshold, BREAKER_KEYS_MAX))
        open_for(breaker, first_rest, failure, now);
}
