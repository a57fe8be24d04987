/* One route's or upstream's rate limit: a Budget that any thread may use. It outlives reloads, and
 * with a file, restarts too. */
#pragma once

#include "base/budget.h"
#include "base/loop.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct Rate Rate;

/* A query for the fleet. Its maker leaves it alone until `done` runs. */
typedef struct {
    Rate *rates[RATE_LEVELS];
    RateQuery query;
    Task done;
    RateAnswer answer;
    bool is_answered; /* if not, Redis failed, and this instance must decide */
    Task submit;
} RateOrder;

/* How the fleet takes part. It sets these before the rate is used. */
typedef struct {
    void (*submit)(void *owner, RateOrder *order);
    void *owner;
    Task *changed; /* posted when there are new windows, or news from the origin */
} RateSharing;

struct Rate {
    RateSharing sharing;
    atomic_bool is_shared; /* Redis is deciding */
    atomic_bool has_windows;
    atomic_bool has_news;        /* the fleet has yet to hear of the allowance */
    _Atomic Time answered_at;    /* when the origin last answered one of its requests */
    _Atomic int64_t in_progress; /* requests that the origin's latest figure may not include */
    pthread_mutex_t lock;
    struct BudgetFile *file;
    int fd;
};

/* NULL without memory. */
Rate *rate_new(void);
/* Keeps the budget in this file from now on, and goes on from what the file holds. Another process
 * may be using it too. False, with errno set, if it cannot. It does nothing a second time. */
bool rate_keep_in(Rate *rate, const char *path);
void rate_set_windows(Rate *rate, const RateWindows *windows);
/* Takes the origin's word, for the whole fleet. */
void rate_obey(Rate *rate, Allowance allowance, Time now);

/* A route's lock comes before its upstream's. Both accept NULL. */
Budget *rate_lock(Rate *rate);
void rate_unlock(Rate *rate);
