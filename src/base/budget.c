#include "base/budget.h"

#include "base/text.h"

static Time margin_of(RateWindow window) {
    return 100 * MILLISECOND + window.length / 200;
}

Time window_span(RateWindow window) {
    return window.length + margin_of(window);
}

Time window_tolerance(RateWindow window) {
    return margin_of(window) / 2;
}

int64_t window_limit(RateWindow window, RatePriority priority) {
    return priority == RATE_FOR_CLIENT ? window.count : MAX(1, window.count * 9 / 10);
}

bool window_is_paced(RateWindow window, RatePriority priority) {
    return priority == RATE_FOR_EARLY_REFRESH && window.length >= MINUTE;
}

void budget_set_windows(Budget *budget, const RateWindows *windows) {
    Account accounts[RATE_WINDOWS_MAX] = {0};
    for (size_t i = 0; i < windows->count; i++) {
        for (size_t old = 0; old < budget->count; old++)
            if (budget->accounts[old].window.length == windows->windows[i].length)
                accounts[i] = budget->accounts[old];
        accounts[i].window = windows->windows[i];
    }
    budget->count = windows->count;
    memcpy(budget->accounts, accounts, windows->count * sizeof(Account));
}

void budget_obey(Budget *budget, Allowance allowance, Time now) {
    const Allowance *old = &budget->allowance;
    if (!old->is_firm || old->until <= now || (allowance.is_firm && allowance.until > old->until))
        budget->allowance = allowance;
}

int64_t budget_remaining(const Budget *budget, size_t window, Time now) {
    const Account *account = &budget->accounts[window];
    Time after = now - window_span(account->window);
    return MAX(0, account->window.count - meter_count_after(&account->shared, after) -
                      meter_count_after(&account->own, after));
}

static int64_t weight_in(const Budget *budget) {
    return MAX(1, budget->instances);
}

/* Each request of ours stands for one from every instance, which keeps us to our part. */
static Meter spending_of(const Account *account, int64_t weight) {
    Meter meter = account->shared;
    for (size_t i = 0; i < account->own.count; i++)
        meter_add(&meter, account->window.length,
                  (MeterMark){account->own.marks[i].at, account->own.marks[i].count * weight});
    return meter;
}

static Time next_turn(const Account *account, int64_t weight, RatePriority priority, Time now) {
    RateWindow window = account->window;
    Meter meter = spending_of(account, weight);
    int64_t limit = window_limit(window, priority);
    if (window_is_paced(window, priority) &&
        meter_is_ahead(&meter, window.count, window.length, now))
        return NEVER;
    Time at = meter_time_leaving(&meter, MAX(0, limit - weight)) + window_span(window);
    if (weight <= window.count)
        return at;
    /* A part of less than one request is one request in several windows. */
    int64_t windows = (weight + window.count - 1) / window.count;
    return MAX(at, meter_time_leaving(&account->own, 0) + windows * window_span(window));
}

static bool is_paid(RateWindow window, Time booked_at, Time at) {
    return booked_at && at - booked_at <= window_tolerance(window);
}

static bool is_allowance_due(const Budget *budget, const RateQuery *query, size_t level, Time at) {
    return level == RATE_OF_ROUTE && query->obeys_origin && !query->booked_at[level] &&
           at < budget->allowance.until;
}

/* The first time from `at` on that suits one budget. */
static Time next_turn_in(const Budget *budget, const RateQuery *query, size_t level, Time at,
                         Time now) {
    if (!budget)
        return at;
    Time next = at;
    if (is_allowance_due(budget, query, level, at) && budget->allowance.remaining <= 0)
        next = budget->allowance.until;
    for (size_t i = 0; i < budget->count; i++) {
        const Account *account = &budget->accounts[i];
        if (is_paid(account->window, query->booked_at[level], at))
            continue;
        Time turn = next_turn(account, weight_in(budget), query->priority, now);
        next = MAX(next, turn);
    }
    return next;
}

static void book(Budget *budget, const RateQuery *query, size_t level, Time at, Time now) {
    if (!budget)
        return;
    if (is_allowance_due(budget, query, level, at))
        budget->allowance.remaining -= weight_in(budget);
    for (size_t i = 0; i < budget->count; i++) {
        Account *account = &budget->accounts[i];
        if (is_paid(account->window, query->booked_at[level], at))
            continue;
        meter_forget_until(&account->own, now - window_span(account->window));
        meter_add(&account->own, account->window.length,
                  (MeterMark){at > now ? at : now + query->lag, 1});
        account->own_total++;
    }
}

RateAnswer budget_decide(Budget *budgets[RATE_LEVELS], const RateQuery *query, Time now) {
    const Budget *upstream = budgets[RATE_OF_UPSTREAM];
    Time at = MAX(now, query->earliest);
    Time upstream_at = next_turn_in(upstream, query, RATE_OF_UPSTREAM, now, now);
    /* Waiting for one window can outlast a turn that was booked in another. */
    for (Time before = 0; at != before;) {
        before = at;
        for (size_t level = 0; level < RATE_LEVELS; level++)
            at = next_turn_in(budgets[level], query, level, at, now);
    }
    if (at > MAX(now, query->latest))
        return (RateAnswer){RATE_TOO_LATE, at == NEVER ? now + MINUTE : at};
    if (at > now && query->priority != RATE_FOR_CLIENT)
        return (RateAnswer){RATE_ASK_LATER, at};
    book(budgets[RATE_OF_ROUTE], query, RATE_OF_ROUTE, at, now);
    if (upstream && at > upstream_at && !query->booked_at[RATE_OF_ROUTE])
        return (RateAnswer){RATE_BOOKED_FOR_ROUTE, at};
    book(budgets[RATE_OF_UPSTREAM], query, RATE_OF_UPSTREAM, at, now);
    return (RateAnswer){RATE_BOOKED, at};
}
