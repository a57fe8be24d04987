/* A circuit breaker. It starts zeroed, takes no lock, and is told the time. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>
#include <stddef.h>

enum { BREAKER_KEYS_MAX = 100 };

typedef struct {
    bool is_open;
    Time probe_at, rest, succeeded_at, closed_at;
    int64_t ramp; /* how many requests may be open while it recovers; 0 once it has */
    /* The URLs that have failed since the last success. One URL, however broken, counts once. */
    uint64_t failed[BREAKER_KEYS_MAX];
    size_t failed_count;
} Breaker;

typedef struct {
    uint64_t url;
    int status; /* 0 if there was no answer */
    Time retry_after;
    bool was_probe;
} Failure;

/* While it is open, lets one request through now and then as a probe. */
bool breaker_admits(Breaker *breaker, Time now, bool *is_probe);
/* Ends a ramp that has lasted long enough. */
void breaker_age(Breaker *breaker, Time now);
void breaker_succeed(Breaker *breaker, Time now, int64_t cap);
void breaker_fail(Breaker *breaker, const Failure *failure, size_t threshold, Time now);
