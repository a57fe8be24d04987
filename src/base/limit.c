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
    pthread_mutex_unlock(&limit->lock);
    return state;
}

int64_t limit_slots(const LimitState *state) {
    int64_t slots = state->cap ? MIN(state->cap, state->quota) : INT64_MAX;
    return state->ceiling ? MIN(slots, state->ceiling) : slots;
}

static void grant_queued(Limit *limit) {
    while (limit->state.queued && limit->state.active < limit_slots(&limit->state)) {
        List *queue = list_is_empty(&limit->urgent) ? &limit->background : &limit->urgent;
        Ticket *ticket = OWNER_OF(list_take(queue), Ticket, link);
        limit->state.queued--;
        limit->state.active++;
        ticket->is_granted = true;
        task_post(ticket->wake);
    }
}

static void set_bound(Limit *limit, int64_t *bound, int64_t value) {
    pthread_mutex_lock(&limit->lock);
    *bound = value;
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

static void join(Limit *limit, Ticket *ticket, Task *wake, bool is_urgent, int64_t queue_max) {
    LimitState *state = &limit->state;
    if (state->active < limit_slots(state)) {
        state->active++;
        *ticket = (Ticket){.limit = limit, .is_granted = true};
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
    pthread_mutex_lock(&limit->lock);
    list_remove(&ticket->link);
    --*(ticket->is_granted ? &limit->state.active : &limit->state.queued);
    *ticket = (Ticket){0};
    grant_queued(limit);
    pthread_mutex_unlock(&limit->lock);
}
