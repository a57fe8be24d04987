#include "observe/tail.h"

#include "base/thread.h"
#include "http/target.h"
#include "observe/log_line.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>

enum { GATHERED_SIZE_MAX = 32 * 1024 };

typedef struct {
    bool is_open;
    TailFilter filter;
    Buffer lines;
    size_t skipped;
} Tap;

/* The main thread holds the lock only to swap a tap. */
typedef struct {
    alignas(CACHE_LINE) pthread_mutex_t lock;
    Tap taps[TAIL_READERS_MAX];
} Lane;

struct Tail {
    atomic_uint readers; /* a bit for each */
    size_t worker_count;
    Lane lanes[];
};

Tail *tail_new(size_t worker_count) {
    size_t size = sizeof(Tail) + worker_count * sizeof(Lane);
    Tail *tail = aligned_alloc(alignof(Tail), size);
    if (!tail)
        return NULL;
    memset(tail, 0, size);
    tail->worker_count = worker_count;
    for (size_t i = 0; i < worker_count; i++)
        pthread_mutex_init(&tail->lanes[i].lock, NULL);
    return tail;
}

static void set_taps(Tail *tail, int reader, Tap tap) {
    for (Lane *lane = tail->lanes; lane < tail->lanes + tail->worker_count; lane++) {
        pthread_mutex_lock(&lane->lock);
        Buffer old = lane->taps[reader].lines;
        lane->taps[reader] = tap;
        pthread_mutex_unlock(&lane->lock);
        buffer_free(&old);
    }
}

int tail_open(Tail *tail, const TailFilter *filter) {
    int reader = __builtin_ctz(~tail->readers);
    if (reader >= TAIL_READERS_MAX)
        return -1;
    set_taps(tail, reader, (Tap){true, *filter});
    tail->readers |= 1U << reader;
    return reader;
}

void tail_close(Tail *tail, int reader) {
    tail->readers &= ~(1U << reader);
    set_taps(tail, reader, (Tap){0});
}

static int compare_lines(const void *a, const void *b) {
    return text_compare(*(const Text *)a, *(const Text *)b);
}

/* Each line starts with its time. */
static void add_sorted(Buffer *out, Text lines) {
    Buffer list = {0};
    while (lines.size) {
        Text line = text_cut(&lines, '\n');
        buffer_add(&list, (Text){(const char *)&line, sizeof line});
    }
    Text *items = (Text *)(void *)list.at;
    size_t count = list.size / sizeof(Text);
    if (count)
        qsort(items, count, sizeof(Text), compare_lines);
    for (size_t i = 0; i < count; i++)
        buffer_format(out, "%.*s\n", TEXT_ARGS(items[i]));
    buffer_free(&list);
}

size_t tail_read(Tail *tail, int reader, Buffer *out) {
    Buffer all = {0};
    size_t skipped = 0;
    for (Lane *lane = tail->lanes; lane < tail->lanes + tail->worker_count; lane++) {
        Tap *tap = &lane->taps[reader];
        pthread_mutex_lock(&lane->lock);
        Buffer lines = tap->lines;
        skipped += tap->skipped;
        tap->lines = (Buffer){0};
        tap->skipped = 0;
        pthread_mutex_unlock(&lane->lock);
        buffer_add(&all, buffer_text(&lines));
        buffer_free(&lines);
    }
    add_sorted(out, buffer_text(&all));
    buffer_free(&all);
    return skipped;
}

static bool is_wanted(const TailFilter *filter, const Observation *observation) {
    return !filter->skips_outcome[observation->report.outcome] &&
           !filter->skips_reason[observation->report.reason] &&
           text_starts(target_path(observation->request->http.target), text_of(filter->path));
}

void tail_add(Tail *tail, size_t worker, Observation *observation, Time now) {
    if (!atomic_load_explicit(&tail->readers, memory_order_relaxed))
        return;
    Lane *lane = &tail->lanes[worker];
    pthread_mutex_lock(&lane->lock);
    for (Tap *tap = lane->taps; tap < lane->taps + TAIL_READERS_MAX; tap++)
        if (tap->is_open && is_wanted(&tap->filter, observation))
            tap->skipped += tap->lines.size >= GATHERED_SIZE_MAX ||
                            !log_line_add(&tap->lines, LOG_JSON, observation, now);
    pthread_mutex_unlock(&lane->lock);
}
