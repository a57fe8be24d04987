/* What a rate limit has left, and when the next request may go. It is plain data and pure
 * decisions. While Redis answers, fleet/rate.lua takes the same decisions for the whole fleet. */
#pragma once

#include "base/meter.h"

enum { RATE_WINDOWS_MAX = 4 };

/* At most `count` requests in any `length` of time. */
typedef struct {
    int64_t count;
    Time length;
} RateWindow;

typedef struct {
    size_t count;
    RateWindow windows[RATE_WINDOWS_MAX];
} RateWindows;

/* The origin's own word: it takes `remaining` more requests before `until`. */
typedef struct {
    int64_t remaining;
    Time until;
    bool is_firm; /* it said itself that none are left, so no older answer may say otherwise */
} Allowance;

typedef struct {
    RateWindow window;
    Meter shared, own;    /* as Redis last had it; and what was decided here since */
    int64_t shared_total; /* every request that Redis had ever counted by then */
    int64_t own_total,
        reported; /* every request decided here; and those that Redis has been told */
} Account;

/* A zeroed one has no limit. */
typedef struct {
    size_t count;
    Account accounts[RATE_WINDOWS_MAX];
    Allowance allowance;
    int64_t instances; /* among which what is left is divided */
} Budget;

typedef enum {
    RATE_FOR_EARLY_REFRESH, /* it can be left out */
    RATE_FOR_BACKGROUND,    /* it takes only a turn that is free now, and leaves some for clients */
    RATE_FOR_CLIENT,
} RatePriority;

/* A request is under its route's limit and its upstream's. */
enum { RATE_OF_ROUTE, RATE_OF_UPSTREAM, RATE_LEVELS };

typedef struct {
    RatePriority priority;
    Time earliest, latest;
    Time lag;                    /* if it goes at once, it may take this long to connect */
    Time booked_at[RATE_LEVELS]; /* a turn that it has had, and could not use in time; or 0 */
    bool obeys_origin;           /* the route's allowance applies to it */
} RateQuery;

typedef enum {
    RATE_BOOKED,
    RATE_BOOKED_FOR_ROUTE, /* ask again then, so as not to hold up the upstream's other routes */
    RATE_ASK_LATER,
    RATE_TOO_LATE,
} RateVerdict;

typedef struct {
    RateVerdict verdict;
    Time at;
} RateAnswer;

/* A request counts for this long, since its way to the origin may take longer than a later one's.
 */
Time window_span(RateWindow window);
/* A request that leaves up to this long after its turn is still within the span. */
Time window_tolerance(RateWindow window);
int64_t window_limit(RateWindow window, RatePriority priority);
/* It is long enough that early refreshes must keep to its pace. */
bool window_is_paced(RateWindow window, RatePriority priority);

/* What was spent stays for each window whose length stays. */
void budget_set_windows(Budget *budget, const RateWindows *windows);
void budget_obey(Budget *budget, Allowance allowance, Time now);
int64_t budget_remaining(const Budget *budget, size_t window, Time now);
/* Books the turn that it gives, from this instance's part. Either budget may be NULL. */
RateAnswer budget_decide(Budget *budgets[RATE_LEVELS], const RateQuery *query, Time now);
