#include "fleet/lease_state.h"

#include "base/metrics.h"
#include "base/random.h"

#include <stdio.h>
#include <stdlib.h>

/* The flight's side */

static void on_reply(void *owner, const redisReply *reply);

static void on_timer(void *owner) {
    ((Lease *)owner)->is_due = true;
    lease_proceed(owner);
}

Leases *leases_new(Redis *redis, Store *store, const Position *position) {
    Leases *leases = calloc(1, sizeof *leases);
    if (!leases || !table_init(&leases->channels)) {
        free(leases);
        return NULL;
    }
    leases->redis = redis;
    leases->store = store;
    leases->position = position;
    list_init(&leases->channel_list);
    return leases;
}

Lease *leases_start(Leases *leases, const LeaseOrder *order, Task *wake) {
    Lease *lease = malloc(sizeof *lease + order->url.size);
    if (!lease)
        return NULL;
    *lease = (Lease){.orders.look = true,
                     .wake = wake,
                     .leases = leases,
                     .order = *order,
                     .token = random_number()};
    char *cursor = lease->url_text;
    lease->order.url = text_place(&cursor, order->url);
    lease->url = purge_of(PURGE_URL, order->url, false);
    snprintf(lease->entry_id, sizeof lease->entry_id, HEX_FORMAT, HEX(order->known_id));
    pthread_mutex_init(&lease->lock, NULL);
    task_init(&lease->task, leases->redis->loop, lease_proceed, lease);
    task_post(&lease->task);
    return lease;
}

Answer lease_take_answer(Lease *lease) {
    pthread_mutex_lock(&lease->lock);
    Answer answer = lease->answer;
    lease->answer = (Answer){0};
    pthread_mutex_unlock(&lease->lock);
    return answer;
}

bool lease_has_waited(const Lease *lease) {
    return lease && lease->has_waited;
}

bool lease_is_in_date(const Lease *lease, Time now) {
    return now < lease->in_date_until;
}

bool lease_is_lost(const Lease *lease) {
    return lease->is_lost;
}

/* Posting under the lock keeps the fleet's thread from freeing the claim in between. */
static void post_and_unlock(Lease *lease) {
    task_post(&lease->task);
    pthread_mutex_unlock(&lease->lock);
}

void lease_look_past_entry(Lease *lease) {
    pthread_mutex_lock(&lease->lock);
    lease->orders.look = true;
    post_and_unlock(lease);
}

void lease_move(Lease *lease, Entry *entry) {
    pthread_mutex_lock(&lease->lock);
    lease->orders.move_to = entry_hold(entry);
    post_and_unlock(lease);
}

void lease_settle(Lease *lease, const Settlement *settlement) {
    pthread_mutex_lock(&lease->lock);
    lease->orders.settle = true;
    lease->orders.settlement = *settlement;
    entry_hold(settlement->entry);
    post_and_unlock(lease);
}

void lease_release(Lease *lease) {
    if (!lease)
        return;
    pthread_mutex_lock(&lease->lock);
    lease->orders.is_released = true;
    post_and_unlock(lease);
}

/* The fleet's side */

static void give(Lease *lease, Answer answer) {
    pthread_mutex_lock(&lease->lock);
    lease->answer = answer;
    if (lease->wake && !lease->orders.is_released)
        task_post(lease->wake);
    pthread_mutex_unlock(&lease->lock);
}

static void note_renewed(Lease *lease) {
    Time duration = lease->leases->redis->config->lease;
    lease->holds_lease = true;
    lease->in_date_until = lease->sent_at + duration;
    timer_set(&lease->timer, duration / 3);
}

static void note_lost(Lease *lease) {
    lease->holds_lease = false;
    lease->is_lost = true;
    lease->in_date_until = 0;
    metric_add(METRIC_LEASES_LOST, 1);
}

static void copy_word(char *to, size_t room, const redisReply *reply) {
    snprintf(to, room, "%.*s", TEXT_ARGS(reply_text(reply)));
}

static void look_again(Lease *lease) {
    lease->is_waiting = lease->is_due = true;
}

/* The announcement may have come before the subscription, so that is followed by another look. */
static void wait_for_holder(Lease *lease, Time left) {
    if (!atomic_exchange(&lease->has_waited, true)) {
        metric_add(METRIC_LEASES_AWAITED, 1);
        give(lease, (Answer){0});
    }
    lease->is_waiting = true;
    lease->step = STEP_SUBSCRIBE;
    timer_set(&lease->timer, MIN(left, lease->leases->redis->config->lease) + 5 * MILLISECOND);
    if (!lease->channel && channel_join(lease))
        look_again(lease);
}

static void on_looked(Lease *lease, const redisReply *reply, Text result) {
    Answer answer = {.kind = text_equal(result, TEXT("nothing")) ? ANSWER_NOTHING : ANSWER_ALONE};
    if (text_equal(result, TEXT("busy"))) {
        wait_for_holder(lease, MIN(reply_number(reply_item(reply, 1)), INT32_MAX) * MILLISECOND);
        return;
    }
    lease->is_waiting = lease->is_due = false;
    timer_cancel(&lease->timer);
    if (text_equal(result, TEXT("entry"))) {
        answer = lease_read_entry(lease, reply);
    } else if (text_equal(result, TEXT("note"))) {
        answer = lease_read_marker(reply);
    } else if (text_equal(result, TEXT("lease"))) {
        answer =
            (Answer){.kind = ANSWER_LEASE, .is_last_try = reply_number(reply_item(reply, 1)) != 0};
        copy_word(lease->generation, sizeof lease->generation, reply_item(reply, 2));
        copy_word(lease->entry_id, sizeof lease->entry_id, reply_item(reply, 3));
        channel_leave(lease);
        note_renewed(lease);
        metric_add(METRIC_LEASES_TAKEN, 1);
    }
    if (answer.kind)
        give(lease, answer);
    else
        look_again(lease);
}

static void on_reply(void *owner, const redisReply *reply) {
    Lease *lease = owner;
    Text result = reply_text(reply_item(reply, 0));
    bool is_lost = text_equal(result, TEXT("lost"));
    if (lease->step == STEP_LOOK) {
        on_looked(lease, reply, result);
    } else if (lease->step == STEP_SUBSCRIBE) {
        /* If it failed, the timer is left to bring each look. */
        if (reply)
            channel_confirm(lease);
        look_again(lease);
    } else if (lease->step == STEP_SETTLE) {
        if (is_lost)
            note_lost(lease);
        give(lease, (Answer){.kind = is_lost ? ANSWER_LOST
                                     : reply ? ANSWER_SETTLED
                                             : ANSWER_ALONE});
    } else if (is_lost) {
        note_lost(lease);
    } else if (reply) {
        if (lease->step == STEP_MOVE)
            copy_word(lease->entry_id, sizeof lease->entry_id, reply_item(reply, 3));
        note_renewed(lease);
    } else {
        timer_set(&lease->timer, lease->leases->redis->config->lease / 6);
    }
    lease_proceed(lease);
}

static void begin(Lease *lease, Step step) {
    lease->step = step;
    lease->sent_at = clock_now();
    lease->is_due = false;
}

static void settle(Lease *lease, const Settlement *settlement) {
    if (lease->holds_lease) {
        begin(lease, STEP_SETTLE);
        lease_send_settlement(lease, settlement);
    } else {
        give(lease, (Answer){.kind = lease->is_lost ? ANSWER_LOST : ANSWER_ALONE});
    }
    lease->holds_lease = false;
    timer_cancel(&lease->timer);
    entry_release(settlement->entry);
}

/* Takes the first order that is waiting, since only one command is out at a time. */
static Orders take_order(Lease *lease) {
    Orders *orders = &lease->orders;
    Orders next = {0};
    pthread_mutex_lock(&lease->lock);
    if (orders->look && (!orders->is_released || lease->order.purpose == LEASE_TO_CLEAR_MARKER)) {
        next.look = true;
        orders->look = false;
    } else if (orders->move_to) {
        next.move_to = orders->move_to;
        orders->move_to = NULL;
    } else if (orders->settle) {
        next = (Orders){.settle = true, .settlement = orders->settlement};
        orders->settle = false;
    } else {
        next.is_released = orders->is_released;
    }
    pthread_mutex_unlock(&lease->lock);
    return next;
}

static void lease_free(Lease *lease) {
    channel_leave(lease);
    timer_cancel(&lease->timer);
    task_cancel(&lease->task);
    entry_release(lease->answer.entry);
    pthread_mutex_destroy(&lease->lock);
    free(lease);
}

void lease_proceed(void *owner) {
    Lease *lease = owner;
    if (!lease->call.redis) {
        redis_call_init(&lease->call, lease->leases->redis, on_reply, lease);
        timer_init(&lease->timer, lease->leases->redis->loop, on_timer, lease);
    }
    while (!lease->call.is_busy) {
        Orders next = take_order(lease);
        if (next.settle || (next.is_released && lease->holds_lease)) {
            settle(lease, &next.settlement);
        } else if (next.is_released) {
            lease_free(lease);
            return;
        } else if (next.move_to) {
            begin(lease, STEP_MOVE);
            if (lease->holds_lease)
                lease_send_move(lease, next.move_to);
            entry_release(next.move_to);
        } else if (next.look || (lease->is_due && lease->is_waiting)) {
            begin(lease, STEP_LOOK);
            lease_send_look(lease);
        } else if (lease->is_due && lease->holds_lease) {
            begin(lease, STEP_RENEW);
            lease_send_renewal(lease);
        } else {
            return;
        }
    }
}
