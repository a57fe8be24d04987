#include "request/late_purges.h"

#include "cache/invalidation.h"
#include "fleet/submit.h"

#include <stdlib.h>

/* Past this, one purge of everything takes the place of a batch. */
enum { BATCH_SIZE_MAX = 20000 * PURGE_SIZE };

static const Time first_gap = SECOND;
static const Time last_gap = 64 * SECOND;

/* The writes of one second, so that there are never more than a few hundred timers. */
typedef struct {
    List link;
    Worker *worker;
    Buffer list;
    Timer timer;
    Time gap; /* before its next purge; 0 while it still gathers */
    PurgeOrder order;
} Batch;

static void on_purged(void *owner) {
    Batch *batch = owner;
    if (batch->gap <= last_gap) {
        timer_set(&batch->timer, batch->gap);
        return;
    }
    list_remove(&batch->link);
    buffer_free(&batch->list);
    free(batch);
}

static void send_batch(void *owner) {
    Batch *batch = owner;
    batch->gap = batch->gap ? 2 * batch->gap : first_gap;
    if (batch->list.size > BATCH_SIZE_MAX) {
        buffer_free(&batch->list);
        purge_add(&batch->list, purge_of(PURGE_PREFIX, TEXT(""), PURGE_EXPIRE));
    }
    purge_submit(batch->worker->cache, batch->worker->fleet, &batch->order, &batch->list);
}

static Batch *gathering_batch(Worker *worker) {
    List *batches = &worker->late_purges;
    if (!list_is_empty(batches) && !OWNER_OF(batches->previous, Batch, link)->gap)
        return OWNER_OF(batches->previous, Batch, link);
    Batch *batch = calloc(1, sizeof *batch);
    if (!batch)
        return NULL;
    batch->worker = worker;
    list_append(batches, &batch->link);
    task_init(&batch->order.done, worker->loop, on_purged, batch);
    timer_init(&batch->timer, worker->loop, send_batch, batch);
    timer_set(&batch->timer, first_gap);
    return batch;
}

/* They are those of a failed write, which leave the entries for stale-if-error. */
void late_purges_add(Worker *worker, const CacheRequest *write) {
    Batch *batch = gathering_batch(worker);
    if (batch && batch->list.size <= BATCH_SIZE_MAX)
        invalidation_add_write(&batch->list, write, 504, &(Fields){0});
}

void late_purges_flush(Worker *worker) {
    LIST_EACH (link, &worker->late_purges) {
        Batch *batch = OWNER_OF(link, Batch, link);
        if (!timer_is_set(&batch->timer))
            continue;
        timer_cancel(&batch->timer);
        batch->gap = last_gap;
        send_batch(batch);
    }
}
