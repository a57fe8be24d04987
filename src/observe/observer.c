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
    *observatory = (Observatory){access_log_new(),           ranking_new(), ranking_new(),
                                 counters_new(worker_count), advisor_new(), tail_new(worker_count)};
    if (observatory->access_log && observatory->hottest && observatory->slowest &&
        observatory->counters && observatory->advisor && observatory->tail)
        return observatory;
    free(observatory);
    return NULL;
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
static void rank(Observer *observer, const CacheRequest *request, Time now) {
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
    log_line_add(lines, (LogFormat)observation->request->route->config->server.access_log_format,
                 observation, now);
    if (lines->size >= ACCESS_LOG_BATCH_SIZE)
        observer_flush(observer);
    else if (!before)
        timer_set(&observer->log_timer, gathering_time);
}

Sample *observer_sample(Observer *observer, const CacheRequest *request) {
    return advisor_is_watching(observer->observatory->advisor) ? sample_new() : NULL;
}

/* An answer from the cache is the same for everyone because we made it so, and proves nothing. */
static void hand_to_advisor(Advisor *advisor, const Observation *observation, Time now) {
    Sample *sample = observation->sample;
    Outcome outcome = observation->report.outcome;
    CacheRequest view = {.route = observation->request->route,
                         .http = observation->request->http,
                         .target = observation->request->target};
    view.http.body = TEXT("");
    sample->is_write = observation->report.reason && !method_is_safe(view.http.method) &&
                       cache_request_is_write(observation->request, observation->report.reason);
    if (!view.http.fault && !sample->is_hit &&
        (sample->is_write || outcome == OUTCOME_MISS || outcome == OUTCOME_PASS ||
         outcome == OUTCOME_REVALIDATED))
        sample->request = cache_request_copy(&view);
    sample->ended = now;
    sample->origin_time = observation->upstream_time;
    sample->is_whole = observation->ender == ENDED_WHOLE;
    sample->is_stored = outcome != OUTCOME_PASS;
    if (sample->request)
        advisor_add(advisor, sample);
    else
        sample_free(sample);
}

void observer_record(Observer *observer, Observation *observation, Time now) {
    const CacheRequest *request = observation->request;
    counters_add(observer->index, observation);
    histogram_observe(HISTOGRAM_CLIENT_TIME, now - request->http.began);
    rank(observer, request, now);
    if (request->route->config->server.access_log.size)
        gather_line(observer, observation, now);
    tail_add(observer->observatory->tail, observer->index, observation, now);
    if (observation->sample)
        hand_to_advisor(observer->observatory->advisor, observation, now);
}

void observer_record_fetch(Observer *observer, const CacheRequest *request, Time duration,
                           Time now) {
    ranking_raise(observer->observatory->slowest, request, time_in_seconds(duration), now);
}
