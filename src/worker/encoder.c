#include "worker/encoder.h"

#include "base/job.h"
#include "encoding/coding.h"

#include <stdlib.h>

/* Either quick size takes about a fifth of a millisecond, and the backlog a third of a second. */
enum { QUICK_PLAIN_SIZE = 16 * 1024, QUICK_INFLATED_SIZE = 128 * 1024, BACKLOG_SIZE_MAX = 8 << 20 };

struct Encoding {
    Job job;
    Worker *worker;
    Entry *entry;
    size_t limit;
    Task *done;
    Encoding **handle;
};

static int64_t size_of(const Entry *entry) {
    return (int64_t)blob_slice(entry->body).text.size;
}

static Blob *convert(const Entry *entry, size_t limit) {
    Text body = blob_slice(entry->body).text;
    return entry->flags & ENTRY_CONVERTS_TO_GZIP ? coding_compress(body)
                                                 : coding_decompress(body, limit);
}

/* A slow reader pins a decoded body, which may be a thousand times the size that was admitted. */
static bool has_room(Store *store, const Entry *entry, size_t limit) {
    if (entry->flags & ENTRY_CONVERTS_TO_GZIP)
        return true;
    size_t size = coding_guess_plain_size(blob_slice(entry->body).text);
    return size > limit || size <= QUICK_INFLATED_SIZE || store_make_room(store, size);
}

/* Jobs run one at a time, so of many for one entry only the first does any work. */
static void work(void *owner) {
    Encoding *encoding = owner;
    Store *store = encoding->worker->cache->store;
    Entry *entry = encoding->entry;
    if (entry->encoding_state < ENCODING_READY && has_room(store, entry, encoding->limit))
        store_attach_encoded(store, entry, convert(entry, encoding->limit));
}

static void finish(void *owner) {
    Encoding *encoding = owner;
    if (encoding->done) {
        *encoding->handle = NULL;
        task_post(encoding->done);
    }
    encoding->worker->load->bytes_to_compress -= size_of(encoding->entry);
    entry_release(encoding->entry);
    free(encoding);
}

bool encoder_await(Worker *worker, Entry *entry, Task *done, Encoding **handle) {
    const CacheConfig *config = &worker->config->cache;
    Encoding *encoding = malloc(sizeof *encoding);
    if (!encoding)
        return false;
    *encoding = (Encoding){.worker = worker,
                           .entry = entry_hold(entry),
                           .limit = (size_t)MIN(config->max_object, config->memory / 4),
                           .done = done,
                           .handle = handle};
    if (handle)
        *handle = encoding;
    worker->load->bytes_to_compress += size_of(entry);
    job_start(&encoding->job, worker->helper, work, worker->loop, finish, encoding);
    return true;
}

void encoder_cancel(Encoding *encoding) {
    if (encoding)
        encoding->done = NULL;
}

/* A queued job pins its entry, so a backlog would take the cache's memory for a saving that no
 * client needs. */
static bool is_keeping_up(const Worker *worker) {
    return worker->load->bytes_to_compress <
           MIN(BACKLOG_SIZE_MAX, worker->config->cache.memory / 32);
}

Blob *encoder_get(Worker *worker, Entry *entry) {
    uint8_t state = entry->encoding_state;
    bool compresses = entry->flags & ENTRY_CONVERTS_TO_GZIP;
    bool is_quick = size_of(entry) <= QUICK_PLAIN_SIZE;
    if (state != ENCODING_ABSENT || (!is_quick && (!compresses || !is_keeping_up(worker))) ||
        !atomic_compare_exchange_strong(&entry->encoding_state, &state, ENCODING_IN_PROGRESS))
        return entry->encoded;
    size_t limit = MIN(QUICK_INFLATED_SIZE, (size_t)worker->config->cache.max_object);
    Blob *encoded = is_quick ? convert(entry, limit) : NULL;
    if (encoded || (is_quick && compresses))
        store_attach_encoded(worker->cache->store, entry, encoded);
    else if (compresses)
        encoder_await(worker, entry, NULL, NULL);
    return entry->encoded;
}
