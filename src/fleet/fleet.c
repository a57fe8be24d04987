/* Joins the parts of this folder, and decides whether this instance can share. */
#include "fleet/fleet.h"

#include "base/log.h"
#include "base/metrics.h"
#include "base/random.h"
#include "fleet/leases.h"
#include "fleet/publisher.h"
#include "fleet/queries.h"
#include "fleet/quotas.h"
#include "fleet/rates.h"

#include <assert.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

static const Time start_time_max = 1500 * MILLISECOND;
static const Time stop_time_max = 2 * SECOND;

typedef enum { FLEET_STARTING, FLEET_RUNNING, FLEET_LEAVING } FleetState;

struct Fleet {
    Redis redis;
    Log log;
    Cache *cache;
    Buffer name, log_key;
    Follower *follower;
    Publisher *publisher;
    Leases *leases;
    Quotas *quotas;
    FleetState state;
    sem_t started;
    Timer start_timer;
    enum { LOGGED_NOTHING, LOGGED_LOSS, LOGGED_CAUSE } logged;

    /* For every thread. */
    atomic_bool is_sharing, is_publishing;
    atomic_size_t posted_orders, open_writes;
    pthread_mutex_t instances_lock;
    Buffer instances;
};

static void move_to(Fleet *fleet, FleetState next) {
    assert(next == fleet->state + 1);
    fleet->state = next;
}

bool fleet_is_sharing(const Fleet *fleet) {
    return fleet && fleet->is_sharing;
}

static void finish_starting(Fleet *fleet) {
    if (!fleet->is_sharing)
        ledger_doubt(fleet->cache->ledger, 0);
    move_to(fleet, FLEET_RUNNING);
    timer_cancel(&fleet->start_timer);
    sem_post(&fleet->started);
}

static void note_backlog(Fleet *fleet) {
    const Publisher *publisher = fleet->publisher;
    Journal *journal = fleet->cache->journal;
    if (!publisher_is_ahead(publisher))
        ledger_settle(fleet->cache->ledger);
    if (journal && !publisher_keeps_any(publisher))
        journal->clear_unsent(journal);
    fleet->is_publishing = !publisher_is_done(publisher);
    metric_set(METRIC_PURGES_PENDING, (int64_t)publisher_count_kept(publisher));
}

/* Our own unsent purges are unknown to Redis, which would hand back what they removed. `cause`
 * explains a loss. */
static void update(void *owner, const char *cause) {
    Fleet *fleet = owner;
    bool is_sharing = follower_is_current(fleet->follower) && !publisher_is_ahead(fleet->publisher);
    bool has_changed = is_sharing != fleet->is_sharing;
    note_backlog(fleet);
    fleet->is_sharing = is_sharing;
    metric_set(METRIC_REDIS_UP, is_sharing);
    if (is_sharing && has_changed) {
        log_info(fleet->logged ? "Redis is back; sharing again" : "sharing through Redis");
        fleet->logged = LOGGED_NOTHING;
    } else if (!is_sharing && cause && !fleet->logged) {
        log_warning("sharing through Redis is lost (%s); serving from this instance's memory",
                    cause);
        fleet->logged = LOGGED_CAUSE;
    } else if (!is_sharing && cause && fleet->logged == LOGGED_LOSS) {
        log_warning("Redis cannot be used: %s", cause);
        fleet->logged = LOGGED_CAUSE;
    }
    if (has_changed || cause)
        quotas_set_sharing(fleet->quotas, is_sharing);
    if (fleet->state == FLEET_STARTING && (is_sharing || cause))
        finish_starting(fleet);
}

/* The real cause, such as a bad certificate, may still come. */
static void on_start_timeout(void *owner) {
    Fleet *fleet = owner;
    update(fleet, "no answer yet");
    if (!fleet->is_sharing)
        fleet->logged = LOGGED_LOSS;
}

static void on_poll(void *owner, bool has_failed) {
    Fleet *fleet = owner;
    char *error = fleet->redis.last_error;
    if (has_failed) {
        /* While starting, the links may simply not be up yet; their own failure is reported. */
        update(fleet, *error ? error : fleet->state == FLEET_STARTING ? NULL : "no answer");
        return;
    }
    *error = '\0';
    publisher_replay(fleet->publisher);
    update(fleet, NULL);
}

static void on_members(void *owner, int64_t count, const redisReply *names) {
    Fleet *fleet = owner;
    metric_set(METRIC_INSTANCES, count);
    pthread_mutex_lock(&fleet->instances_lock);
    buffer_clear(&fleet->instances);
    const redisReply *name;
    for (size_t i = 0; (name = reply_item(names, i)); i++)
        buffer_format(&fleet->instances, "%.*s\n", TEXT_ARGS(reply_text(name)));
    pthread_mutex_unlock(&fleet->instances_lock);
}

static void on_gap(void *owner) {
    Fleet *fleet = owner;
    Time within = fleet->redis.config->recheck_within;
    /* Nothing has been served yet, so a snapshot's entries get no benefit of the doubt. */
    ledger_doubt(fleet->cache->ledger, fleet->state == FLEET_STARTING ? 0 : clock_now() + within);
    if (fleet->state == FLEET_STARTING)
        return;
    metric_add(METRIC_PURGE_GAPS, 1);
    if (metric_read(METRIC_STORE_ENTRIES))
        log_info("purges may have been missed; entries will be revalidated within %g s",
                 time_in_seconds(within));
}

static void on_change(void *owner, const char *cause) {
    static _Atomic Time gate;
    Fleet *fleet = owner;
    const Node *node = topology_node_for(fleet->redis.topology, topology_slot_of(fleet->log.key));
    bool is_log_down = cause && (!node || (text_starts(text_of(cause), text_of(node->address)) &&
                                           cause[strlen(node->address)] == ':'));
    follower_reconnect(fleet->follower, is_log_down);
    if (is_log_down)
        update(fleet, cause);
    else if (cause && fleet->is_sharing && fleet->redis.config->mode == REDIS_CLUSTER &&
             log_is_due(&gate))
        log_warning("a Redis node is down (%s); its keys are not shared", cause);
    leases_resubscribe(fleet->leases);
}

static void on_message(void *owner, Text channel, Text message) {
    Fleet *fleet = owner;
    Text key = redis_key_of_channel(channel);
    if (!text_equal(key, fleet->log.key))
        leases_hear(fleet->leases, key, !message.at);
    else if (text_equal(message, TEXT("share")))
        quotas_report(fleet->quotas);
    else
        follower_hear(fleet->follower, message);
}

static bool make_parts(Fleet *fleet, const RedisConfig *config, Text name) {
    static const FollowerEvents events = {on_poll, on_members, on_gap};
    Redis *redis = &fleet->redis;
    redis->config = config;
    buffer_add(&fleet->name, name);
    buffer_format(&fleet->log_key, "%s:{log}", config->prefix.at);
    fleet->log = (Log){redis, buffer_text(&fleet->log_key)};
    return !fleet->name.failed && !fleet->log_key.failed && (redis->loop = loop_new()) &&
           (fleet->follower = follower_new(&fleet->log, fleet->cache, buffer_text(&fleet->name),
                                           &events, fleet)) &&
           (fleet->publisher =
                publisher_new(&fleet->log, fleet->cache, fleet->follower, update, fleet)) &&
           (fleet->leases =
                leases_new(redis, fleet->cache->store, follower_position(fleet->follower))) &&
           (fleet->quotas = quotas_new(redis, fleet->log.key, random_number()));
}

Fleet *fleet_start(const RedisConfig *config, Cache *cache, Text name, Buffer *errors) {
    static const TopologyEvents events = {on_change, on_message};
    Fleet *fleet = calloc(1, sizeof *fleet);
    if (fleet)
        fleet->cache = cache;
    if (!fleet || !make_parts(fleet, config, name)) {
        buffer_add(errors, TEXT("out of memory or descriptors\n"));
        free(fleet);
        return NULL;
    }
    Loop *loop = fleet->redis.loop;
    loop_batch_wakes(loop);
    pthread_mutex_init(&fleet->instances_lock, NULL);
    sem_init(&fleet->started, 0, 0);
    timer_init(&fleet->start_timer, loop, on_start_timeout, fleet);
    timer_set(&fleet->start_timer, start_time_max);
    fleet->redis.topology = topology_new(loop, config, &events, fleet, errors);
    if (!fleet->redis.topology || !loop_start(loop, "corral-redis")) {
        free(fleet);
        return NULL;
    }
    while (sem_wait(&fleet->started) != 0)
        continue;
    return fleet;
}

typedef struct {
    Fleet *fleet;
    bool is_idle;
} Stop;

static void sign_off(void *owner) {
    Stop *stop = owner;
    Fleet *fleet = stop->fleet;
    if (!fleet->redis.busy_calls && fleet->state == FLEET_RUNNING && !fleet->posted_orders &&
        !publisher_is_gathering(fleet->publisher)) {
        move_to(fleet, FLEET_LEAVING);
        quotas_give_back(fleet->quotas);
        follower_leave(fleet->follower, fleet->open_writes || fleet_has_backlog(fleet));
    }
    stop->is_idle = fleet->state == FLEET_LEAVING && !fleet->redis.busy_calls;
}

void fleet_stop(Fleet *fleet) {
    Stop stop = {fleet, false};
    for (Time deadline = clock_now() + stop_time_max; !stop.is_idle && clock_now() < deadline;
         usleep(1000))
        loop_call(fleet->redis.loop, sign_off, &stop);
    loop_stop(fleet->redis.loop);
    size_t unsent = publisher_count_kept(fleet->publisher);
    if (unsent)
        log_warning("%zu purges never reached Redis; %s", unsent,
                    fleet->cache->journal
                        ? "the next start will send them"
                        : "the other instances will revalidate once they miss this one");
}

void fleet_list_instances(Fleet *fleet, Buffer *out) {
    pthread_mutex_lock(&fleet->instances_lock);
    buffer_add(out, buffer_text(&fleet->instances));
    pthread_mutex_unlock(&fleet->instances_lock);
}

Lease *lease_start(Fleet *fleet, const LeaseOrder *order, Task *wake) {
    return leases_start(fleet->leases, order, wake);
}

QueryCall *fleet_call_about_query(Fleet *fleet, Key name, Task *done) {
    return query_call_start(&fleet->log, name, done);
}

bool fleet_divide_limit(Fleet *fleet, Key name, Limit *limit) {
    return quotas_add(fleet->quotas, name, limit);
}

bool fleet_share_rate(Fleet *fleet, Key name, Rate *rate) {
    return rates_share(&fleet->log, name, rate);
}

static void submit(void *owner) {
    PurgeOrder *order = owner;
    Fleet *fleet = order->fleet;
    fleet->is_publishing = true;
    fleet->posted_orders--;
    publisher_send(fleet->publisher, order);
}

void fleet_purge(Fleet *fleet, PurgeOrder *order) {
    order->fleet = fleet;
    fleet->posted_orders++;
    task_init(&order->submit, fleet->redis.loop, submit, order);
    task_post(&order->submit);
}

bool fleet_has_backlog(const Fleet *fleet) {
    return fleet && (fleet->posted_orders || fleet->is_publishing);
}

typedef struct {
    const Publisher *publisher;
    Buffer *out;
} Copy;

static void copy_backlog(void *owner) {
    const Copy *copy = owner;
    publisher_copy_kept(copy->publisher, copy->out);
}

void fleet_copy_backlog(Fleet *fleet, Buffer *out) {
    loop_call(fleet->redis.loop, copy_backlog, &(Copy){fleet->publisher, out});
}

void fleet_begin_write(Fleet *fleet) {
    if (!fleet)
        return;
    fleet->open_writes++;
    follower_note_write(fleet->follower);
}

void fleet_end_write(Fleet *fleet) {
    if (fleet)
        fleet->open_writes--;
}
