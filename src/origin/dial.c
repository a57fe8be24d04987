#include "origin/dial.h"

#include "base/machine.h"

#include <errno.h>
#include <stdio.h>

static const Time first_patience = 500 * MILLISECOND;
static const Time look_up_patience = SECOND;
static const Time backlog_pause = 10 * MILLISECOND;

static void move(Dial *dial, DialState state) {
    static const unsigned legal[] = {
        [DIAL_CHOOSING] = STATE(DIAL_RESOLVING) | STATE(DIAL_CONNECTING) | STATE(DIAL_DONE),
        [DIAL_RESOLVING] = STATE(DIAL_CHOOSING) | STATE(DIAL_DONE),
        [DIAL_CONNECTING] = STATE(DIAL_CHOOSING) | STATE(DIAL_SHAKING_HANDS) | STATE(DIAL_DONE),
        [DIAL_SHAKING_HANDS] = STATE(DIAL_CHOOSING) | STATE(DIAL_DONE),
        [DIAL_DONE] = 0,
    };
    MACHINE_MOVE(dial->state, state, legal);
    alarm_cancel(&dial->alarm);
    list_remove(&dial->waiter.link);
}

static Time deadline_of(const Dial *dial) {
    return dial->started_at + dial->outgoing->upstream->connect_timeout;
}

static void succeed(Dial *dial, OriginConnection *connection, bool is_reused) {
    dial->connection = NULL;
    move(dial, DIAL_DONE);
    dial->on_done(dial->owner, &(DialResult){connection, is_reused});
}

static void fail(Dial *dial, Reason failure, const char *cause) {
    dial->failure = failure;
    dial->cause = cause;
    move(dial, DIAL_DONE);
    alarm_set_soon(&dial->alarm);
}

/* The cause may belong to the connection, so it is copied to where it lasts until the next. */
static void note_refusal(Dial *dial, Peer *peer, const char *what, const char *cause) {
    Time now = clock_now();
    snprintf(dial->pool->refusal, sizeof dial->pool->refusal, "%s: %s", what, cause);
    peer->refused_at = MAX(now, dial->started_at + 1);
    pool_avoid(dial->pool, peer, now);
}

static void hang_up(Dial *dial) {
    if (dial->connection)
        pool_close(dial->connection);
    dial->connection = NULL;
}

static void shake_hands(Dial *dial) {
    Pool *pool = dial->pool;
    move(dial, DIAL_SHAKING_HANDS);
    alarm_set(&dial->alarm, deadline_of(dial));
    if ((!pool->curl && !(pool->curl = libcurl_context_new(pool->transport->loop))) ||
        !channel_shake_hands(&dial->connection->channel, pool->curl, dial->outgoing->upstream,
                             dial->endpoint)) {
        hang_up(dial);
        fail(dial, REASON_NO_MEMORY, "out of memory");
    }
}

static void on_step(void *owner, const char *fault) {
    Dial *dial = owner;
    bool is_connecting = dial->state == DIAL_CONNECTING;
    bool needs_libcurl =
        dial->endpoint->is_secure || (dial->outgoing->upstream->proxy.size &&
                                      !outgoing_is_for_proxy(dial->outgoing, dial->endpoint));
    if (fault) {
        note_refusal(dial, dial->connection->peer,
                     is_connecting ? "cannot connect" : "the handshake failed", fault);
        hang_up(dial);
        move(dial, DIAL_CHOOSING);
        alarm_set_soon(&dial->alarm);
    } else if (is_connecting && needs_libcurl) {
        shake_hands(dial);
    } else {
        succeed(dial, dial->connection, false);
    }
}

static void connect_to(Dial *dial, Peer *peer, Time now) {
    static const ChannelEvents events = {.on_step = on_step};
    int error;
    if ((dial->connection = pool_connect(dial->pool, peer, &error))) {
        dial->connection->channel.events = &events;
        dial->connection->channel.owner = dial;
        move(dial, DIAL_CONNECTING);
        alarm_set(&dial->alarm, MIN(pool_has_several(dial->pool) ? now + dial->patience : NEVER,
                                    deadline_of(dial)));
    } else if (error == ENOMEM || error == ENOBUFS) {
        fail(dial, REASON_NO_MEMORY, "out of memory");
    } else if (error == EMFILE || error == ENFILE) {
        fail(dial, REASON_OVERLOADED, "no descriptor is left for it; raise the descriptor limit");
    } else if (error == EAGAIN) {
        /* A unix socket whose backlog is full does not make us wait, as TCP does. */
        alarm_set(&dial->alarm, now + backlog_pause);
    } else {
        note_refusal(dial, peer, "cannot connect", strerror(error));
        alarm_set_soon(&dial->alarm);
    }
}

/* The loop may not have seen a close or stray bytes yet. Looking costs a system call, so it is only
 * for a request that cannot be repeated, or where a body may have followed. */
static OriginConnection *take_idle(const Dial *dial, Peer *peer) {
    const Outgoing *outgoing = dial->outgoing;
    bool must_look = !outgoing->upload->has_ended || !method_is_idempotent(outgoing->method);
    OriginConnection *connection = outgoing->is_tunnel ? NULL : pool_take_idle(peer);
    while (connection && (must_look || connection->omission) && !pool_finds_quiet(connection)) {
        pool_close(connection);
        connection = pool_take_idle(peer);
    }
    return connection;
}

static void look_up(Dial *dial, Time since, Time now) {
    move(dial, DIAL_RESOLVING);
    dial->looked_up_at = since;
    alarm_set(&dial->alarm, MIN(list_is_empty(&dial->pool->peers) ? NEVER : now + look_up_patience,
                                deadline_of(dial)));
    pool_look_up(dial->pool, &dial->waiter, since);
}

static void fail_to_resolve(Dial *dial, const char *why) {
    snprintf(dial->pool->refusal, sizeof dial->pool->refusal, "cannot resolve %s: %s",
             dial->endpoint->next_host.at, why ? why : "out of memory");
    fail(dial, why ? REASON_UNREACHABLE : REASON_NO_MEMORY, dial->pool->refusal);
}

static void choose(Dial *dial, Time now) {
    Pool *pool = dial->pool;
    if (!dial->looked_up_at && !pool_knows_addresses(pool, now)) {
        look_up(dial, now - SECOND, now);
        return;
    }
    Peer *peer = pool_choose(pool, dial->started_at, now);
    OriginConnection *idle = peer ? take_idle(dial, peer) : NULL;
    if (idle)
        succeed(dial, idle, true);
    else if (peer)
        connect_to(dial, peer, now);
    else if (list_is_empty(&pool->peers))
        fail_to_resolve(dial, pool->name_fault);
    else if (pool->query.name && dial->looked_up_at < dial->started_at)
        look_up(dial, now, now); /* Every address refuses, so the name may have moved. */
    else
        fail(dial, REASON_UNREACHABLE, pool->refusal);
}

static void on_alarm(void *owner) {
    Dial *dial = owner;
    Time now = clock_now();
    if (dial->state == DIAL_DONE) {
        dial->on_done(dial->owner, &(DialResult){.failure = dial->failure, .cause = dial->cause});
        return;
    }
    if (dial->connection) {
        pool_avoid(dial->pool, dial->connection->peer, now);
        dial->patience *= 2;
        hang_up(dial);
    }
    if (now < deadline_of(dial)) {
        if (dial->state != DIAL_CHOOSING)
            move(dial, DIAL_CHOOSING);
        choose(dial, now);
    } else if (dial->state == DIAL_RESOLVING) {
        fail_to_resolve(dial, "no answer within connect_timeout");
    } else {
        if (dial->pool->query.name)
            pool_look_up(dial->pool, NULL, now);
        fail(dial, REASON_UNREACHABLE, "cannot connect within connect_timeout");
    }
}

void dial_start(Dial *dial, Time now) {
    alarm_init(&dial->alarm, &dial->pool->transport->alarms, on_alarm, dial);
    dial->waiter.alarm = &dial->alarm;
    dial->started_at = now;
    dial->patience = first_patience;
    choose(dial, now);
}

void dial_stop(Dial *dial) {
    hang_up(dial);
    if (dial->state != DIAL_DONE)
        move(dial, DIAL_DONE);
    alarm_cancel(&dial->alarm);
}
