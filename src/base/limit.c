#include "base/limit.h"

#include "base/text.h"

void limit_init(Limit *limit) {
    *limit = (Limit){.state.quota = QUOTA_WHOLE};
    pthread_mutex_init(&limit->lock, NULL);
    list_init(&limit->urgent);
    list_init(&limit->background);
}

LimitState limit_read(Limit *limit) {
    pthread_mutex_lock(&limit->lock);
    LimitState state = limit->state;
    state.active = limit->active;
    pthread_mutex_unlock(&limit->lock);
    return state;
}

static int64_t slots_of(const LimitState *state) {
    int64_t slots = state->cap ? MIN(state->cap, state->quota) : INT64_MAX;
    return state->ceiling ? MIN(slots, state->ceiling) : slots;
}

int64_t limit_slots(const LimitState *state) {
    return state->cap || state->ceiling ? slots_of(state) : 0;
}

static void grant_queued(Limit *limit) {
    while (limit->state.queued && limit->active < slots_of(&limit->state)) {
        List *queue = list_is_empty(&limit->urgent) ? &limit->background : &limit->urgent;
        Ticket *ticket = OWNER_OF(list_take(queue), Ticket, link);
        limit->state.queued--;
        limit->active++;
        ticket->is_granted = true;
        task_post(ticket->wake);
    }
}

static void set_bound(Limit *limit, int64_t *bound, int64_t value) {
    pthread_mutex_lock(&limit->lock);
    *bound = value;
    limit->is_bounded = limit->state.cap || limit->state.ceiling;
    grant_queued(limit);
    pthread_mutex_unlock(&limit->lock);
}

void limit_set_cap(Limit *limit, int64_t cap) {
    set_bound(limit, &limit->state.cap, cap);
}

void limit_set_quota(Limit *limit, int64_t quota) {
    set_bound(limit, &limit->state.quota, quota);
}

void limit_set_ceiling(Limit *limit, int64_t ceiling) {
    set_bound(limit, &limit->state.ceiling, ceiling);
}

void limit_set_retired(Limit *limit, bool is_retired) {
    pthread_mutex_lock(&limit->lock);
    limit->state.is_retired = is_retired;
    pthread_mutex_unlock(&limit->lock);
}

static void grant(Limit *limit, Ticket *ticket) {
    limit->active++;
    *ticket = (Ticket){.limit = limit, .is_granted = true};
}

static void join(Limit *limit, Ticket *ticket, Task *wake, bool is_urgent, int64_t queue_max) {
    LimitState *state = &limit->state;
    if (!state->queued && limit->active < slots_of(state)) {
        grant(limit, ticket);
        return;
    }
    if (!state->queued && limit->starved)
        task_post(limit->starved);
    /* Background work may not fill the queue against clients. */
    if (state->queued >= (is_urgent ? queue_max : queue_max / 2))
        return;
    state->queued++;
    *ticket = (Ticket){.limit = limit, .wake = wake, .is_urgent = is_urgent};
    list_append(is_urgent ? &limit->urgent : &limit->background, &ticket->link);
}

Admission limit_enter(Limit *limit, Ticket *ticket, Task *wake, bool is_urgent, int64_t queue_max) {
    if (!ticket->limit && !limit->is_bounded) {
        grant(limit, ticket);
        return ADMIT_GRANTED;
    }
    pthread_mutex_lock(&limit->lock);
    if (!ticket->limit) {
        join(limit, ticket, wake, is_urgent, queue_max);
    } else if (!ticket->is_granted && is_urgent && !ticket->is_urgent) {
        ticket->is_urgent = true;
        list_remove(&ticket->link);
        list_append(&limit->urgent, &ticket->link);
    }
    Admission admission = ticket->is_granted ? ADMIT_GRANTED
                          : ticket->limit    ? ADMIT_QUEUED
                                             : ADMIT_FULL;
    pthread_mutex_unlock(&limit->lock);
    return admission;
}

void limit_leave(Ticket *ticket) {
    Limit *limit = ticket->limit;
    if (!limit)
        return;
    /* The slot is free before the bound is read, so a cap that is set meanwhile misses nobody. */
    if (!ticket->wake) {
        limit->active--;
        *ticket = (Ticket){0};
        if (!limit->is_bounded)
            return;
    }
    pthread_mutex_lock(&limit->lock);
    list_remove(&ticket->link);
    if (ticket->is_granted)
        limit->active--;
    else if (ticket->wake)
        limit->state.queued--;
    *ticket = (Ticket){0};
    grant_queued(limit);
    pthread_mutex_unlock(&limit->lock);
}
