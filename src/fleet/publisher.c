/* A purge is applied here when its own record comes back from the log, in order with everyone
 * else's. If Redis does not take it, it is applied at once and sent again later.
 *
 * A URL purge also deletes the URL's generation, which in a Cluster may be on a shard that is down.
 * Only that deletion is then retried. Once it works, the purge is logged once more, for any
 * instance that took the old entry from the shard meanwhile. */
#include "fleet/parts.h"

#include <stdlib.h>

enum {
    RECORD_SIZE = 32 * PURGE_SIZE, /* as log.lua splits them */
    REPLAY_SIZE = 2048 * PURGE_SIZE,
    BACKLOG_SIZE_MAX = 100000 * PURGE_SIZE,
};

typedef enum { JOB_ORDER, JOB_REPLAY, JOB_RESCUE, JOB_LOG_RESCUED } JobKind;

typedef struct {
    RedisCall call;
    struct Job *job;
    Text purge;
} Step;

typedef struct Job {
    Fleet *fleet;
    JobKind kind;
    PurgeOrder *order; /* of a JOB_ORDER; the others have been applied already */
    Buffer list, deleted, undeleted;
    size_t awaited;
    bool is_logged;
    Step steps[];
} Job;

static bool send_list(Fleet *fleet, JobKind kind, Text list, PurgeOrder *order);

/* Past the limit, a new log takes the queue's place: every instance then revalidates. */
static void keep_for_later(Fleet *fleet, Buffer *queue, Text list, const char *cause) {
    buffer_add(queue, list);
    if (queue->failed || queue->size > BACKLOG_SIZE_MAX) {
        buffer_free(queue);
        fleet->follower.must_reset = true;
        fleet->follower.is_resetting = false;
    }
    fleet_update(fleet, cause);
}

static void keep_unfinished(const Job *job) {
    Fleet *fleet = job->fleet;
    Publisher *publisher = &fleet->publisher;
    Text deleted = buffer_text(&job->deleted);
    if ((job->kind != JOB_RESCUE && !job->is_logged) || job->deleted.failed ||
        job->undeleted.failed) {
        keep_for_later(fleet, &publisher->backlog, buffer_text(&job->list),
                       "it did not take a purge");
        return;
    }
    keep_for_later(fleet, &publisher->stranded, buffer_text(&job->undeleted), NULL);
    if (deleted.size && !send_list(fleet, JOB_LOG_RESCUED, deleted, NULL))
        keep_for_later(fleet, &publisher->backlog, deleted, NULL);
}

static void finish(Job *job) {
    Fleet *fleet = job->fleet;
    if (job->kind == JOB_REPLAY)
        fleet->publisher.in_replay = 0;
    if (job->kind == JOB_RESCUE)
        fleet->publisher.in_rescue = 0;
    keep_unfinished(job);
    if (job->order) {
        if (!job->is_logged)
            cache_purge(fleet->cache, buffer_text(&job->list), NUMBER_PENDING);
        job->order->is_logged = job->is_logged;
        task_post(&job->order->done);
    } else if (job->is_logged) {
        publisher_replay(fleet);
    }
    buffer_free(&job->list);
    buffer_free(&job->deleted);
    buffer_free(&job->undeleted);
    free(job);
}

static void end_step(Job *job) {
    if (--job->awaited == 0)
        finish(job);
}

static void on_deleted(void *owner, const redisReply *reply) {
    const Step *step = owner;
    if (!reply)
        buffer_add(&step->job->undeleted, step->purge);
    else if (step->job->kind == JOB_RESCUE)
        buffer_add(&step->job->deleted, step->purge);
    end_step(step->job);
}

static void on_appended(void *owner, const redisReply *reply) {
    Job *job = ((Step *)owner)->job;
    Fleet *fleet = job->fleet;
    Position position = {hex_value(reply_text(reply_item(reply, 0))),
                         (uint64_t)reply_number(reply_item(reply, 1)),
                         hex_value(reply_text(reply_item(reply, 2)))};
    job->is_logged = position.epoch != 0;
    for (Text rest = buffer_text(&job->list); job->is_logged && rest.size; position.number++) {
        Text record = text_first(rest, RECORD_SIZE);
        const Position *ours = &fleet->follower.position;
        rest = text_after(rest, RECORD_SIZE);
        follower_take(fleet, position, record);
        /* Earlier records are still on their way, and this one must not wait for them. */
        if (ours->epoch != position.epoch || ours->number < position.number)
            cache_purge(fleet->cache, record, position.number);
    }
    end_step(job);
}

static void send_step(Job *job, Command *command, OnReply on_reply, Text purge) {
    Step *step = &job->steps[job->awaited++];
    step->job = job;
    step->purge = purge;
    redis_call_init(&step->call, &job->fleet->redis, on_reply, step);
    redis_send(&step->call, command);
}

static void send_deletions(Job *job) {
    for (Text rest = buffer_text(&job->list); rest.size;) {
        Text bytes = rest;
        Purge purge;
        if (!purge_next(&rest, &purge))
            return;
        bytes.size -= rest.size;
        if (purge.kind != PURGE_URL)
            continue;
        Command command = {0};
        command_add(&command, TEXT("DEL"));
        command_add_generation_key(&command, job->fleet, purge.name, purge.detail);
        send_step(job, &command, on_deleted, bytes);
    }
}

static bool send_list(Fleet *fleet, JobKind kind, Text list, PurgeOrder *order) {
    Job *job = calloc(1, sizeof *job + (list.size / PURGE_SIZE + 1) * sizeof(Step));
    if (job)
        buffer_add(&job->list, list);
    if (!job || job->list.failed) {
        free(job);
        return false;
    }
    job->fleet = fleet;
    job->kind = kind;
    job->order = order;
    if (kind != JOB_LOG_RESCUED)
        send_deletions(job);
    if (kind != JOB_RESCUE) {
        Command command = {0};
        log_command_start(fleet, &command, "append");
        command_add(&command, list);
        send_step(job, &command, on_appended, TEXT(""));
    }
    return true;
}

static void send_batch(Fleet *fleet, JobKind kind, Buffer *queue, size_t *in_flight) {
    Text list = text_first(buffer_text(queue), REPLAY_SIZE);
    if (!list.size || *in_flight || !fleet->follower.is_current ||
        !send_list(fleet, kind, list, NULL))
        return;
    *in_flight = list.size;
    buffer_drop(queue, list.size);
}

void publisher_replay(Fleet *fleet) {
    Publisher *publisher = &fleet->publisher;
    send_batch(fleet, JOB_REPLAY, &publisher->backlog, &publisher->in_replay);
    send_batch(fleet, JOB_RESCUE, &publisher->stranded, &publisher->in_rescue);
}

static void submit(void *owner) {
    PurgeOrder *order = owner;
    Fleet *fleet = order->fleet;
    if (fleet->follower.is_current && send_list(fleet, JOB_ORDER, order->list, order))
        return;
    keep_for_later(fleet, &fleet->publisher.backlog, order->list, "a purge could not be sent");
    cache_purge(fleet->cache, order->list, NUMBER_PENDING);
    order->is_logged = false;
    task_post(&order->done);
}

void fleet_purge(Fleet *fleet, PurgeOrder *order) {
    order->fleet = fleet;
    task_init(&order->submit, fleet->redis.loop, submit, order);
    task_post(&order->submit);
}
