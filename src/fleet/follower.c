/* Purges arrive by pub/sub, which may drop them. Their numbers show a gap, and a poll each second
 * shows a loss that no later message does; either way the log fills it in. */
#include "fleet/parts.h"

#include "base/log.h"
#include "base/metrics.h"
#include "base/random.h"

static const Time poll_interval = SECOND;

enum {
    REPLY_EPOCH,
    REPLY_NUMBER,
    REPLY_STAMP,
    REPLY_FLOOR,
    REPLY_TAIL,
    REPLY_HISTORY,
    REPLY_MEMBERS
};

void log_command_start(const Fleet *fleet, Command *command, const char *action) {
    static const char *const keys[] = {"state", "purges", "groups", "members"};
    Text log_key = buffer_text(&fleet->log_key);
    command_start_script(command, SCRIPT_LOG, COUNT(keys));
    for (size_t i = 0; i < COUNT(keys); i++)
        command_add_format(command, "%.*s:%s", TEXT_ARGS(log_key), keys[i]);
    command_add(command, text_of(action));
    command_add_format(command, HEX_FORMAT, HEX(random_number()));
    command_add_announcement(command, &fleet->redis, log_key);
}

void follower_poll(void *owner) {
    Fleet *fleet = owner;
    Follower *follower = &fleet->follower;
    follower->is_behind = follower->call.is_busy;
    if (follower->call.is_busy || fleet->is_stopping)
        return;
    /* Subscribing comes first, so that nothing falls between the poll and the first message. */
    follower->is_subscribing = !follower->is_subscribed;
    if (follower->is_subscribing) {
        follower->is_subscribed = true;
        redis_subscribe(&follower->call, buffer_text(&fleet->log_key));
        return;
    }
    Command command = {0};
    follower->is_resetting = follower->must_reset;
    log_command_start(fleet, &command, "follow");
    command_add_format(&command, HEX_FORMAT, HEX(follower->position.epoch));
    command_add_format(&command, "%llu", (unsigned long long)follower->position.number);
    command_add_format(&command, HEX_FORMAT, HEX(follower->position.stamp));
    command_add(&command, text_of(follower->is_resetting  ? "reset"
                                  : follower->has_history ? "next"
                                                          : "first"));
    command_add(&command, buffer_text(&fleet->name));
    redis_send(&follower->call, &command);
}

static void advance(Fleet *fleet, Position position) {
    fleet->follower.position = position;
    ledger_advance(fleet->cache->ledger, position);
}

static void apply_if_next(Fleet *fleet, Position position, Text list) {
    const Position *ours = &fleet->follower.position;
    if (position.epoch == ours->epoch && position.number == ours->number + 1) {
        cache_purge(fleet->cache, list, position.number);
        advance(fleet, position);
    }
}

/* Until a poll has compared the logs after a break, the next number may be of another history. */
void follower_take(Fleet *fleet, Position position, Text list) {
    const Follower *follower = &fleet->follower;
    if (follower->is_current)
        apply_if_next(fleet, position, list);
    if (position.epoch != follower->position.epoch || position.number > follower->position.number)
        follower_poll(fleet);
}

void follower_on_message(Fleet *fleet, Text message) {
    Position position = {0};
    int64_t number = 0;
    fleet->follower.is_subscribed &= message.at != NULL;
    position.epoch = hex_value(text_cut(&message, ' '));
    text_to_number(text_cut(&message, ' '), &number);
    position.number = (uint64_t)number;
    position.stamp = hex_value(text_cut(&message, ' '));
    follower_take(fleet, position, message);
}

static Position position_of(uint64_t epoch, const redisReply *number, const redisReply *stamp) {
    return (Position){epoch, (uint64_t)reply_number(number), hex_value(reply_text(stamp))};
}

static void cast_doubt(Fleet *fleet) {
    Time within = fleet->redis.config->recheck_within;
    /* Nothing has been served yet, so a snapshot's entries get no benefit of the doubt. */
    ledger_doubt(fleet->cache->ledger, fleet->has_started ? clock_now() + within : 0);
    if (!fleet->has_started)
        return;
    metric_add(METRIC_PURGE_GAPS, 1);
    if (metric_read(METRIC_STORE_ENTRIES))
        log_info("purges may have been missed; entries will be revalidated within %g s",
                 time_in_seconds(within));
}

static void read_history(Fleet *fleet, const redisReply *reply, Position head) {
    Follower *follower = &fleet->follower;
    Position ours = follower->position;
    bool has_tail = reply_item(reply, REPLY_TAIL)->type == REDIS_REPLY_ARRAY;
    bool is_same_log = ours.epoch == head.epoch;
    ledger_restart(fleet->cache->ledger, head.epoch,
                   (uint64_t)reply_number(reply_item(reply, REPLY_FLOOR)));
    const redisReply *record;
    for (size_t i = 0; (record = reply_item(reply_item(reply, REPLY_HISTORY), i)); i++) {
        uint64_t number = (uint64_t)reply_number(reply_item(record, 0));
        Text list = reply_text(reply_item(record, 2));
        if (!has_tail && ours.epoch && (!is_same_log || number > ours.number))
            cache_purge(fleet->cache, list, number);
        else
            ledger_recall(fleet->cache->ledger, list, number);
    }
    if (!is_same_log || !has_tail)
        cast_doubt(fleet);
    advance(fleet, !has_tail ? head : is_same_log ? ours : (Position){.epoch = head.epoch});
    follower->has_history = true;
}

static void read_members(Fleet *fleet, const redisReply *members) {
    metric_set(METRIC_INSTANCES, reply_number(reply_item(members, 0)));
    pthread_mutex_lock(&fleet->instances_lock);
    buffer_clear(&fleet->instances);
    const redisReply *name;
    for (size_t i = 0; (name = reply_item(reply_item(members, 1), i)); i++)
        buffer_format(&fleet->instances, "%.*s\n", TEXT_ARGS(reply_text(name)));
    pthread_mutex_unlock(&fleet->instances_lock);
}

static void read_log(Fleet *fleet, const redisReply *reply) {
    Follower *follower = &fleet->follower;
    uint64_t epoch = hex_value(reply_text(reply_item(reply, REPLY_EPOCH)));
    Position head =
        position_of(epoch, reply_item(reply, REPLY_NUMBER), reply_item(reply, REPLY_STAMP));
    if (reply_item(reply, REPLY_HISTORY)->type == REDIS_REPLY_ARRAY)
        read_history(fleet, reply, head);
    const redisReply *record;
    for (size_t i = 0; (record = reply_item(reply_item(reply, REPLY_TAIL), i)); i++)
        apply_if_next(fleet, position_of(epoch, reply_item(record, 0), reply_item(record, 1)),
                      reply_text(reply_item(record, 2)));
    read_members(fleet, reply_item(reply, REPLY_MEMBERS));
    follower->must_reset &= !follower->is_resetting;
    follower->is_behind |= follower->position.number < head.number;
    follower->is_current |= follower->position.number >= head.number;
    publisher_replay(fleet);
    fleet_update(fleet, NULL);
}

static void on_reply(void *owner, const redisReply *reply) {
    Fleet *fleet = owner;
    Follower *follower = &fleet->follower;
    if (fleet->is_stopping)
        return;
    timer_set(&follower->timer, poll_interval);
    if (!reply || (!follower->is_subscribing && !reply_item(reply, REPLY_MEMBERS))) {
        follower->is_subscribed = follower->is_current = false;
        /* While starting, the links may simply not be up yet; their own failure is reported. */
        fleet_update(fleet, *fleet->redis.last_error ? fleet->redis.last_error
                            : fleet->has_started     ? "no answer"
                                                     : NULL);
        if (follower->is_behind)
            timer_set(&follower->timer, 10 * MILLISECOND);
        return;
    }
    *fleet->redis.last_error = '\0';
    if (!follower->is_subscribing)
        read_log(fleet, reply);
    if (follower->is_subscribing || follower->is_behind)
        follower_poll(fleet);
}

void follower_start(Fleet *fleet) {
    Follower *follower = &fleet->follower;
    follower->position = ledger_position(fleet->cache->ledger);
    redis_call_init(&follower->call, &fleet->redis, on_reply, fleet);
    timer_init(&follower->timer, fleet->redis.loop, follower_poll, fleet);
}

void follower_leave(Fleet *fleet) {
    Command command = {0};
    log_command_start(fleet, &command, "leave");
    command_add(&command, buffer_text(&fleet->name));
    redis_send(&fleet->follower.call, &command);
}
