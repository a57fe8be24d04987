/* A cap on work in progress, with a queue before it. Any thread may use it. While it has no
 * cap, it only counts, and takes no lock. */
#pragma once

#include "base/loop.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

typedef struct {
    int64_t cap;     /* the whole fleet's; 0 for no limit */
    int64_t quota;   /* this instance's part of it, or QUOTA_WHOLE */
    int64_t ceiling; /* a lower cap for now; 0 for none */
    int64_t active, queued;
    bool is_retired; /* only work from before a reload still uses it */
} LimitState;

#define QUOTA_WHOLE INT64_MAX

typedef struct {
    pthread_mutex_t lock;
    LimitState state; /* but for `active` */
    _Atomic int64_t active;
    atomic_bool is_bounded;
    List urgent, background;
    Task *starved; /* posted when a queue forms; set before the limit is used */
} Limit;

/* A place in the queue, and then a slot. It starts zeroed. */
typedef struct {
    List link;
    Limit *limit;
    Task *wake; /* NULL unless it has had to queue */
    bool is_granted, is_urgent;
} Ticket;

typedef enum { ADMIT_GRANTED, ADMIT_QUEUED, ADMIT_FULL } Admission;

void limit_init(Limit *limit);
LimitState limit_read(Limit *limit);
/* How many may be active now; 0 also if there is no limit. */
int64_t limit_slots(const LimitState *state);
void limit_set_cap(Limit *limit, int64_t cap);
void limit_set_quota(Limit *limit, int64_t quota);
void limit_set_ceiling(Limit *limit, int64_t ceiling);
void limit_set_retired(Limit *limit, bool is_retired);

/* Call it again with the same ticket when `wake` runs, or when the work has become urgent. */
Admission limit_enter(Limit *limit, Ticket *ticket, Task *wake, bool is_urgent, int64_t queue_max);
/* Gives up the place or the slot, if the ticket has either. */
void limit_leave(Ticket *ticket);
