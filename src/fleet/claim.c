#include "fleet/claim_state.h"

#include "base/metrics.h"
#include "base/random.h"

#include <stdio.h>
#include <stdlib.h>

/* The flight's side */

static void on_reply(void *owner, const redisReply *reply);

static void on_timer(void *owner) {
    ((Claim *)owner)->is_due = true;
    claim_proceed(owner);
}

Claim *claim_start(Fleet *fleet, const ClaimOrder *order, Task *wake) {
    Claim *claim = malloc(sizeof *claim + order->url.size);
    if (!claim)
        return NULL;
    *claim = (Claim){.orders.look = true,
                     .wake = wake,
                     .fleet = fleet,
                     .order = *order,
                     .token = random_number()};
    char *cursor = claim->url_text;
    claim->order.url = text_place(&cursor, order->url);
    claim->url = purge_of(PURGE_URL, order->url, false);
    snprintf(claim->entry_id, sizeof claim->entry_id, HEX_FORMAT, HEX(order->known_id));
    pthread_mutex_init(&claim->lock, NULL);
    task_init(&claim->task, fleet->redis.loop, claim_proceed, claim);
    task_post(&claim->task);
    return claim;
}

Answer claim_take_answer(Claim *claim) {
    pthread_mutex_lock(&claim->lock);
    Answer answer = claim->answer;
    claim->answer = (Answer){0};
    pthread_mutex_unlock(&claim->lock);
    return answer;
}

bool claim_has_waited(const Claim *claim) {
    return claim && claim->has_waited;
}

bool claim_is_in_date(const Claim *claim, Time now) {
    return now < claim->in_date_until;
}

bool claim_is_lost(const Claim *claim) {
    return claim->is_lost;
}

/* Posting under the lock keeps the fleet's thread from freeing the claim in between. */
static void post_and_unlock(Claim *claim) {
    task_post(&claim->task);
    pthread_mutex_unlock(&claim->lock);
}

void claim_look_past_entry(Claim *claim) {
    pthread_mutex_lock(&claim->lock);
    claim->orders.look = true;
    post_and_unlock(claim);
}

void claim_move(Claim *claim, Entry *entry) {
    pthread_mutex_lock(&claim->lock);
    claim->orders.move_to = entry_hold(entry);
    post_and_unlock(claim);
}

void claim_settle(Claim *claim, const Settlement *settlement) {
    pthread_mutex_lock(&claim->lock);
    claim->orders.settle = true;
    claim->orders.settlement = *settlement;
    entry_hold(settlement->entry);
    post_and_unlock(claim);
}

void claim_release(Claim *claim) {
    if (!claim)
        return;
    pthread_mutex_lock(&claim->lock);
    claim->orders.is_released = true;
    post_and_unlock(claim);
}

/* The fleet's side */

static void give(Claim *claim, Answer answer) {
    pthread_mutex_lock(&claim->lock);
    claim->answer = answer;
    if (!claim->orders.is_released)
        task_post(claim->wake);
    pthread_mutex_unlock(&claim->lock);
}

static void note_renewed(Claim *claim) {
    Time lease = claim->fleet->redis.config->lease;
    claim->holds_lease = true;
    claim->in_date_until = claim->sent_at + lease;
    timer_set(&claim->timer, lease / 3);
}

static void note_lost(Claim *claim) {
    claim->holds_lease = false;
    claim->is_lost = true;
    claim->in_date_until = 0;
    metric_add(METRIC_LEASES_LOST, 1);
}

static void copy_word(char *to, size_t room, const redisReply *reply) {
    snprintf(to, room, "%.*s", TEXT_ARGS(reply_text(reply)));
}

static void look_again(Claim *claim) {
    claim->is_waiting = claim->is_due = true;
}

/* The announcement may have come before the subscription, so that is followed by another look. */
static void wait_for_holder(Claim *claim, Time left) {
    if (!atomic_exchange(&claim->has_waited, true)) {
        metric_add(METRIC_LEASES_AWAITED, 1);
        give(claim, (Answer){0});
    }
    claim->is_waiting = true;
    claim->step = STEP_SUBSCRIBE;
    timer_set(&claim->timer, MIN(left, claim->fleet->redis.config->lease) + 5 * MILLISECOND);
    if (!claim->channel && channel_join(claim))
        look_again(claim);
}

static void on_looked(Claim *claim, const redisReply *reply, Text result) {
    Answer answer = {.kind = text_equal(result, TEXT("nothing")) ? ANSWER_NOTHING : ANSWER_ALONE};
    if (text_equal(result, TEXT("busy"))) {
        wait_for_holder(claim, MIN(reply_number(reply_item(reply, 1)), INT32_MAX) * MILLISECOND);
        return;
    }
    claim->is_waiting = claim->is_due = false;
    timer_cancel(&claim->timer);
    if (text_equal(result, TEXT("entry"))) {
        answer = lease_read_entry(claim, reply);
    } else if (text_equal(result, TEXT("note"))) {
        answer = lease_read_note(reply);
    } else if (text_equal(result, TEXT("lease"))) {
        answer =
            (Answer){.kind = ANSWER_LEASE, .is_last_try = reply_number(reply_item(reply, 1)) != 0};
        copy_word(claim->generation, sizeof claim->generation, reply_item(reply, 2));
        copy_word(claim->entry_id, sizeof claim->entry_id, reply_item(reply, 3));
        channel_leave(claim);
        note_renewed(claim);
        metric_add(METRIC_LEASES_TAKEN, 1);
    }
    if (answer.kind)
        give(claim, answer);
    else
        look_again(claim);
}

static void on_reply(void *owner, const redisReply *reply) {
    Claim *claim = owner;
    Text result = reply_text(reply_item(reply, 0));
    bool is_lost = text_equal(result, TEXT("lost"));
    if (claim->step == STEP_LOOK) {
        on_looked(claim, reply, result);
    } else if (claim->step == STEP_SUBSCRIBE) {
        /* If it failed, the timer is left to bring each look. */
        if (reply)
            channel_confirm(claim);
        look_again(claim);
    } else if (claim->step == STEP_SETTLE) {
        if (is_lost)
            note_lost(claim);
        give(claim, (Answer){.kind = is_lost ? ANSWER_LOST
                                     : reply ? ANSWER_SETTLED
                                             : ANSWER_ALONE});
    } else if (is_lost) {
        note_lost(claim);
    } else if (reply) {
        if (claim->step == STEP_MOVE)
            copy_word(claim->entry_id, sizeof claim->entry_id, reply_item(reply, 3));
        note_renewed(claim);
    } else {
        timer_set(&claim->timer, claim->fleet->redis.config->lease / 6);
    }
    claim_proceed(claim);
}

static void begin(Claim *claim, Step step) {
    claim->step = step;
    claim->sent_at = clock_now();
    claim->is_due = false;
}

static void settle(Claim *claim, const Settlement *settlement) {
    if (claim->holds_lease) {
        begin(claim, STEP_SETTLE);
        lease_send_settlement(claim, settlement);
    } else {
        give(claim, (Answer){.kind = claim->is_lost ? ANSWER_LOST : ANSWER_ALONE});
    }
    claim->holds_lease = false;
    timer_cancel(&claim->timer);
    entry_release(settlement->entry);
}

/* Takes the first order that is waiting, since only one command is out at a time. */
static Orders take_order(Claim *claim) {
    Orders *orders = &claim->orders;
    Orders next = {0};
    pthread_mutex_lock(&claim->lock);
    if (orders->look && (!orders->is_released || claim->order.purpose == CLAIM_TO_FORGET_NOTE)) {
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
    pthread_mutex_unlock(&claim->lock);
    return next;
}

static void claim_free(Claim *claim) {
    channel_leave(claim);
    timer_cancel(&claim->timer);
    task_cancel(&claim->task);
    entry_release(claim->answer.entry);
    pthread_mutex_destroy(&claim->lock);
    free(claim);
}

void claim_proceed(void *owner) {
    Claim *claim = owner;
    if (!claim->call.redis) {
        redis_call_init(&claim->call, &claim->fleet->redis, on_reply, claim);
        timer_init(&claim->timer, claim->fleet->redis.loop, on_timer, claim);
    }
    while (!claim->call.is_busy) {
        Orders next = take_order(claim);
        if (next.settle || (next.is_released && claim->holds_lease)) {
            settle(claim, &next.settlement);
        } else if (next.is_released) {
            claim_free(claim);
            return;
        } else if (next.move_to) {
            begin(claim, STEP_MOVE);
            if (claim->holds_lease)
                lease_send_move(claim, next.move_to);
            entry_release(next.move_to);
        } else if (next.look || (claim->is_due && claim->is_waiting)) {
            begin(claim, STEP_LOOK);
            lease_send_look(claim);
        } else if (claim->is_due && claim->holds_lease) {
            begin(claim, STEP_RENEW);
            lease_send_renewal(claim);
        } else {
            return;
        }
    }
}
