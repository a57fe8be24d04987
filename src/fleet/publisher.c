/* A purge is applied here when its own record comes back from the log, in order with everyone
 * else's. If Redis does not take it, it is applied at once and sent again later.
 *
 * A URL purge also deletes the URL's generation, which in a Cluster may be on a shard that is down.
 * Only that deletion is then retried. Once it works, the purge is logged once more, for any
 * instance that took the old entry from the shard meanwhile. */
#include "fleet/publisher.h"

#include "fleet/leases.h"

#include <stdlib.h>

enum {
    RECORD_SIZE = 32 * PURGE_SIZE, /* as log.lua splits them */
    REPLAY_SIZE = 2048 * PURGE_SIZE,
    KEPT_MAX = 100000,
};

typedef struct {
    Buffer waiting;
    size_t waiting_count;
    Text sent; /* the list of the job that is trying them again */
} Queue;

struct Publisher {
    const Log *log;
    Cache *cache;
    Follower *follower;
    OnBacklog on_backlog;
    void *owner;
    Queue backlog;
    Queue stranded;         /* URL purges that the log has, but whose entries' shard was down */
    size_t orders, retries; /* jobs under way */
    /* This turn's orders that name only URLs. They go as one, and share a record of the log. */
    List gathered;
    Buffer gathered_list;
    Task end_turn;
};

typedef enum { JOB_ORDER, JOB_REPLAY, JOB_RESCUE, JOB_LOG_RESCUED } JobKind;

typedef struct {
    RedisCall call;
    struct Job *job;
    Text purge;
} Step;

typedef struct Job {
    Publisher *publisher;
    JobKind kind;
    List orders; /* of a JOB_ORDER; the others have been applied already */
    Buffer list, deleted, undeleted;
    size_t awaited;
    bool is_logged;
    Step steps[];
} Job;

static Job *send_list(Publisher *publisher, JobKind kind, Text list);

/* Past the limit, a new log takes the queue's place: every instance then revalidates. */
static void keep(Publisher *publisher, Queue *queue, Text list) {
    buffer_add(&queue->waiting, list);
    queue->waiting_count += purge_count(list);
    if (queue->waiting.failed || queue->waiting_count > KEPT_MAX) {
        buffer_free(&queue->waiting);
        queue->waiting_count = 0;
        follower_reset(publisher->follower);
    }
}

static void keep_for_next_run(Publisher *publisher, Text list) {
    Journal *journal = publisher->cache->journal;
    if (journal && list.size)
        journal->add_unsent(journal, list);
}

static void apply_unlogged(Publisher *publisher, Text list, const char *cause) {
    keep(publisher, &publisher->backlog, list);
    keep_for_next_run(publisher, list);
    /* Sharing stops first, since Redis would hand back what these remove. */
    publisher->on_backlog(publisher->owner, cause);
    cache_purge(publisher->cache, list, NUMBER_PENDING);
}

static void keep_unfinished(const Job *job) {
    static const char refusal[] = "it did not take a purge";
    Publisher *publisher = job->publisher;
    Text deleted = buffer_text(&job->deleted);
    bool has_failed = (job->kind != JOB_RESCUE && !job->is_logged) || job->deleted.failed ||
                      job->undeleted.failed;
    if (has_failed && job->kind == JOB_ORDER) {
        apply_unlogged(publisher, buffer_text(&job->list), refusal);
        return;
    }
    if (has_failed) {
        keep(publisher, &publisher->backlog, buffer_text(&job->list));
    } else {
        keep(publisher, &publisher->stranded, buffer_text(&job->undeleted));
        if (job->kind == JOB_ORDER)
            keep_for_next_run(publisher, buffer_text(&job->undeleted));
        if (deleted.size && !send_list(publisher, JOB_LOG_RESCUED, deleted))
            keep(publisher, &publisher->backlog, deleted);
    }
    publisher->on_backlog(publisher->owner, has_failed ? refusal : NULL);
}

static void answer(List *orders, bool is_logged) {
    for (List *link; (link = list_take(orders));) {
        PurgeOrder *order = OWNER_OF(link, PurgeOrder, link);
        order->is_logged = is_logged;
        task_post(&order->done);
    }
}

static void finish(Job *job) {
    Publisher *publisher = job->publisher;
    --*(job->kind == JOB_ORDER ? &publisher->orders : &publisher->retries);
    if (job->kind == JOB_REPLAY)
        publisher->backlog.sent = TEXT("");
    if (job->kind == JOB_RESCUE)
        publisher->stranded.sent = TEXT("");
    keep_unfinished(job);
    if (job->kind == JOB_ORDER)
        answer(&job->orders, job->is_logged);
    else if (job->is_logged)
        publisher_replay(publisher);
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
    Publisher *publisher = job->publisher;
    Position position = {hex_value(reply_text(reply_item(reply, 0))),
                         (uint64_t)reply_number(reply_item(reply, 1)),
                         hex_value(reply_text(reply_item(reply, 2)))};
    job->is_logged = position.epoch != 0;
    Text rest = job->is_logged ? buffer_text(&job->list) : TEXT("");
    for (Text record; (record = purge_first(rest, RECORD_SIZE)).size; position.number++) {
        rest = text_after(rest, record.size);
        /* Earlier records are still on their way, and this one must not wait for them. */
        if (!follower_take(publisher->follower, position, record))
            cache_purge(publisher->cache, record, position.number);
    }
    end_step(job);
}

static void send_step(Job *job, Command *command, OnReply on_reply, Text purge) {
    Step *step = &job->steps[job->awaited++];
    step->job = job;
    step->purge = purge;
    redis_call_init(&step->call, job->publisher->log->redis, on_reply, step);
    redis_send(&step->call, command);
}

/* Takes the next URL purge off `rest`, and gives its records. Nothing if there is none. */
static Text next_url_purge(Text *rest, Purge *purge) {
    for (Text from = *rest; purge_next(rest, purge); from = *rest)
        if (purge->kind == PURGE_URL)
            return text_first(from, from.size - rest->size);
    return TEXT("");
}

static void send_deletions(Job *job) {
    Text rest = buffer_text(&job->list);
    Purge purge;
    for (Text records; (records = next_url_purge(&rest, &purge)).size;) {
        Command command = {0};
        command_add(&command, TEXT("DEL"));
        command_add_generation(&command, job->publisher->log->redis, purge.name, purge.detail);
        send_step(job, &command, on_deleted, records);
    }
}

static Job *send_list(Publisher *publisher, JobKind kind, Text list) {
    size_t steps = 1;
    Purge purge;
    for (Text rest = list; next_url_purge(&rest, &purge).size;)
        steps++;
    Job *job = calloc(1, sizeof *job + steps * sizeof(Step));
    if (job)
        buffer_add(&job->list, list);
    if (!job || job->list.failed) {
        free(job);
        return NULL;
    }
    job->publisher = publisher;
    job->kind = kind;
    ++*(kind == JOB_ORDER ? &publisher->orders : &publisher->retries);
    if (kind != JOB_LOG_RESCUED)
        send_deletions(job);
    if (kind != JOB_RESCUE) {
        Command command = {0};
        log_command_start(publisher->log, &command, "append");
        command_add(&command, list);
        send_step(job, &command, on_appended, TEXT(""));
    }
    return job;
}

static void send_batch(Publisher *publisher, JobKind kind, Queue *queue) {
    if (queue->sent.size || !follower_is_current(publisher->follower))
        return;
    Text list = purge_first(buffer_text(&queue->waiting), REPLAY_SIZE);
    const Job *job = list.size ? send_list(publisher, kind, list) : NULL;
    if (!job)
        return;
    queue->sent = buffer_text(&job->list);
    queue->waiting_count -= purge_count(list);
    buffer_drop(&queue->waiting, list.size);
}

void publisher_replay(Publisher *publisher) {
    send_batch(publisher, JOB_REPLAY, &publisher->backlog);
    send_batch(publisher, JOB_RESCUE, &publisher->stranded);
}

static void send_orders(Publisher *publisher, List *orders, Text list) {
    Job *job =
        follower_is_current(publisher->follower) ? send_list(publisher, JOB_ORDER, list) : NULL;
    if (job) {
        list_init(&job->orders);
        list_move_all(&job->orders, orders);
        return;
    }
    apply_unlogged(publisher, list, "a purge could not be sent");
    answer(orders, false);
}

static void send_gathered(void *owner) {
    Publisher *publisher = owner;
    List orders;
    list_init(&orders);
    list_move_all(&orders, &publisher->gathered);
    if (!list_is_empty(&orders))
        send_orders(publisher, &orders, buffer_text(&publisher->gathered_list));
    buffer_clear(&publisher->gathered_list);
}

/* A record with a tag or prefix is kept much longer, and so would be any URLs beside it. */
static bool can_be_gathered(Text list) {
    bool can = list.size <= RECORD_SIZE;
    for (Purge purge; can && purge_next(&list, &purge);)
        can = purge.kind == PURGE_URL;
    return can;
}

void publisher_send(Publisher *publisher, PurgeOrder *order) {
    Buffer *gathered = &publisher->gathered_list;
    if (!can_be_gathered(order->list) || !buffer_reserve(gathered, order->list.size)) {
        List alone;
        list_init(&alone);
        list_append(&alone, &order->link);
        send_orders(publisher, &alone, order->list);
        return;
    }
    if (gathered->size + order->list.size > RECORD_SIZE)
        send_gathered(publisher);
    buffer_add(gathered, order->list);
    list_append(&publisher->gathered, &order->link);
    task_post(&publisher->end_turn);
}

/* Each purge is written anew, so that a damaged file cannot put half of one in the log. */
static void take_over_unsent(Publisher *publisher, Journal *journal) {
    Buffer unsent = {0};
    Buffer list = {0};
    journal->read_unsent(journal, &unsent);
    Text rest = buffer_text(&unsent);
    for (Purge purge; purge_next(&rest, &purge);)
        purge_add(&list, purge);
    if (unsent.failed || list.failed)
        follower_reset(publisher->follower);
    keep(publisher, &publisher->backlog, buffer_text(&list));
    buffer_free(&unsent);
    buffer_free(&list);
}

Publisher *publisher_new(const Log *log, Cache *cache, Follower *follower, OnBacklog on_backlog,
                         void *owner) {
    Publisher *publisher = malloc(sizeof *publisher);
    if (!publisher)
        return NULL;
    *publisher = (Publisher){log, cache, follower, on_backlog, .owner = owner};
    list_init(&publisher->gathered);
    task_init(&publisher->end_turn, log->redis->loop, send_gathered, publisher);
    Journal *journal = cache->journal;
    if (journal)
        take_over_unsent(publisher, journal);
    return publisher;
}

bool publisher_is_ahead(const Publisher *publisher) {
    return publisher->backlog.waiting.size || publisher->backlog.sent.size ||
           follower_must_reset(publisher->follower);
}

static size_t count_of(const Queue *queue) {
    return queue->waiting_count + purge_count(queue->sent);
}

size_t publisher_count_kept(const Publisher *publisher) {
    return count_of(&publisher->backlog) + count_of(&publisher->stranded);
}

void publisher_copy_kept(const Publisher *publisher, Buffer *out) {
    buffer_add(out, publisher->backlog.sent);
    buffer_add(out, buffer_text(&publisher->backlog.waiting));
    buffer_add(out, publisher->stranded.sent);
    buffer_add(out, buffer_text(&publisher->stranded.waiting));
}

bool publisher_keeps_any(const Publisher *publisher) {
    return publisher->retries || publisher_is_ahead(publisher) || publisher->stranded.waiting.size;
}

bool publisher_is_gathering(const Publisher *publisher) {
    return !list_is_empty(&publisher->gathered);
}

bool publisher_is_done(const Publisher *publisher) {
    return !publisher->orders && !publisher_is_gathering(publisher) &&
           !publisher_keeps_any(publisher);
}
