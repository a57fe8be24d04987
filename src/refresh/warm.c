#include "refresh/warm.h"

#include "base/log.h"
#include "base/metrics.h"
#include "request/transaction.h"

#include <stdlib.h>

enum { QUEUE_SIZE_MAX = 64 << 20, RUNNING_MAX = 256 };

static const Time report_interval = 5 * SECOND;

struct Warmer {
    Worker *worker;
    Buffer queue;
    size_t taken;
    Timer timer;
    Time next_at, reported_at;
    size_t running;
    Reason last_failure;
    WarmProgress progress;
};

static bool next_url(Text *lines, Text *url, int64_t *number) {
    while (lines->size) {
        *url = text_unquote(text_trim(text_without_bom(text_next_line(lines))));
        ++*number;
        if (url->size && url->at[0] != '#')
            return true;
    }
    return false;
}

static void count_done(Warmer *warmer, Reason failure) {
    WarmProgress *progress = &warmer->progress;
    Time now = clock_now();
    progress->done++;
    progress->failed += failure != REASON_NONE;
    if (failure)
        warmer->last_failure = failure;
    metric_set(METRIC_WARM_PENDING, progress->total - progress->done);
    if (progress->done < progress->total && now - warmer->reported_at < report_interval)
        return;
    warmer->reported_at = now;
    log_info("warm-up: %lld of %lld URLs done, %lld of them not stored%s%s",
             (long long)progress->done, (long long)progress->total, (long long)progress->failed,
             progress->failed ? "; last reason: " : "",
             progress->failed ? reason_info[warmer->last_failure].name : "");
}

static void on_done(void *owner, Reason failure) {
    Warmer *warmer = owner;
    count_done(warmer, failure);
    if (warmer->running-- == RUNNING_MAX)
        timer_set(&warmer->timer, 0);
}

static void start_due(void *owner) {
    Warmer *warmer = owner;
    Worker *worker = warmer->worker;
    Time now = clock_now();
    Text rest = text_after(buffer_text(&warmer->queue), warmer->taken);
    Text url;
    int64_t line = 0;
    /* Time lost to a slow origin is not made up in a burst. */
    warmer->next_at = MAX(warmer->next_at, now - 10 * MILLISECOND);
    while (warmer->next_at <= now && warmer->running < RUNNING_MAX &&
           next_url(&rest, &url, &line)) {
        CacheRequest *request = cache_request_to_warm(worker->config, url, TEXT(""));
        if (request && transaction_refresh(worker, request, (Refresh){0, on_done, warmer}))
            warmer->running++;
        else
            count_done(warmer, REASON_NO_ROUTE);
        cache_request_release(request);
        warmer->next_at += SECOND / worker->config->cache.warm_rate;
    }
    warmer->taken = warmer->queue.size - rest.size;
    if (!rest.size) {
        buffer_free(&warmer->queue);
        warmer->taken = 0;
    } else if (warmer->running < RUNNING_MAX && !worker->server.is_draining) {
        timer_set(&warmer->timer, MAX(warmer->next_at - now, MILLISECOND));
    }
}

Warmer *warmer_new(Worker *worker) {
    Warmer *warmer = calloc(1, sizeof *warmer);
    if (warmer) {
        warmer->worker = worker;
        timer_init(&warmer->timer, worker->loop, start_due, warmer);
    }
    return warmer;
}

typedef struct {
    Warmer *warmer;
    Text lines;
    bool is_full;
    WarmProgress progress;
} Visit;

static void add_lines(void *context) {
    Visit *visit = context;
    Warmer *warmer = visit->warmer;
    size_t size = visit->lines.size + 1;
    if ((visit->is_full =
             warmer->queue.size + size > QUEUE_SIZE_MAX || !buffer_reserve(&warmer->queue, size)))
        return;
    if (warmer->progress.done == warmer->progress.total)
        warmer->progress = (WarmProgress){0};
    buffer_add(&warmer->queue, visit->lines);
    buffer_add_char(&warmer->queue, '\n');
    int64_t line = 0;
    for (Text url; next_url(&visit->lines, &url, &line);)
        warmer->progress.total++;
    metric_set(METRIC_WARM_PENDING, warmer->progress.total - warmer->progress.done);
    warmer->reported_at = clock_now();
    timer_set(&warmer->timer, 0);
}

int64_t warmer_check(const Config *config, Text lines) {
    int64_t line = 0;
    for (Text url; next_url(&lines, &url, &line);) {
        CacheRequest *request = cache_request_to_warm(config, url, TEXT(""));
        if (!request)
            return line;
        cache_request_release(request);
    }
    return 0;
}

int64_t warmer_add(Warmer *warmer, const Config *config, Text lines) {
    Visit visit = {.warmer = warmer, .lines = lines};
    int64_t bad_line = warmer_check(config, lines);
    if (!bad_line)
        loop_call(warmer->worker->loop, add_lines, &visit);
    return visit.is_full ? -1 : bad_line;
}

static void read_progress(void *context) {
    Visit *visit = context;
    visit->progress = visit->warmer->progress;
}

WarmProgress warmer_progress(Warmer *warmer) {
    Visit visit = {.warmer = warmer};
    loop_call(warmer->worker->loop, read_progress, &visit);
    return visit.progress;
}
