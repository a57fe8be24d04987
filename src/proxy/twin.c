#include "proxy/twin.h"

#include "encoding/coding.h"

#include <stdlib.h>

/* Either takes about a fifth of a millisecond. */
enum { QUICK_PLAIN_SIZE = 16 * 1024, QUICK_INFLATED_SIZE = 128 * 1024, OPTIONAL_JOBS_MAX = 256 };

struct TwinJob {
    Worker *worker;
    Entry *entry;
    size_t limit;
    Task task;
    Action done;
    void *owner;
};

static Blob *make(const Entry *entry, size_t limit) {
    Text body = blob_slice(entry->body).text;
    return entry->flags & ENTRY_CONVERTS_TO_GZIP ? coding_compress(body)
                                                 : coding_decompress(body, limit);
}

static void finish_job(void *owner) {
    TwinJob *job = owner;
    if (job->done)
        job->done(job->owner);
    job->worker->proxy->twin_job_count--;
    entry_release(job->entry);
    free(job);
}

/* Jobs run one at a time, so of many for one entry only the first does any work. */
static void run_job(void *owner) {
    TwinJob *job = owner;
    if (job->entry->encoding_state < ENCODING_READY)
        store_attach_encoded(job->worker->proxy->cache->store, job->entry,
                             make(job->entry, job->limit));
    task_init(&job->task, job->worker->loop, finish_job, job);
    task_post(&job->task);
}

TwinJob *twin_await(Worker *worker, Entry *entry, Action done, void *owner) {
    TwinJob *job = malloc(sizeof *job);
    if (!job)
        return NULL;
    const CacheConfig *config = &worker->config->cache;
    *job = (TwinJob){worker, entry_hold(entry), (size_t)MIN(config->max_object, config->memory / 4),
                     .done = done, .owner = owner};
    worker->proxy->twin_job_count++;
    task_init(&job->task, worker->proxy->compressor, run_job, job);
    task_post(&job->task);
    return job;
}

void twin_cancel(TwinJob *job) {
    if (job)
        job->done = NULL;
}

Blob *twin_get(Worker *worker, Entry *entry) {
    uint8_t state = entry->encoding_state;
    bool compresses = entry->flags & ENTRY_CONVERTS_TO_GZIP;
    bool is_quick = blob_slice(entry->body).text.size <= QUICK_PLAIN_SIZE;
    if (state != ENCODING_ABSENT ||
        (!is_quick && (!compresses || worker->proxy->twin_job_count >= OPTIONAL_JOBS_MAX)) ||
        !atomic_compare_exchange_strong(&entry->encoding_state, &state, ENCODING_IN_PROGRESS))
        return entry->encoded;
    Blob *encoded =
        is_quick ? make(entry, MIN(QUICK_INFLATED_SIZE, (size_t)worker->config->cache.max_object))
                 : NULL;
    if (encoded || (is_quick && compresses))
        store_attach_encoded(worker->proxy->cache->store, entry, encoded);
    else if (compresses)
        twin_await(worker, entry, NULL, NULL);
    return entry->encoded;
}
