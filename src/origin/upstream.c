#include "origin/upstream.h"

#include "base/log.h"

#include <stdlib.h>

static const Time avoidance = 5 * SECOND;
static const Time tally_period = 10 * SECOND;

Upstream *upstream_new(const UpstreamConfig *config) {
    Upstream *upstream = calloc(1, sizeof *upstream + config->url.count * sizeof(AddressState));
    if (upstream) {
        limit_init(&upstream->limit);
        pthread_mutex_init(&upstream->lock, NULL);
    }
    return upstream;
}

bool upstream_admits(Upstream *upstream, bool *is_probe, Time *retry_after) {
    pthread_mutex_lock(&upstream->lock);
    Breaker *breaker = &upstream->breaker;
    Time now = breaker->is_open || breaker->ramp ? clock_now() : 0;
    if (breaker->ramp) {
        breaker_age(breaker, now);
        limit_set_ceiling(&upstream->limit, breaker->ramp);
    }
    bool admits = is_probe ? breaker_admits(breaker, now, is_probe)
                           : !breaker->is_open || now >= breaker->probe_at;
    *retry_after = admits ? 0 : breaker->probe_at - now;
    pthread_mutex_unlock(&upstream->lock);
    return admits;
}

void upstream_count(Upstream *upstream, bool is_error, bool is_timeout) {
    int64_t period = clock_now() / tally_period;
    pthread_mutex_lock(&upstream->lock);
    Tally *tally = &upstream->tallies[period % 2];
    if (tally->period != period)
        *tally = (Tally){.period = period};
    tally->requests++;
    tally->errors += is_error;
    tally->timeouts += is_timeout;
    pthread_mutex_unlock(&upstream->lock);
}

void upstream_succeed(Upstream *upstream, const UpstreamConfig *config) {
    pthread_mutex_lock(&upstream->lock);
    bool was_open = upstream->breaker.is_open;
    int64_t ramp = upstream->breaker.ramp;
    breaker_succeed(&upstream->breaker, clock_now(), config->max_concurrent);
    if (upstream->breaker.ramp != ramp)
        limit_set_ceiling(&upstream->limit, upstream->breaker.ramp);
    pthread_mutex_unlock(&upstream->lock);
    if (was_open)
        log_info("upstream %s answers again; its breaker is closed", config->section.name.at);
}

void upstream_fail(Upstream *upstream, const UpstreamConfig *config, const Failure *failure) {
    pthread_mutex_lock(&upstream->lock);
    bool was_open = upstream->breaker.is_open;
    breaker_fail(&upstream->breaker, failure, (size_t)config->breaker_failures, clock_now());
    bool has_opened = !was_open && upstream->breaker.is_open;
    pthread_mutex_unlock(&upstream->lock);
    if (has_opened)
        log_warning("upstream %s is down; its breaker is open", config->section.name.at);
}

static bool is_healthy(const AddressState *address, Time now) {
    return !address->fails_checks && now >= address->avoided_until;
}

size_t upstream_take_address(Upstream *upstream, const UpstreamConfig *config, uint64_t tried) {
    size_t count = config->url.count;
    Time now = count > 1 ? clock_now() : 0;
    size_t best = 0;
    int64_t best_cost = INT64_MAX;
    pthread_mutex_lock(&upstream->lock);
    /* Equals take turns. */
    size_t first = upstream->turn++;
    for (size_t i = 0; i < count; i++) {
        size_t index = (first + i) % count;
        const AddressState *address = &upstream->addresses[index];
        int64_t cost = address->active + (is_healthy(address, now) ? 0 : INT32_MAX);
        if (cost < best_cost && !((tried >> index) & 1)) {
            best = index;
            best_cost = cost;
        }
    }
    upstream->addresses[best].active++;
    pthread_mutex_unlock(&upstream->lock);
    return best;
}

void upstream_return_address(Upstream *upstream, size_t index, bool has_failed) {
    pthread_mutex_lock(&upstream->lock);
    upstream->addresses[index].active--;
    upstream->addresses[index].avoided_until = has_failed ? clock_now() + avoidance : 0;
    pthread_mutex_unlock(&upstream->lock);
}

bool upstream_set_health(Upstream *upstream, size_t index, bool is_healthy) {
    pthread_mutex_lock(&upstream->lock);
    AddressState *address = &upstream->addresses[index];
    bool is_news = address->fails_checks == is_healthy;
    address->fails_checks = !is_healthy;
    if (is_news)
        address->avoided_until = 0;
    pthread_mutex_unlock(&upstream->lock);
    return is_news;
}

UpstreamHealth upstream_health(Upstream *upstream, const UpstreamConfig *config) {
    Time now = clock_now();
    pthread_mutex_lock(&upstream->lock);
    UpstreamHealth health = {.is_breaker_open = upstream->breaker.is_open};
    for (size_t i = 0; i < config->url.count; i++)
        health.healthy += is_healthy(&upstream->addresses[i], now);
    for (const Tally *tally = upstream->tallies; tally < upstream->tallies + 2; tally++) {
        if (tally->period < now / tally_period - 1)
            continue;
        health.recent_requests += tally->requests;
        health.recent_errors += tally->errors;
        health.recent_timeouts += tally->timeouts;
    }
    pthread_mutex_unlock(&upstream->lock);
    return health;
}
