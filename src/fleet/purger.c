/* A purge is applied here when its own record comes back from the log, in order with everyone
 * else's. If Redis does not take it, it is applied at once and sent again later. */
#include "fleet/parts.h"

#include <stdlib.h>

enum {
    RECORD_SIZE = 32 * PURGE_SIZE, /* as log.lua splits them */
    REPLAY_SIZE = 2048 * PURGE_SIZE,
    BACKLOG_SIZE_MAX = 100000 * PURGE_SIZE,
};

typedef struct {
    Fleet *fleet;
    PurgeOrder *order; /* NULL for a replay, which has been applied already */
    Buffer list;
    size_t awaited;
    bool has_failed, is_applied;
    RedisCall calls[];
} Job;

/* Past the limit, a new log takes the backlog's place: every instance then revalidates. */
static void keep_for_later(Fleet *fleet, Text list, const char *cause) {
    Buffer *backlog = &fleet->purger.backlog;
    buffer_add(backlog, list);
    if (backlog->failed || backlog->size > BACKLOG_SIZE_MAX) {
        buffer_free(backlog);
        fleet->follower.must_reset = true;
        fleet->follower.is_resetting = false;
    }
    fleet_update(fleet, cause);
}

static void finish(Job *job) {
    Fleet *fleet = job->fleet;
    Text list = buffer_text(&job->list);
    if (!job->order)
        fleet->purger.in_replay = 0;
    if (job->has_failed)
        keep_for_later(fleet, list, "it did not take a purge");
    if (job->order && !job->is_applied)
        cache_purge(fleet->cache, list, NUMBER_PENDING);
    if (job->order) {
        job->order->is_logged = !job->has_failed;
        task_post(&job->order->done);
    } else if (!job->has_failed) {
        purger_replay(fleet);
        fleet_update(fleet, NULL);
    }
    buffer_free(&job->list);
    free(job);
}

static void on_any_reply(void *owner, const redisReply *reply) {
    Job *job = owner;
    job->has_failed |= !reply;
    if (--job->awaited == 0)
        finish(job);
}

static void on_appended(void *owner, const redisReply *reply) {
    Job *job = owner;
    Fleet *fleet = job->fleet;
    Position position = {hex_value(reply_text(reply_item(reply, 0))),
                         (uint64_t)reply_number(reply_item(reply, 1)),
                         hex_value(reply_text(reply_item(reply, 2)))};
    for (Text rest = buffer_text(&job->list); position.epoch && rest.size; position.number++) {
        Text record = text_first(rest, RECORD_SIZE);
        const Position *ours = &fleet->follower.position;
        rest = text_after(rest, RECORD_SIZE);
        follower_take(fleet, position, record);
        /* Earlier records are still on their way, and this one must not wait for them. */
        if (ours->epoch != position.epoch || ours->number < position.number)
            cache_purge(fleet->cache, record, position.number);
        job->is_applied = true;
    }
    on_any_reply(job, position.epoch ? reply : NULL);
}

static RedisCall *next_call(Job *job, OnReply on_reply) {
    RedisCall *call = &job->calls[job->awaited++];
    redis_call_init(call, &job->fleet->redis, on_reply, job);
    return call;
}

static bool send_list(Fleet *fleet, Text list, PurgeOrder *order) {
    Job *job = calloc(1, sizeof *job + (list.size / PURGE_SIZE + 1) * sizeof(RedisCall));
    if (job)
        buffer_add(&job->list, list);
    if (!job || job->list.failed) {
        free(job);
        return false;
    }
    job->fleet = fleet;
    job->order = order;
    Text rest = list;
    for (Purge purge; purge_next(&rest, &purge);) {
        if (purge.kind != PURGE_URL)
            continue;
        Command command = {0};
        command_add(&command, TEXT("DEL"));
        command_add_generation_key(&command, fleet, purge.name, purge.detail);
        redis_send(next_call(job, on_any_reply), &command);
    }
    Command command = {0};
    log_command_start(fleet, &command, "append");
    command_add(&command, list);
    redis_send(next_call(job, on_appended), &command);
    return true;
}

void purger_replay(Fleet *fleet) {
    Purger *purger = &fleet->purger;
    Text list = text_first(buffer_text(&purger->backlog), REPLAY_SIZE);
    if (!list.size || purger->in_replay || !fleet->follower.is_current ||
        !send_list(fleet, list, NULL))
        return;
    purger->in_replay = list.size;
    buffer_drop(&purger->backlog, list.size);
}

static void submit(void *owner) {
    PurgeOrder *order = owner;
    Fleet *fleet = order->fleet;
    if (fleet->follower.is_current && send_list(fleet, order->list, order))
        return;
    keep_for_later(fleet, order->list, "a purge could not be sent");
    cache_purge(fleet->cache, order->list, NUMBER_PENDING);
    order->is_logged = false;
    task_post(&order->done);
}

void fleet_purge(Fleet *fleet, PurgeOrder *order) {
    order->fleet = fleet;
    task_init(&order->submit, fleet->redis.loop, submit, order);
    task_post(&order->submit);
}
