/* rate.lua gives each request its turn. Between requests, each limit keeps a recent copy of what
 * the fleet has spent, so that it can go on alone when Redis fails, and can restore what Redis
 * loses. */
#include "fleet/rates.h"

#include <assert.h>
#include <jansson.h>
#include <stdlib.h>

static const Time sync_interval = 200 * MILLISECOND;
/* The others may take this long to find Redis again, and to say what they have spent. */
static const Time rejoin_time_max = 4 * SECOND;
/* In a window this short, the copy may lack so much that it is taken to be full. */
static const Time short_window_max = 2 * SECOND;

typedef enum { SHARE_IN_TOUCH, SHARE_ALONE, SHARE_REJOINING } ShareState;

enum { SYNC_INSTANCES, SYNC_REMAINING, SYNC_UNTIL, SYNC_IS_FIRM, SYNC_METERS };

typedef struct {
    const Log *log;
    Rate *rate;
    Key name;
    ShareState state;
    Time lost_at, rejoins_at;
    RedisCall call;
    Timer timer;
    Task changed;
    bool must_restore, must_repeat;
    /* What the call under way has sent. */
    struct {
        Time length;
        int64_t own_total;
    } sent[RATE_WINDOWS_MAX];
    bool has_sent_news, has_sent_copy;
} Share;

typedef struct {
    RedisCall call;
    RateOrder *order;
} Take;

static void move_to(Share *share, ShareState next) {
    assert(next == SHARE_ALONE || next == (share->state + 1) % 3);
    share->state = next;
    share->rate->is_shared = next == SHARE_IN_TOUCH;
}

static void go_alone(Share *share) {
    Time now = clock_now();
    if (share->state == SHARE_IN_TOUCH) {
        Budget *budget = rate_lock(share->rate);
        for (size_t i = 0; budget->instances > 1 && i < budget->count; i++) {
            Account *account = &budget->accounts[i];
            /* Turns that the copy lacks come after the last one that it has. */
            Time last = MAX(now, meter_time_leaving(&account->shared, 0) + sync_interval);
            if (account->window.length <= short_window_max)
                meter_add(&account->shared, account->window.length,
                          (MeterMark){last, account->window.count});
        }
        rate_unlock(share->rate);
        share->lost_at = now;
    }
    share->must_restore = true;
    move_to(share, SHARE_ALONE);
    if (!timer_is_set(&share->timer))
        timer_set(&share->timer, sync_interval);
}

static json_int_t milliseconds(Time time) {
    return (time + (time > 0 ? MILLISECOND - 1 : 0)) / MILLISECOND;
}

static int64_t number_at(const redisReply *reply, size_t index) {
    static const int64_t bound = (int64_t)1 << 40;
    return MAX(-bound, MIN(reply_number(reply_item(reply, index)), bound));
}

static void add_key(Command *command, const Share *share) {
    command_add_format(command, "%.*s:rate:" HEX_FORMAT, TEXT_ARGS(share->log->key),
                       HEX(share->name.high));
}

/* Without memory the command fails, like any other. */
static void send_order(RedisCall *call, Command *command, const char *action, json_t *order) {
    char *text = json_dumps(order, JSON_COMPACT);
    command_add(command, text_of(action));
    command_add(command, text_of(text));
    free(text);
    json_decref(order);
    redis_send(call, command);
}

/* Takes both over, and gives NULL if anything has failed. */
static json_t *append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *meter_json(const Meter *meter, Time now) {
    json_t *marks = json_array();
    for (size_t i = 0; i < meter->count; i++)
        marks = append(marks, json_pack("[I, I]", milliseconds(meter->marks[i].at - now),
                                        (json_int_t)meter->marks[i].count));
    return marks;
}

static json_t *account_json(const Account *account, bool with_copy, Time now) {
    int64_t unreported = account->own_total - account->reported;
    return json_pack(
        "{s:I, s:I, s:I, s:o, s:I, s:o}", "length", milliseconds(account->window.length), "span",
        milliseconds(window_span(account->window)), "unreported", (json_int_t)unreported, "own",
        unreported ? meter_json(&account->own, now) : json_array(), "shared_total",
        (json_int_t)account->shared_total, "shared",
        with_copy ? meter_json(&account->shared, now) : json_false());
}

static void sync_now(void *owner) {
    Share *share = owner;
    share->must_repeat = share->call.is_busy;
    if (share->call.is_busy)
        return;
    Time now = clock_now();
    const Budget *budget = rate_lock(share->rate);
    Allowance allowance = budget->allowance;
    json_t *windows = json_array();
    share->has_sent_copy = share->must_restore;
    share->has_sent_news = atomic_exchange(&share->rate->has_news, false) ||
                           (share->must_restore && allowance.is_firm && allowance.until > now);
    memset(share->sent, 0, sizeof share->sent);
    for (size_t i = 0; i < budget->count; i++) {
        share->sent[i].length = budget->accounts[i].window.length;
        share->sent[i].own_total = budget->accounts[i].own_total;
        windows = append(windows, account_json(&budget->accounts[i], share->has_sent_copy, now));
    }
    rate_unlock(share->rate);
    json_t *told =
        share->has_sent_news
            ? json_pack("{s:I, s:I, s:b}", "remaining", (json_int_t)allowance.remaining, "until_",
                        milliseconds(allowance.until - now), "is_firm", allowance.is_firm)
            : NULL;
    Command command = {0};
    command_start_script(&command, SCRIPT_RATE, 2);
    add_key(&command, share);
    command_add_format(&command, "%.*s:members", TEXT_ARGS(share->log->key));
    send_order(&share->call, &command, "sync",
               json_pack("{s:o, s:o*}", "windows", windows, "allowance", told));
}

static void copy_meter(Account *account, const redisReply *reply, Time now) {
    account->shared_total = number_at(reply, 0);
    account->shared.count = 0;
    for (size_t i = 1; reply_item(reply, i + 1); i += 2)
        meter_add(&account->shared, account->window.length,
                  (MeterMark){now + number_at(reply, i) * MILLISECOND, number_at(reply, i + 1)});
    meter_keep(&account->own, account->own_total - account->reported);
}

static void read_sync(Share *share, const redisReply *reply, Time now) {
    Budget *budget = rate_lock(share->rate);
    share->must_restore = false;
    for (size_t i = 0; i < budget->count; i++) {
        Account *account = &budget->accounts[i];
        const redisReply *meter = reply_item(reply_item(reply, SYNC_METERS), i);
        if (account->window.length != share->sent[i].length)
            continue;
        account->reported = MAX(account->reported, share->sent[i].own_total);
        if (!share->has_sent_copy && number_at(meter, 0) < account->shared_total)
            share->must_restore = share->must_repeat = true;
        else if (share->state == SHARE_IN_TOUCH)
            copy_meter(account, meter, now);
    }
    if (share->state == SHARE_IN_TOUCH)
        budget->instances = MIN(number_at(reply, SYNC_INSTANCES), 10000);
    if (!share->rate->has_news)
        budget_obey(budget,
                    (Allowance){number_at(reply, SYNC_REMAINING),
                                now + number_at(reply, SYNC_UNTIL) * MILLISECOND,
                                number_at(reply, SYNC_IS_FIRM) != 0},
                    now);
    rate_unlock(share->rate);
}

static void on_synced(void *owner, const redisReply *reply) {
    Share *share = owner;
    Time now = clock_now();
    if (!reply_item(reply, SYNC_METERS)) {
        if (share->has_sent_news)
            share->rate->has_news = true;
        go_alone(share);
        return;
    }
    if (share->state == SHARE_ALONE) {
        share->rejoins_at = now + MIN(now - share->lost_at, rejoin_time_max);
        move_to(share, SHARE_REJOINING);
    } else if (share->state == SHARE_REJOINING && now >= share->rejoins_at) {
        move_to(share, SHARE_IN_TOUCH);
        share->must_repeat = true;
    }
    read_sync(share, reply, now);
    if (share->must_repeat)
        sync_now(share);
    else if (share->rate->has_windows || share->state != SHARE_IN_TOUCH)
        timer_set(&share->timer, sync_interval);
}

static json_t *window_json(const Account *account, RatePriority priority) {
    RateWindow window = account->window;
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:b}", "shared_total",
                     (json_int_t)account->shared_total, "length", milliseconds(window.length),
                     "span", milliseconds(window_span(window)), "tolerance",
                     (json_int_t)(window_tolerance(window) / MILLISECOND), "count",
                     (json_int_t)window.count, "limit", (json_int_t)window_limit(window, priority),
                     "is_paced", window_is_paced(window, priority));
}

static json_t *rate_json(const RateOrder *order, size_t level, Time now) {
    const RateQuery *query = &order->query;
    const Budget *budget = rate_lock(order->rates[level]);
    json_t *windows = json_array();
    for (size_t i = 0; i < budget->count; i++)
        windows = append(windows, window_json(&budget->accounts[i], query->priority));
    rate_unlock(order->rates[level]);
    Time booked_at = query->booked_at[level];
    return json_pack("{s:o, s:b, s:o}", "windows", windows, "obeys_origin",
                     level == RATE_OF_ROUTE && query->obeys_origin, "booked_at",
                     booked_at ? json_integer(milliseconds(booked_at - now)) : json_false());
}

static void on_taken(void *owner, const redisReply *reply) {
    Take *take = owner;
    RateOrder *order = take->order;
    int64_t verdict = number_at(reply, 0);
    order->is_answered = reply_item(reply, 1) && verdict >= RATE_BOOKED && verdict <= RATE_TOO_LATE;
    if (order->is_answered)
        order->answer =
            (RateAnswer){(RateVerdict)verdict, clock_now() + number_at(reply, 1) * MILLISECOND};
    for (size_t level = 0; !order->is_answered && level < RATE_LEVELS; level++)
        if (order->rates[level])
            go_alone(order->rates[level]->sharing.owner);
    free(take);
    task_post(&order->done);
}

static void take_turn(void *owner) {
    RateOrder *order = owner;
    const RateQuery *query = &order->query;
    Take *take = calloc(1, sizeof *take);
    if (!take) {
        task_post(&order->done);
        return;
    }
    Time now = clock_now();
    json_t *rates = json_array();
    Command command = {0};
    take->order = order;
    command_start_script(&command, SCRIPT_RATE,
                         order->rates[RATE_OF_ROUTE] && order->rates[RATE_OF_UPSTREAM] ? 2 : 1);
    for (size_t level = 0; level < RATE_LEVELS; level++) {
        if (!order->rates[level])
            continue;
        const Share *share = order->rates[level]->sharing.owner;
        redis_call_init(&take->call, share->log->redis, on_taken, take);
        add_key(&command, share);
        rates = append(rates, rate_json(order, level, now));
    }
    send_order(&take->call, &command, "take",
               json_pack("{s:o, s:b, s:I, s:I, s:I}", "rates", rates, "is_for_client",
                         query->priority == RATE_FOR_CLIENT, "earliest",
                         milliseconds(query->earliest - now), "latest",
                         milliseconds(query->latest - now), "lag", milliseconds(query->lag)));
}

static void submit(void *owner, RateOrder *order) {
    const Share *share = owner;
    task_init(&order->submit, share->log->redis->loop, take_turn, order);
    task_post(&order->submit);
}

static void enlist(void *owner) {
    Share *share = owner;
    redis_call_init(&share->call, share->log->redis, on_synced, share);
    timer_init(&share->timer, share->log->redis->loop, sync_now, share);
}

bool rates_share(const Log *log, Key name, Rate *rate) {
    Share *share = calloc(1, sizeof *share);
    if (!share)
        return false;
    *share = (Share){log, rate, name, SHARE_IN_TOUCH, .must_restore = true};
    task_init(&share->changed, log->redis->loop, sync_now, share);
    loop_call(log->redis->loop, enlist, share);
    rate->sharing = (RateSharing){submit, share, &share->changed};
    rate->is_shared = true;
    return true;
}
