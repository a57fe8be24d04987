#include "origin/upstream.h"

#include "base/log.h"
#include "cache/key.h"

#include <stdlib.h>

enum { BACKGROUND_MAX = 1024 };

static const Time avoidance = 5 * SECOND;
static const Time tally_period = 10 * SECOND;

Upstream *upstream_new(const UpstreamConfig *config) {
    Upstream *upstream = calloc(1, sizeof *upstream + config->url.count * sizeof(AddressState));
    if (upstream) {
        limit_init(&upstream->limit);
        limit_init(&upstream->background);
        limit_set_cap(&upstream->background, BACKGROUND_MAX);
        pthread_mutex_init(&upstream->lock, NULL);
    }
    return upstream;
}

/* The breakers */

/* Passes on what the breakers now say, and unlocks. */
static void settle(Upstream *upstream, const UpstreamConfig *config, BreakerState before,
                   Time now) {
    Breaker *breaker = &upstream->breaker;
    if (before != BREAKER_CLOSED || breaker->state != BREAKER_CLOSED)
        limit_set_ceiling(&upstream->limit, breaker_ramp(breaker, now));
    BreakerState after = breaker->state;
    upstream->troubled_until =
        after != BREAKER_CLOSED || breaker->failures ? NEVER : upstream->paths.forgotten_at;
    pthread_mutex_unlock(&upstream->lock);
    if (before != BREAKER_OPEN && after == BREAKER_OPEN)
        log_warning("upstream %s is down; its breaker is open", config->section.name.at);
    else if (before == BREAKER_OPEN && after != BREAKER_OPEN)
        log_info("upstream %s answers again; its breaker is closed", config->section.name.at);
}

static BreakerState lock_breakers(Upstream *upstream) {
    pthread_mutex_lock(&upstream->lock);
    return upstream->breaker.state;
}

static Path path_of(const Caller *caller) {
    Path path = {path_kind((uintptr_t)caller->route->gate, caller->target), caller->url};
    for (Text rest = caller->block, name, value; block_next(&rest, &name, &value);) {
        FieldId id = field_id(name);
        if (id == FIELD_HOST)
            path.kind = path_mix(path.kind, value);
        else if (id == FIELD_X_FORWARDED_FOR || id == FIELD_COOKIE ||
                 config_names_credential(caller->route->config, name))
            path.client = path_mix(path.client, value);
    }
    return path;
}

static _Atomic uint64_t *place_of(Upstream *upstream, uint64_t url) {
    return &upstream->healthy_urls[url % HEALTHY_URLS_MAX];
}

Time upstream_wait(Upstream *upstream, const Caller *caller, bool takes_turn, Time now) {
    if (now >= upstream->troubled_until)
        return 0;
    const UpstreamConfig *config = caller->route->upstream;
    bool is_suspect = caller->is_read && *place_of(upstream, caller->url) != caller->url;
    Path path = is_suspect ? path_of(caller) : (Path){0};
    Breaker *breaker = &upstream->breaker;
    BreakerState before = lock_breakers(upstream);
    Time wait = breaker_wait(breaker, now);
    if (!wait && is_suspect)
        wait = path_breaker_wait(&upstream->paths, path, (size_t)config->breaker_failures,
                                 takes_turn, now);
    if (!wait && takes_turn)
        breaker_admit(breaker, now);
    settle(upstream, config, before, now);
    return wait;
}

void upstream_note_connection(Upstream *upstream, const UpstreamConfig *config) {
    if (upstream->troubled_until != NEVER)
        return;
    Time now = clock_now();
    BreakerState before = lock_breakers(upstream);
    breaker_succeed(&upstream->breaker, false, now);
    settle(upstream, config, before, now);
}

/* Threads that meet at the turn of a period may lose a count, which a status page can bear. */
static void count(Upstream *upstream, bool is_error, bool is_timeout, Time now) {
    int64_t period = now / tally_period;
    Tally *tally = &upstream->tallies[period % 2];
    if (tally->period != period && atomic_exchange(&tally->period, period) != period)
        tally->requests = tally->errors = tally->timeouts = 0;
    tally->requests++;
    if (is_error)
        tally->errors++;
    if (is_timeout)
        tally->timeouts++;
}

static void remember_url(Upstream *upstream, uint64_t url, OriginResult result) {
    _Atomic uint64_t *place = place_of(upstream, url);
    bool is_healthy = result == ORIGIN_SUCCESS;
    if (result != ORIGIN_UNREACHABLE && (*place == url) != is_healthy)
        atomic_store_explicit(place, is_healthy ? url : 0, memory_order_relaxed);
}

void upstream_note_result(Upstream *upstream, const Caller *caller, OriginResult result, int status,
                          Time retry_after, Time now) {
    static _Atomic Time gate;
    const UpstreamConfig *config = caller->route->upstream;
    count(upstream, !status || status >= 500, result == ORIGIN_TIMEOUT, now);
    if (caller->is_read)
        remember_url(upstream, caller->url, result);
    if (result == ORIGIN_SUCCESS && now >= upstream->troubled_until)
        return;
    Path path = path_of(caller);
    bool begins_rest = false;
    BreakerState before = lock_breakers(upstream);
    if (status)
        breaker_succeed(&upstream->breaker, true, now);
    if (result == ORIGIN_UNREACHABLE)
        breaker_fail(&upstream->breaker, config->breaker_failures, now);
    else if (caller->is_read && result == ORIGIN_SUCCESS)
        path_breaker_succeed(&upstream->paths, path);
    else if (caller->is_read && config->breaker_failures)
        begins_rest = path_breaker_fail(&upstream->paths, path, retry_after,
                                        (size_t)config->breaker_failures, now);
    settle(upstream, config, before, now);
    if (begins_rest && log_is_due(&gate))
        log_warning(
            "upstream %s keeps failing URLs of one kind in [route %.*s]; they are tried less often",
            config->section.name.at, TEXT_ARGS(caller->route->section.name));
}

/* Addresses */

static bool is_healthy(const AddressState *address, Time now) {
    return !address->fails_checks && now >= address->avoided_until;
}

size_t upstream_take_address(Upstream *upstream, const UpstreamConfig *config, uint64_t tried,
                             Time now) {
    size_t count = config->url.count;
    if (count == 1)
        return 0;
    size_t best = 0;
    int64_t best_cost = INT64_MAX;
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
    return best;
}

void upstream_return_address(Upstream *upstream, const UpstreamConfig *config, size_t index,
                             bool has_failed) {
    AddressState *address = &upstream->addresses[index];
    if (config->url.count > 1)
        address->active--;
    if (has_failed || address->avoided_until)
        address->avoided_until = has_failed ? clock_now() + avoidance : 0;
}

bool upstream_set_health(Upstream *upstream, size_t index, bool is_healthy) {
    AddressState *address = &upstream->addresses[index];
    bool is_news = atomic_exchange(&address->fails_checks, !is_healthy) == is_healthy;
    if (is_news)
        address->avoided_until = 0;
    return is_news;
}

UpstreamHealth upstream_health(Upstream *upstream, const UpstreamConfig *config) {
    Time now = clock_now();
    BreakerState state = lock_breakers(upstream);
    settle(upstream, config, state, now);
    UpstreamHealth health = {.is_breaker_open = state == BREAKER_OPEN};
    for (size_t i = 0; i < config->url.count; i++)
        health.healthy += is_healthy(&upstream->addresses[i], now);
    for (const Tally *tally = upstream->tallies; tally < upstream->tallies + 2; tally++) {
        if (tally->period < now / tally_period - 1)
            continue;
        health.recent_requests += tally->requests;
        health.recent_errors += tally->errors;
        health.recent_timeouts += tally->timeouts;
    }
    return health;
}
