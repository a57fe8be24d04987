/* What this instance has learnt about an origin: which of its URLs work, how busy they are, and
 * what is failing. It outlives reloads, so its settings are arguments. Any thread may use it, and
 * while nothing fails, none takes a lock. */
#pragma once

#include "base/limit.h"
#include "config/config.h"
#include "origin/breaker.h"
#include "origin/path_breaker.h"

/* Requests are counted by the first digit of their status, and at index 0 if they had none. */
enum { RESULT_CLASSES = 6, HEALTHY_URLS_MAX = 4096 };

typedef struct {
    _Atomic int64_t active;
    _Atomic Time avoided_until; /* after a failed connection */
    atomic_bool fails_checks;
} AddressState;

typedef struct {
    _Atomic int64_t period, requests, errors, timeouts;
} Tally;

typedef struct {
    Limit limit;
    Limit background; /* of work that no client waits for, where the conf sets no cap */
    _Atomic int64_t results[RESULT_CLASSES];
    Tally tallies[2];
    atomic_size_t turn;
    /* Until then, the breakers have something to say. */
    _Atomic Time troubled_until;
    pthread_mutex_t lock;
    Breaker breaker;
    PathBreaker paths;
    _Atomic uint64_t healthy_urls[HEALTHY_URLS_MAX]; /* a newer one takes an older one's place */
    AddressState addresses[];
} Upstream;

/* A request, as the breakers see it. */
typedef struct {
    const Route *route;
    Text target, block;
    uint64_t url;
    bool is_read; /* its URL says what it asks, which a write's does not */
} Caller;

Upstream *upstream_new(const UpstreamConfig *config);

/* How long until the breakers admit it, or 0 if they do now. With `takes_turn`, it may take the
 * next probe. */
Time upstream_wait(Upstream *upstream, const Caller *caller, bool takes_turn, Time now);

typedef enum {
    ORIGIN_SUCCESS,
    ORIGIN_ERROR,   /* an answer that says the origin could not serve it */
    ORIGIN_TIMEOUT, /* these three are without an answer */
    ORIGIN_BROKEN,
    ORIGIN_UNREACHABLE,
} OriginResult;

void upstream_note_connection(Upstream *upstream, const UpstreamConfig *config);
/* For a fetch's last try. `status` is 0 without an answer. */
void upstream_note_result(Upstream *upstream, const Caller *caller, OriginResult result, int status,
                          Time retry_after, Time now);

/* The least busy address among the healthy ones whose bit is not in `tried`; failing that, any. */
size_t upstream_take_address(Upstream *upstream, const UpstreamConfig *config, uint64_t tried,
                             Time now);
void upstream_return_address(Upstream *upstream, const UpstreamConfig *config, size_t index,
                             bool has_failed);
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
