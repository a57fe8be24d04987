/* Every metric, declared once. /metrics and its reference page are printed from this table.
 *
 * Each thread counts in its own cache lines and a reader adds them up, so any thread may count or
 * read. A gauge is either moved with metric_add by anyone, or set with metric_set by one thread.
 * Metrics with labels are counted by whatever the label names, not here. */
#pragma once

#include "base/clock.h"
#include "base/thread.h"

#include <stdatomic.h>

/* X(constant, name after "corral_", type, labels, help) */
#define METRICS(X) \
    X(REQUESTS, "requests_total", "counter", "route, outcome", \
      "Client requests, by route and cache outcome.") \
    X(NOT_STORED, "not_stored_total", "counter", "reason, route", \
      "Client requests whose response was not stored, by reason and route.") \
    X(SAVED, "origin_seconds_saved_total", "counter", "route", \
      "Origin time that answers from the cache have saved.") \
    X(COALESCED_LOCALLY, "coalesced_local_total", "counter", "", \
      "Requests answered by a fetch that another request on this instance started.") \
    X(COALESCED_BY_FLEET, "coalesced_fleet_total", "counter", "", \
      "Requests answered by another instance's fetch, through Redis.") \
    X(WAITING, "waiting_clients", "gauge", "", \
      "Clients that are waiting for the origin's answer now. Alert and scale on this.") \
    X(CONNECTIONS, "client_connections", "gauge", "", "Open client connections.") \
    X(CONNECTIONS_REFUSED, "client_connections_refused_total", "counter", "", \
      "Connections turned away at max_connections, or for lack of descriptors or memory.") \
    X(UPSTREAM_REQUESTS, "upstream_requests_total", "counter", "upstream, result", \
      "Requests sent to an origin, by the class of their status, or error.") \
    X(UPSTREAM_ACTIVE, "upstream_active_requests", "gauge", "upstream", \
      "Requests that hold one of the upstream's slots.") \
    X(UPSTREAM_QUEUED, "upstream_queued_requests", "gauge", "upstream", \
      "Requests that wait for a slot.") \
    X(UPSTREAM_SHARE, "upstream_slots", "gauge", "upstream", \
      "This instance's share of max_concurrent.") \
    X(UPSTREAM_HEALTHY, "upstream_healthy_addresses", "gauge", "upstream", \
      "Addresses that are in rotation.") \
    X(BREAKER_OPEN, "upstream_breaker_open", "gauge", "upstream", \
      "1 while the circuit breaker is open.") \
    X(RATE_LIMIT, "rate_limit", "gauge", "limit, window", \
      "Requests that max_rate allows in this window.") \
    X(RATE_REMAINING, "rate_remaining", "gauge", "limit, window", \
      "Requests that max_rate still allows in this window, for the whole fleet.") \
    X(RATE_REFUSED, "rate_refused_total", "counter", "", \
      "Requests not sent because their turn under a rate limit was too far off.") \
    X(REFRESHES_EARLY, "early_refreshes_total", "counter", "", \
      "Refreshes that a hit started before expiry.") \
    X(REFRESHES_TIMED, "timed_refreshes_total", "counter", "", \
      "Refreshes that the timer of a popular or keep_warm key started.") \
    X(REFRESHES_STALE, "stale_refreshes_total", "counter", "", \
      "Refreshes started behind a stale or doubted answer.") \
    X(REFRESH_FAILURES, "refresh_failures_total", "counter", "", \
      "Background fetches that brought nothing to store.") \
    X(KEEP_WARM_FAILING, "keep_warm_failing", "gauge", "", \
      "keep_warm URLs whose last refresh failed.") \
    X(WARM_PENDING, "warm_pending_urls", "gauge", "", "URLs that the warm-up has yet to finish.") \
    X(STORE_ENTRIES, "cache_entries", "gauge", "", "Entries in memory.") \
    X(STORE_BYTES, "cache_stored_bytes", "gauge", "", "Memory that stored entries take.") \
    X(MEMORY_BYTES, "cache_used_bytes", "gauge", "", \
      "Memory that counts against the limit: entries, and bodies on their way.") \
    X(MEMORY_LIMIT, "cache_limit_bytes", "gauge", "", "The memory setting.") \
    X(EVICTIONS, "cache_evictions_total", "counter", "", "Entries dropped to make room.") \
    X(PURGES, "purges_total", "counter", "", \
      "URLs, tags and prefixes purged here, wherever the purge began.") \
    X(PURGES_PENDING, "purges_pending", "gauge", "", "Purges that Redis has yet to take.") \
    X(PURGE_GAPS, "purge_gaps_total", "counter", "", \
      "Times that this instance could not prove it had seen every purge.") \
    X(REDIS_UP, "redis_up", "gauge", "", \
      "1 while sharing through Redis works. Absent without Redis.") \
    X(REDIS_COMMANDS, "redis_commands_total", "counter", "", \
      "Commands sent to Redis. One may carry several leases.") \
    X(REDIS_ERRORS, "redis_errors_total", "counter", "", "Commands that failed or timed out.") \
    X(INSTANCES, "fleet_instances", "gauge", "", "Instances that share this Redis and prefix.") \
    X(LEASES_TAKEN, "leases_taken_total", "counter", "", "Leases that this instance took.") \
    X(LEASES_AWAITED, "leases_awaited_total", "counter", "", \
      "Times that it waited on another holder's lease.") \
    X(LEASES_LOST, "leases_lost_total", "counter", "", "Leases that another holder took over.") \
    X(AUTH_PASSED, "auth_passed_total", "counter", "", "Requests that passed their route's auth.") \
    X(AUTH_FAILED, "auth_failed_total", "counter", "", \
      "Requests that failed it, and went to the origin uncached. corral_not_stored_total says " \
      "why.") \
    X(AUTH_VERIFICATIONS, "auth_verifications_total", "counter", "", \
      "Tokens that were examined because no verdict on them was remembered.") \
    X(AUTH_CHECKS, "auth_checks_total", "counter", "", "Requests sent to a check_url.") \
    X(AUTH_CHECK_FAILURES, "auth_check_failures_total", "counter", "", \
      "Those that got no answer, or a 5xx, 408 or 429.") \
    X(AUTH_KEY_FETCHES, "auth_key_fetches_total", "counter", "", "Requests sent to a jwks_url.") \
    X(AUTH_KEY_FAILURES, "auth_key_fetch_failures_total", "counter", "", \
      "Those that brought no key set.") \
    X(SNAPSHOTS, "snapshot_saves_total", "counter", "", "Snapshots saved.") \
    X(SNAPSHOT_FAILURES, "snapshot_failures_total", "counter", "", \
      "Snapshots that could not be saved or loaded.") \
    X(BUILD, "build_info", "gauge", "version", "Always 1; its label is the version.") \
    X(RELOADS, "reloads_total", "counter", "", "Reloads that took effect.") \
    X(RELOAD_FAILED, "reload_failed", "gauge", "", "1 if the last reload was refused.") \
    X(LOG_DROPPED, "access_log_dropped_bytes_total", "counter", "", \
      "Access log bytes dropped because the file could not take them.")

#define HISTOGRAMS(X) \
    X(CLIENT_TIME, "request_duration_seconds", "histogram", "", \
      "From a request's head to the end of its response.") \
    X(UPSTREAM_TIME, "upstream_duration_seconds", "histogram", "", \
      "From sending a request to the origin's response head.")

#define METRIC_CONSTANT(constant, ...) METRIC_##constant,
#define HISTOGRAM_CONSTANT(constant, ...) HISTOGRAM_##constant,
typedef enum { METRICS(METRIC_CONSTANT) METRIC_COUNT } Metric;
typedef enum { HISTOGRAMS(HISTOGRAM_CONSTANT) HISTOGRAM_COUNT } Histogram;

typedef struct {
    const char *name, *type, *labels, *help;
} MetricInfo;

enum { HISTOGRAM_BOUNDS = 14 };
extern const MetricInfo metric_info[METRIC_COUNT];
extern const MetricInfo histogram_info[HISTOGRAM_COUNT];
extern const Time histogram_bounds[HISTOGRAM_BOUNDS];

/* Written by one thread, read by any. */
typedef _Atomic int64_t Counter;

static inline void counter_add(Counter *counter, int64_t amount) {
    int64_t value = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, value + amount, memory_order_relaxed);
}

void metric_add(Metric metric, int64_t amount);
void metric_set(Metric metric, int64_t value);
int64_t metric_read(Metric metric);

typedef struct {
    int64_t buckets[HISTOGRAM_BOUNDS + 1]; /* not cumulative; the last has no bound */
    Time sum;
} HistogramTotals;

void histogram_observe(Histogram histogram, Time duration);
HistogramTotals histogram_read(Histogram histogram);
