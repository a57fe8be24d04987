/* What this instance has learnt about an origin: which addresses work, how busy they are, and
 * whether it is down. It outlives reloads, so its settings are arguments. Any thread may use it. */
#pragma once

#include "base/limit.h"
#include "config/config.h"
#include "origin/breaker.h"

/* Requests are counted by the first digit of their status, and at index 0 if they had none. */
enum { RESULT_CLASSES = 6 };

typedef struct {
    int64_t active;
    Time avoided_until; /* after a failed connection */
    bool fails_checks;
} AddressState;

typedef struct {
    int64_t period, requests, errors, timeouts;
} Tally;

typedef struct {
    Limit limit;
    _Atomic int64_t results[RESULT_CLASSES];
    pthread_mutex_t lock;
    Breaker breaker;
    Tally tallies[2];
    size_t turn;
    AddressState addresses[];
} Upstream;

Upstream *upstream_new(const UpstreamConfig *config);

/* False while the breaker is open. With `is_probe`, it may take the breaker's next probe. */
bool upstream_admits(Upstream *upstream, bool *is_probe, Time *retry_after);
void upstream_count(Upstream *upstream, bool is_error, bool is_timeout);
void upstream_succeed(Upstream *upstream, const UpstreamConfig *config);
void upstream_fail(Upstream *upstream, const UpstreamConfig *config, const Failure *failure);

/* The least busy address among the healthy ones whose bit is not in `tried`; failing that, any. */
size_t upstream_take_address(Upstream *upstream, const UpstreamConfig *config, uint64_t tried);
void upstream_return_address(Upstream *upstream, size_t index, bool has_failed);
/* True if that is news. */
bool upstream_set_health(Upstream *upstream, size_t index, bool is_healthy);

typedef struct {
    size_t healthy;
    bool is_breaker_open;
    /* Requests that ended in the last 10 to 20 seconds. An error is a 5xx or no answer at all, so
     * time-outs are among the errors. */
    int64_t recent_requests, recent_errors, recent_timeouts;
} UpstreamHealth;

UpstreamHealth upstream_health(Upstream *upstream, const UpstreamConfig *config);
