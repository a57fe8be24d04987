#include "fleet/parts.h"

#include "base/log.h"
#include "base/metrics.h"
#include "base/random.h"

#include <stdlib.h>
#include <unistd.h>

static const Time start_time_max = 1500 * MILLISECOND;

bool fleet_is_sharing(const Fleet *fleet) {
    return fleet && fleet->is_sharing;
}

static void finish_starting(Fleet *fleet) {
    if (fleet->has_started)
        return;
    if (!fleet->is_sharing)
        ledger_doubt(fleet->cache->ledger, 0);
    fleet->has_started = true;
    timer_cancel(&fleet->start_timer);
    sem_post(&fleet->started);
}

/* Our own unsent purges are unknown to Redis, which would hand back what they removed. */
void fleet_update(Fleet *fleet, const char *cause) {
    const Publisher *publisher = &fleet->publisher;
    bool is_sharing = fleet->follower.is_current && !fleet->follower.must_reset &&
                      !publisher->backlog.size && !publisher->in_replay;
    if (is_sharing)
        ledger_settle(fleet->cache->ledger);
    bool has_changed = is_sharing != fleet->is_sharing;
    fleet->is_sharing = is_sharing;
    metric_set(METRIC_REDIS_UP, is_sharing);
    metric_set(METRIC_PURGES_PENDING, (int64_t)(publisher->backlog.size + publisher->in_replay +
                                                publisher->stranded.size + publisher->in_rescue) /
                                          PURGE_SIZE);
    if (is_sharing && has_changed) {
        log_info(fleet->has_lost ? "Redis is back; sharing again" : "sharing through Redis");
        fleet->has_lost = false;
    } else if (!is_sharing && cause && !fleet->has_lost) {
        log_warning("sharing through Redis is lost (%s); serving from this instance's memory",
                    cause);
        fleet->has_lost = true;
    }
    if (has_changed || cause)
        quotas_on_sharing(fleet, is_sharing);
    if (is_sharing || cause)
        finish_starting(fleet);
}

static void on_start_timeout(void *fleet) {
    fleet_update(fleet, "no answer yet");
}

static void on_change(void *owner, const char *cause) {
    static _Atomic Time gate;
    Fleet *fleet = owner;
    const Node *node =
        topology_node_for(fleet->redis.topology, topology_slot_of(buffer_text(&fleet->log_key)));
    bool is_log_down = !node || (cause && text_starts(text_of(cause), text_of(node->address)) &&
                                 cause[strlen(node->address)] == ':');
    fleet->follower.is_subscribed = false;
    if (cause && is_log_down) {
        fleet->follower.is_current = false;
        fleet_update(fleet, cause);
    } else if (cause && fleet->is_sharing && fleet->redis.config->mode == REDIS_CLUSTER &&
               log_is_due(&gate)) {
        log_warning("a Redis node is down (%s); its keys are not shared", cause);
    }
    timer_set(&fleet->follower.timer, 0);
    leases_on_change(fleet);
}

static void on_message(void *owner, Text channel, Text message) {
    Fleet *fleet = owner;
    Text key = redis_key_of_channel(channel);
    if (!text_equal(key, buffer_text(&fleet->log_key)))
        leases_on_message(fleet, key, !message.at);
    else if (text_equal(message, TEXT("share")))
        quotas_on_nudge(fleet);
    else
        follower_on_message(fleet, message);
}

Fleet *fleet_start(const RedisConfig *config, Cache *cache, Text name, Buffer *errors) {
    static const TopologyEvents events = {on_change, on_message};
    Fleet *fleet = calloc(1, sizeof *fleet);
    Loop *loop = loop_new();
    if (!fleet || !loop || !table_init(&fleet->channels)) {
        buffer_add(errors, TEXT("out of memory or descriptors\n"));
        free(fleet);
        return NULL;
    }
    fleet->redis = (Redis){.loop = loop, .config = config};
    fleet->cache = cache;
    fleet->id = random_number();
    buffer_add(&fleet->name, name);
    buffer_format(&fleet->log_key, "%s:{log}", config->prefix.at);
    list_init(&fleet->channel_list);
    list_init(&fleet->quotas);
    pthread_mutex_init(&fleet->instances_lock, NULL);
    sem_init(&fleet->started, 0, 0);
    timer_init(&fleet->start_timer, loop, on_start_timeout, fleet);
    timer_set(&fleet->start_timer, start_time_max);
    follower_start(fleet);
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
    if (!fleet->redis.busy_calls && !fleet->is_stopping) {
        fleet->is_stopping = true;
        quotas_leave(fleet);
        follower_leave(fleet);
    }
    stop->is_idle = !fleet->redis.busy_calls;
}

void fleet_stop(Fleet *fleet) {
    Stop stop = {fleet, false};
    for (Time deadline = clock_now() + 2 * SECOND; !stop.is_idle && clock_now() < deadline;
         usleep(1000))
        loop_call(fleet->redis.loop, sign_off, &stop);
    loop_stop(fleet->redis.loop);
    if (fleet->publisher.backlog.size)
        log_warning("%zu purges never reached Redis; other instances may serve what they named "
                    "until it expires",
                    fleet->publisher.backlog.size / PURGE_SIZE);
}

void fleet_list_instances(Fleet *fleet, Buffer *out) {
    pthread_mutex_lock(&fleet->instances_lock);
    buffer_add(out, buffer_text(&fleet->instances));
    pthread_mutex_unlock(&fleet->instances_lock);
}
