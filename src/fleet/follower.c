/* Purges arrive by pub/sub, which may drop them. Their numbers show a gap, and a poll each second
 * shows a loss that no later message does; either way the log fills it in. */
#include "fleet/follower.h"

#include "base/random.h"

#include <assert.h>
#include <stdlib.h>

static const Time poll_interval = SECOND;

typedef enum {
    FOLLOWER_UNSUBSCRIBED,
    FOLLOWER_SUBSCRIBING,
    FOLLOWER_WAITING, /* for a message, or the next poll */
    FOLLOWER_POLLING,
    FOLLOWER_RECALLING, /* reading old tag and prefix purges, to judge the entries in Redis by */
    FOLLOWER_GONE,
} FollowerState;

typedef enum { RESET_NONE, RESET_DUE, RESET_SENT } Reset;

/* The items of log.lua's replies. */
enum { REPLY_EPOCH, REPLY_FLEET };
enum { POLL_NUMBER = 2, POLL_STAMP, POLL_TAIL };
enum { RECALL_TAG_FLOOR = 2, RECALL_PREFIX_FLOOR, RECALL_RECORDS };

typedef struct {
    uint64_t done, last;
    uint64_t missed_after; /* later records are news to the entries here */
    Position next;         /* where following goes on */
} Recall;

struct Follower {
    const Log *log;
    Cache *cache;
    Text name;
    uint64_t id;
    const FollowerEvents *events;
    void *owner;
    FollowerState state;
    RedisCall call;
    Timer timer;
    Task first_write;
    Position position;
    Recall recall;
    Reset reset;
    atomic_bool has_seen_write;
    bool has_history, is_current;
    bool is_behind, has_lost_subscription; /* learnt while a call was under way */
};

static void move_to(Follower *follower, FollowerState next) {
    static const unsigned at_rest = 1 << FOLLOWER_UNSUBSCRIBED | 1 << FOLLOWER_WAITING;
    static const unsigned moves[] = {
        [FOLLOWER_UNSUBSCRIBED] = 1 << FOLLOWER_SUBSCRIBING | 1 << FOLLOWER_GONE,
        [FOLLOWER_SUBSCRIBING] = at_rest,
        [FOLLOWER_WAITING] = 1 << FOLLOWER_POLLING | 1 << FOLLOWER_SUBSCRIBING | 1 << FOLLOWER_GONE,
        [FOLLOWER_POLLING] = at_rest | 1 << FOLLOWER_RECALLING,
        [FOLLOWER_RECALLING] = at_rest,
        [FOLLOWER_GONE] = 0,
    };
    assert(moves[follower->state] & 1U << next);
    follower->state = next;
}

static void start_command(const Follower *follower, Command *command, const char *action) {
    log_command_start(follower->log, command, action);
    command_add(command, follower->name);
    command_add_format(command, HEX_FORMAT, HEX(follower->id));
    command_add_format(command, "%d", (int)follower->has_seen_write);
}

static void send_poll(Follower *follower) {
    Command command = {0};
    if (follower->reset)
        follower->reset = RESET_SENT;
    start_command(follower, &command, "follow");
    command_add_format(&command, HEX_FORMAT, HEX(follower->position.epoch));
    command_add_format(&command, "%llu", (unsigned long long)follower->position.number);
    command_add_format(&command, HEX_FORMAT, HEX(follower->position.stamp));
    command_add_format(&command, "%d", follower->reset == RESET_SENT);
    redis_send(&follower->call, &command);
}

static void send_recall(Follower *follower) {
    Command command = {0};
    start_command(follower, &command, "recall");
    command_add_format(&command, "%llu", (unsigned long long)follower->recall.done);
    redis_send(&follower->call, &command);
}

/* Subscribing comes first, so that nothing falls between the poll and the first message. */
static void poll_log(void *owner) {
    Follower *follower = owner;
    follower->is_behind = follower->call.is_busy;
    if (follower->call.is_busy || follower->state == FOLLOWER_GONE)
        return;
    if (follower->state == FOLLOWER_UNSUBSCRIBED || follower->has_lost_subscription) {
        follower->has_lost_subscription = false;
        move_to(follower, FOLLOWER_SUBSCRIBING);
        redis_subscribe(&follower->call, follower->log->key);
    } else {
        move_to(follower, FOLLOWER_POLLING);
        send_poll(follower);
    }
}

static void advance(Follower *follower, Position position) {
    follower->position = position;
    ledger_advance(follower->cache->ledger, position);
}

static void apply_if_next(Follower *follower, Position position, Text list) {
    const Position *ours = &follower->position;
    if (position.epoch == ours->epoch && position.number == ours->number + 1) {
        cache_purge(follower->cache, list, position.number);
        advance(follower, position);
    }
}

/* Until a poll has compared the logs after a break, the next number may be of another history. */
bool follower_take(Follower *follower, Position position, Text list) {
    if (follower->is_current)
        apply_if_next(follower, position, list);
    if (position.epoch == follower->position.epoch && position.number <= follower->position.number)
        return true;
    poll_log(follower);
    return false;
}

void follower_hear(Follower *follower, Text message) {
    Position position = {0};
    int64_t number = 0;
    follower->has_lost_subscription |= !message.at;
    position.epoch = hex_value(text_cut(&message, ' '));
    text_to_number(text_cut(&message, ' '), &number);
    position.number = (uint64_t)number;
    position.stamp = hex_value(text_cut(&message, ' '));
    follower_take(follower, position, message);
}

static uint64_t number_at(const redisReply *reply, size_t index) {
    return (uint64_t)reply_number(reply_item(reply, index));
}

static uint64_t hex_at(const redisReply *reply, size_t index) {
    return hex_value(reply_text(reply_item(reply, index)));
}

/* For a first poll, another log, or a gap. True if old purges must be read before going on. */
static bool rejoin(Follower *follower, Position head, bool has_tail) {
    Position ours = follower->position;
    bool is_same_log = ours.epoch == head.epoch;
    ledger_restart(follower->cache->ledger, head.epoch, 0);
    if (!is_same_log || !has_tail)
        follower->events->on_gap(follower->owner);
    follower->recall = (Recall){.last = head.number, .missed_after = UINT64_MAX, .next = ours};
    if (!has_tail) {
        follower->recall.next = head;
        if (ours.epoch)
            follower->recall.missed_after = is_same_log ? ours.number : 0;
    } else if (!is_same_log) {
        follower->recall.next = (Position){.epoch = head.epoch};
    }
    follower->has_history = !follower->recall.next.number;
    if (follower->has_history)
        advance(follower, follower->recall.next);
    return !follower->has_history;
}

static FollowerState read_poll(Follower *follower, const redisReply *reply) {
    Position head = {hex_at(reply, REPLY_EPOCH), number_at(reply, POLL_NUMBER),
                     hex_at(reply, POLL_STAMP)};
    const redisReply *tail = reply_item(reply, POLL_TAIL);
    bool has_tail = tail->type == REDIS_REPLY_ARRAY;
    if (follower->reset == RESET_SENT)
        follower->reset = RESET_NONE;
    if ((!follower->has_history || !has_tail || head.epoch != follower->position.epoch) &&
        rejoin(follower, head, has_tail)) {
        follower->is_current = false;
        return FOLLOWER_RECALLING;
    }
    const redisReply *record;
    for (size_t i = 0; (record = reply_item(tail, i)); i++)
        apply_if_next(follower, (Position){head.epoch, number_at(record, 0), hex_at(record, 1)},
                      reply_text(reply_item(record, 2)));
    follower->is_behind |= follower->position.number < head.number;
    follower->is_current |= follower->position.number >= head.number;
    return FOLLOWER_WAITING;
}

static void recall_records(Follower *follower, Text records) {
    Recall *recall = &follower->recall;
    while (records.size) {
        uint64_t number = text_take_binary(&records, 8);
        size_t size = text_take_binary(&records, 2);
        Text list = text_first(records, size);
        records = text_after(records, size);
        if (number <= recall->done)
            continue;
        recall->done = number;
        if (number > recall->last)
            return;
        if (number > recall->missed_after)
            cache_purge(follower->cache, list, number);
        else
            ledger_recall(follower->cache->ledger, list, number);
    }
}

static FollowerState read_recall(Follower *follower, const redisReply *reply) {
    Recall *recall = &follower->recall;
    uint64_t done = recall->done;
    follower->is_behind = true;
    if (hex_at(reply, REPLY_EPOCH) != recall->next.epoch)
        return FOLLOWER_WAITING;
    ledger_raise_floor(follower->cache->ledger, PURGE_TAG, number_at(reply, RECALL_TAG_FLOOR));
    ledger_raise_floor(follower->cache->ledger, PURGE_PREFIX,
                       number_at(reply, RECALL_PREFIX_FLOOR));
    recall_records(follower, reply_text(reply_item(reply, RECALL_RECORDS)));
    if (recall->done > done && recall->done < recall->last)
        return FOLLOWER_RECALLING;
    follower->has_history = true;
    advance(follower, recall->next);
    return FOLLOWER_WAITING;
}

static void read_answer(Follower *follower, const redisReply *reply) {
    const redisReply *fleet = reply_item(reply, REPLY_FLEET);
    follower->events->on_members(follower->owner, (int64_t)number_at(fleet, 0),
                                 reply_item(fleet, 1));
    /* Every member remembers it, in case Redis does not. */
    if (number_at(fleet, 2))
        follower->has_seen_write = true;
    FollowerState next =
        (follower->state == FOLLOWER_POLLING ? read_poll : read_recall)(follower, reply);
    if (next != follower->state)
        move_to(follower, next);
    if (next == FOLLOWER_RECALLING)
        send_recall(follower);
    follower->events->on_poll(follower->owner, false);
}

static void on_reply(void *owner, const redisReply *reply) {
    Follower *follower = owner;
    if (follower->state == FOLLOWER_GONE)
        return;
    bool is_subscribing = follower->state == FOLLOWER_SUBSCRIBING;
    if (!reply || (!is_subscribing && !reply_item(reply, POLL_TAIL))) {
        move_to(follower, FOLLOWER_UNSUBSCRIBED);
        follower->is_current = false;
        timer_set(&follower->timer, follower->is_behind ? 10 * MILLISECOND : poll_interval);
        follower->events->on_poll(follower->owner, true);
        return;
    }
    timer_set(&follower->timer, poll_interval);
    if (is_subscribing)
        move_to(follower, FOLLOWER_WAITING);
    else
        read_answer(follower, reply);
    if (is_subscribing || follower->is_behind)
        poll_log(follower);
}

Follower *follower_new(const Log *log, Cache *cache, Text name, const FollowerEvents *events,
                       void *owner) {
    Follower *follower = malloc(sizeof *follower);
    if (!follower)
        return NULL;
    *follower = (Follower){log,
                           cache,
                           name,
                           random_number(),
                           events,
                           owner,
                           .position = ledger_position(cache->ledger)};
    redis_call_init(&follower->call, log->redis, on_reply, follower);
    timer_init(&follower->timer, log->redis->loop, poll_log, follower);
    task_init(&follower->first_write, log->redis->loop, poll_log, follower);
    return follower;
}

const Position *follower_position(const Follower *follower) {
    return &follower->position;
}

bool follower_is_current(const Follower *follower) {
    return follower->is_current;
}

void follower_reconnect(Follower *follower, bool is_down) {
    follower->has_lost_subscription = true;
    follower->is_current &= !is_down;
    timer_set(&follower->timer, 0);
}

void follower_reset(Follower *follower) {
    follower->reset = RESET_DUE;
}

bool follower_must_reset(const Follower *follower) {
    return follower->reset != RESET_NONE;
}

void follower_note_write(Follower *follower) {
    if (!follower->has_seen_write && !atomic_exchange(&follower->has_seen_write, true))
        task_post(&follower->first_write);
}

void follower_leave(Follower *follower, bool owes_purges) {
    Command command = {0};
    move_to(follower, FOLLOWER_GONE);
    start_command(follower, &command, "leave");
    command_add_format(&command, "%d", owes_purges);
    redis_send(&follower->call, &command);
}
