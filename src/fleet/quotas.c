/* Keeps each limit's share in step with quota.lua: each second, and much faster while it changes.
 * A request never waits on Redis for a slot that the share already covers. */
#include "fleet/quotas.h"

#include "base/random.h"

#include <stdlib.h>

static const Time calm_interval = SECOND;
static const Time busy_interval = 25 * MILLISECOND;

typedef enum { QUOTAS_ALONE, QUOTAS_SHARING, QUOTAS_GIVEN_BACK } QuotasState;

struct Quotas {
    Redis *redis;
    Text log_key;
    uint64_t id;
    QuotasState state;
    List list;
};

typedef struct {
    List link;
    Quotas *quotas;
    Limit *limit;
    Key name;
    RedisCall call;
    Timer timer;
    Task starved;
    int64_t reported;
    bool has_been_granted, must_report;
} Quota;

static void send_report(Quota *quota, int64_t cap, int64_t held, int64_t wanted) {
    Quotas *quotas = quota->quotas;
    Text log_key = quotas->log_key;
    Command command = {0};
    command_start_script(&command, SCRIPT_QUOTA, 2);
    command_add_format(&command, "%.*s:shares:" HEX_FORMAT, TEXT_ARGS(log_key),
                       HEX(quota->name.high));
    command_add_format(&command, "%.*s:sharers:" HEX_FORMAT, TEXT_ARGS(log_key),
                       HEX(quota->name.high));
    command_add_format(&command, HEX_FORMAT, HEX(quotas->id));
    command_add_announcement(&command, quotas->redis, log_key);
    command_add_format(&command, "%lld", (long long)cap);
    command_add_format(&command, "%lld", (long long)held);
    command_add_format(&command, "%lld", (long long)wanted);
    command_add_format(&command, "%.3f", 0.999 * random_fraction());
    quota->reported = held;
    redis_send(&quota->call, &command);
}

static void report(void *owner) {
    Quota *quota = owner;
    quota->must_report = quota->call.is_busy;
    if (quota->call.is_busy || quota->quotas->state != QUOTAS_SHARING)
        return;
    LimitState state = limit_read(quota->limit);
    if (state.cap && (!state.is_retired || state.active || state.queued))
        send_report(quota, state.cap, MAX(MIN(state.quota, state.cap), state.active),
                    state.active + state.queued);
    else
        timer_set(&quota->timer, calm_interval);
}

/* An instance that has never heard from Redis is on its own. None is ever left with nothing. */
static void go_without_redis(Quota *quota) {
    if (!quota->has_been_granted)
        limit_set_quota(quota->limit, QUOTA_WHOLE);
    else if (!limit_read(quota->limit).quota)
        limit_set_quota(quota->limit, 1);
}

static void on_grant(void *owner, const redisReply *reply) {
    Quota *quota = owner;
    if (quota->quotas->state == QUOTAS_GIVEN_BACK)
        return;
    if (!reply) {
        go_without_redis(quota);
        timer_set(&quota->timer, calm_interval);
        return;
    }
    int64_t granted = reply_number(reply_item(reply, 0));
    quota->has_been_granted = true;
    limit_set_quota(quota->limit, granted);
    LimitState state = limit_read(quota->limit);
    bool is_settled =
        !state.queued && granted >= reply_number(reply_item(reply, 1)) && state.active <= granted;
    if (quota->must_report || MAX(granted, state.active) < quota->reported)
        report(quota);
    else
        timer_set(&quota->timer, is_settled ? calm_interval : busy_interval);
}

void quotas_report(Quotas *quotas) {
    LIST_EACH (link, &quotas->list)
        report(OWNER_OF(link, Quota, link));
}

void quotas_set_sharing(Quotas *quotas, bool is_sharing) {
    if (quotas->state == QUOTAS_GIVEN_BACK)
        return;
    quotas->state = is_sharing ? QUOTAS_SHARING : QUOTAS_ALONE;
    LIST_EACH (link, &quotas->list) {
        Quota *quota = OWNER_OF(link, Quota, link);
        if (is_sharing)
            report(quota);
        else
            go_without_redis(quota);
    }
}

void quotas_give_back(Quotas *quotas) {
    quotas->state = QUOTAS_GIVEN_BACK;
    LIST_EACH (link, &quotas->list)
        send_report(OWNER_OF(link, Quota, link), 0, 0, 0);
}

static void enlist(void *owner) {
    Quota *quota = owner;
    Quotas *quotas = quota->quotas;
    redis_call_init(&quota->call, quotas->redis, on_grant, quota);
    timer_init(&quota->timer, quotas->redis->loop, report, quota);
    list_append(&quotas->list, &quota->link);
    if (quotas->state == QUOTAS_SHARING)
        limit_set_quota(quota->limit, 0);
    report(quota);
}

Quotas *quotas_new(Redis *redis, Text log_key, uint64_t id) {
    Quotas *quotas = malloc(sizeof *quotas);
    if (quotas) {
        *quotas = (Quotas){.redis = redis, .log_key = log_key, .id = id};
        list_init(&quotas->list);
    }
    return quotas;
}

bool quotas_add(Quotas *quotas, Key name, Limit *limit) {
    Quota *quota = calloc(1, sizeof *quota);
    if (!quota)
        return false;
    *quota = (Quota){.quotas = quotas, .limit = limit, .name = name};
    task_init(&quota->starved, quotas->redis->loop, report, quota);
    limit->starved = &quota->starved;
    loop_call(quotas->redis->loop, enlist, quota);
    return true;
}
