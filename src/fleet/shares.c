/* Keeps each limit's share in step with share.lua: each second, and much faster while it changes.
 * A request never waits on Redis for a slot that the share already covers. */
#include "fleet/parts.h"

#include "base/random.h"

#include <stdlib.h>

static const Time calm_interval = SECOND;
static const Time busy_interval = 25 * MILLISECOND;

typedef struct {
    List link;
    Fleet *fleet;
    Limit *limit;
    Key name;
    RedisCall call;
    Timer timer;
    Task starved;
    int64_t reported;
    bool has_been_granted, must_report;
} Share;

static void send_report(Share *share, int64_t cap, int64_t held, int64_t wanted) {
    Fleet *fleet = share->fleet;
    Text log_key = buffer_text(&fleet->log_key);
    Command command = {0};
    command_start_script(&command, SCRIPT_SHARE, 2);
    command_add_format(&command, "%.*s:shares:" HEX_FORMAT, TEXT_ARGS(log_key),
                       HEX(share->name.high));
    command_add_format(&command, "%.*s:sharers:" HEX_FORMAT, TEXT_ARGS(log_key),
                       HEX(share->name.high));
    command_add_format(&command, HEX_FORMAT, HEX(fleet->id));
    command_add_announcement(&command, &fleet->redis, log_key);
    command_add_format(&command, "%lld", (long long)cap);
    command_add_format(&command, "%lld", (long long)held);
    command_add_format(&command, "%lld", (long long)wanted);
    command_add_format(&command, "%.3f", 0.999 * random_fraction());
    share->reported = held;
    redis_send(&share->call, &command);
}

static void report(void *owner) {
    Share *share = owner;
    share->must_report = share->call.is_busy;
    if (share->call.is_busy || !share->fleet->is_sharing || share->fleet->is_stopping)
        return;
    LimitState state = limit_read(share->limit);
    if (state.cap && (!state.is_retired || state.active || state.queued))
        send_report(share, state.cap, MAX(MIN(state.share, state.cap), state.active),
                    state.active + state.queued);
    else
        timer_set(&share->timer, calm_interval);
}

/* An instance that has never heard from Redis is on its own. None is ever left with nothing. */
static void go_without_redis(Share *share) {
    if (!share->has_been_granted)
        limit_set_share(share->limit, SHARE_WHOLE);
    else if (!limit_read(share->limit).share)
        limit_set_share(share->limit, 1);
}

static void on_grant(void *owner, const redisReply *reply) {
    Share *share = owner;
    if (share->fleet->is_stopping)
        return;
    if (!reply) {
        go_without_redis(share);
        timer_set(&share->timer, calm_interval);
        return;
    }
    int64_t granted = reply_number(reply_item(reply, 0));
    share->has_been_granted = true;
    limit_set_share(share->limit, granted);
    LimitState state = limit_read(share->limit);
    bool is_settled =
        !state.queued && granted >= reply_number(reply_item(reply, 1)) && state.active <= granted;
    if (share->must_report || MAX(granted, state.active) < share->reported)
        report(share);
    else
        timer_set(&share->timer, is_settled ? calm_interval : busy_interval);
}

void shares_on_nudge(Fleet *fleet) {
    LIST_EACH (link, &fleet->shares)
        report(OWNER_OF(link, Share, link));
}

void shares_on_sharing(Fleet *fleet, bool is_sharing) {
    LIST_EACH (link, &fleet->shares) {
        Share *share = OWNER_OF(link, Share, link);
        if (is_sharing)
            report(share);
        else
            go_without_redis(share);
    }
}

void shares_leave(Fleet *fleet) {
    LIST_EACH (link, &fleet->shares)
        send_report(OWNER_OF(link, Share, link), 0, 0, 0);
}

static void enlist(void *owner) {
    Share *share = owner;
    Fleet *fleet = share->fleet;
    redis_call_init(&share->call, &fleet->redis, on_grant, share);
    timer_init(&share->timer, fleet->redis.loop, report, share);
    list_append(&fleet->shares, &share->link);
    if (fleet->is_sharing)
        limit_set_share(share->limit, 0);
    report(share);
}

bool fleet_share_limit(Fleet *fleet, Key name, Limit *limit) {
    Share *share = calloc(1, sizeof *share);
    if (!share)
        return false;
    *share = (Share){.fleet = fleet, .limit = limit, .name = name};
    task_init(&share->starved, fleet->redis.loop, report, share);
    limit->starved = &share->starved;
    loop_call(fleet->redis.loop, enlist, share);
    return true;
}
