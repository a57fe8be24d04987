#include "observe/observer.h"

#include "base/random.h"
#include "observe/counters.h"
#include "observe/log_line.h"

#include <stdlib.h>

static const Time gathering_time = 100 * MILLISECOND;

struct Observer {
    Observatory *observatory;
    size_t index;
    Buffer log_lines;
    Timer log_timer;
    Time sampled_at;
    uint64_t sample_odds; /* against a request being sampled: one less than a power of two */
};

Observatory *observatory_new(size_t worker_count) {
    Observatory *observatory = malloc(sizeof *observatory);
    if (!observatory)
        return NULL;
    *observatory =
        (Observatory){access_log_new(), ranking_new(), ranking_new(), counters_new(worker_count)};
    return observatory->access_log && observatory->hottest && observatory->slowest &&
                   observatory->counters
               ? observatory
               : NULL;
}

bool observatory_attach(Observatory *observatory, Config *config) {
    return counters_attach(observatory->counters, config);
}

void observer_flush(Observer *observer) {
    access_log_add(observer->observatory->access_log, buffer_text(&observer->log_lines));
    buffer_clear(&observer->log_lines);
}

static void on_log_timer(void *observer) {
    observer_flush(observer);
}

Observer *observer_new(Observatory *observatory, Loop *loop, size_t index) {
    Observer *observer = malloc(sizeof *observer);
    if (observer) {
        *observer = (Observer){.observatory = observatory, .index = index};
        timer_init(&observer->log_timer, loop, on_log_timer, observer);
    }
    return observer;
}

/* About one request a millisecond is drawn and weighed by its odds, so the cost does not grow with
 * load. Taking the first of each millisecond would favour whatever leads a burst. */
static void sample(Observer *observer, const CacheRequest *request, Time now) {
    Time since = now - observer->sampled_at;
    uint64_t odds = since > 10 * MILLISECOND ? 0 : observer->sample_odds;
    if ((random_number() & odds) || request->http.fault)
        return;
    ranking_add(observer->observatory->hottest, request, (double)odds + 1, now);
    observer->sampled_at = now;
    observer->sample_odds = since < MILLISECOND ? 2 * odds + 1 : odds / 2;
}

static void gather_line(Observer *observer, Observation *observation, Time now) {
    Buffer *lines = &observer->log_lines;
    size_t before = lines->size;
    log_line_add(lines, observation, now);
    if (lines->failed) {
        lines->size = before;
        lines->failed = false;
    }
    if (lines->size >= ACCESS_LOG_BATCH_SIZE)
        observer_flush(observer);
    else if (!before)
        timer_set(&observer->log_timer, gathering_time);
}

Sample *observer_sample(Observer *observer, const CacheRequest *request) {
    return atomic_load_explicit(&observer->observatory->is_sampling, memory_order_relaxed)
               ? sample_new()
               : NULL;
}

void observer_record(Observer *observer, Observation *observation, Time now) {
    const CacheRequest *request = observation->request;
    counters_add(observer->index, observation);
    histogram_observe(HISTOGRAM_CLIENT_TIME, now - request->http.began);
    sample(observer, request, now);
    if (request->route->config->server.access_log.size)
        gather_line(observer, observation, now);
    sample_free(observation->sample);
}

void observer_record_fetch(Observer *observer, const CacheRequest *request, Time duration,
                           Time now) {
    ranking_raise(observer->observatory->slowest, request, time_in_seconds(duration), now);
}
