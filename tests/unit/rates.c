/* Rate limits, on a clock of the test's own. */
#include "unit/fixtures.h"

#include "base/rate.h"
#include "origin/rate_fields.h"

static Budget *budget_of(RateWindows windows, int64_t instances) {
    Budget *budget = scratch(sizeof *budget);
    budget_set_windows(budget, &windows);
    budget->instances = instances;
    return budget;
}

static Budget *limit_of(int64_t count, Time length) {
    return budget_of((RateWindows){1, {{count, length}}}, 1);
}

static RateAnswer ask_for(Budget *budget, RatePriority priority, Time now, Time patience) {
    RateQuery query = {priority, .latest = now + patience, .obeys_origin = true};
    return budget_decide((Budget *[]){budget, NULL}, &query, now);
}

static int spend(Budget *budget, RatePriority priority, Time now) {
    int count = 0;
    while (ask_for(budget, priority, now, 0).verdict == RATE_BOOKED)
        count++;
    return count;
}

static int compare_times(const void *a, const void *b) {
    return (*(const Time *)a > *(const Time *)b) - (*(const Time *)a < *(const Time *)b);
}

static void assert_within(Time *times, size_t count, RateWindow window) {
    qsort(times, count, sizeof *times, compare_times);
    for (size_t i = (size_t)window.count; i < count; i++)
        ck_assert_int_gt(times[i] - times[i - (size_t)window.count], window.length);
}

TEST_EACH(no_window_ever_holds_more_than_its_count, 20) {
    enum { ASKS = 3000 };
    RateWindows windows = {2, {{1 + random_below(20), SECOND}, {20 + random_below(300), MINUTE}}};
    int instances = 1 + random_below((int)MIN(4, windows.windows[0].count));
    Budget *budgets[4];
    for (int i = 0; i < instances; i++)
        budgets[i] = budget_of(windows, instances);
    Time *times = scratch(ASKS * sizeof *times);
    size_t count = 0;
    Time now = NOW;
    for (int i = 0; i < ASKS; i++) {
        now += random_below(random_below(50) ? 100 : 20000) * MILLISECOND;
        RateAnswer answer = ask_for(budgets[random_below(instances)], (RatePriority)random_below(3),
                                    now, random_below(20) * SECOND);
        ck_assert_int_ge(answer.at, now);
        if (answer.verdict == RATE_BOOKED)
            times[count++] = answer.at + random_below(50) * MILLISECOND;
    }
    ck_assert_uint_gt(count, 100);
    assert_within(times, count, windows.windows[0]);
    assert_within(times, count, windows.windows[1]);
}

TEST(clients_queue_in_order_and_a_refusal_names_the_true_time) {
    Budget *budget = limit_of(5, SECOND);
    Time span = window_span(budget->accounts[0].window);
    for (int i = 0; i < 30; i++)
        ck_assert_int_eq(ask_for(budget, RATE_FOR_CLIENT, NOW, 6 * SECOND).at, NOW + i / 5 * span);
    RateAnswer refusal = ask_for(budget, RATE_FOR_CLIENT, NOW, 6 * SECOND);
    ck_assert_int_eq(refusal.verdict, RATE_TOO_LATE);
    ck_assert_int_eq(spend(budget, RATE_FOR_CLIENT, refusal.at - 1), 0);
    ck_assert_int_eq(spend(budget, RATE_FOR_CLIENT, refusal.at), 5);
}

TEST(nearly_all_of_a_daily_quota_can_be_used_day_after_day) {
    Budget *budget = limit_of(1000, DAY);
    int count = 0;
    for (Time now = NOW; now < NOW + 30 * DAY; now += 80 * SECOND)
        count += ask_for(budget, RATE_FOR_CLIENT, now, 0).verdict == RATE_BOOKED;
    ck_assert_int_le(count, 30000);
    ck_assert_int_ge(count, 28500);
}

TEST(background_work_books_nothing_ahead_and_leaves_turns_for_clients) {
    Budget *budget = limit_of(10, SECOND);
    ck_assert_int_eq(spend(budget, RATE_FOR_BACKGROUND, NOW), 9);
    ck_assert_int_eq(ask_for(budget, RATE_FOR_BACKGROUND, NOW, MINUTE).verdict, RATE_ASK_LATER);
    ck_assert_int_eq(spend(budget, RATE_FOR_CLIENT, NOW), 1);
    Time next = ask_for(budget, RATE_FOR_CLIENT, NOW, MINUTE).at;
    for (int i = 0; i < 9; i++)
        ck_assert_int_eq(ask_for(budget, RATE_FOR_CLIENT, NOW, MINUTE).at, next);
    ck_assert_int_eq(spend(budget, RATE_FOR_BACKGROUND, next), 0);
}

TEST(early_refreshes_stop_while_a_long_window_is_ahead_of_its_pace) {
    Budget *budget = limit_of(2400, DAY);
    ck_assert_int_eq(spend(budget, RATE_FOR_EARLY_REFRESH, NOW), 121);
    for (int i = 0; i < 200; i++)
        ask_for(budget, RATE_FOR_CLIENT, NOW, 0);
    ck_assert_int_eq(ask_for(budget, RATE_FOR_EARLY_REFRESH, NOW + HOUR, DAY).verdict,
                     RATE_TOO_LATE);
    ck_assert_int_eq(ask_for(budget, RATE_FOR_BACKGROUND, NOW + HOUR, 0).verdict, RATE_BOOKED);
    ck_assert_int_eq(ask_for(budget, RATE_FOR_EARLY_REFRESH, NOW + 3 * HOUR, 0).verdict,
                     RATE_BOOKED);
}

TEST(alone_an_instance_takes_its_part_of_what_was_left) {
    Budget *budget = budget_of((RateWindows){1, {{1000, DAY}}}, 3);
    meter_add(&budget->accounts[0].shared, DAY, (MeterMark){NOW - HOUR, 400});
    ck_assert_int_eq(spend(budget, RATE_FOR_CLIENT, NOW), 200);
    Budget *small = budget_of((RateWindows){1, {{2, SECOND}}}, 6);
    ck_assert_int_eq(spend(small, RATE_FOR_CLIENT, NOW), 1);
    ck_assert_int_eq(spend(small, RATE_FOR_CLIENT, NOW + 3 * SECOND), 0);
    ck_assert_int_eq(spend(small, RATE_FOR_CLIENT, NOW + 4 * SECOND), 1);
}

TEST(a_queue_for_one_route_does_not_hold_up_the_others) {
    Budget *both[] = {limit_of(1, SECOND), limit_of(5, SECOND)};
    RateQuery query = {RATE_FOR_CLIENT, .latest = NOW + MINUTE};
    ck_assert_int_eq(budget_decide(both, &query, NOW).verdict, RATE_BOOKED);
    RateAnswer second = budget_decide(both, &query, NOW);
    for (int i = 0; i < 20; i++)
        ck_assert_int_eq(budget_decide(both, &query, NOW).verdict, RATE_BOOKED_FOR_ROUTE);
    ck_assert_int_eq(spend(both[RATE_OF_UPSTREAM], RATE_FOR_CLIENT, NOW), 4);
    query.booked_at[RATE_OF_ROUTE] = second.at;
    RateAnswer last = budget_decide(both, &query, second.at);
    ck_assert(last.verdict == RATE_BOOKED && last.at == second.at);
}

TEST(a_missed_turn_counts_again_only_where_it_could_be_one_too_many) {
    Budget *budget = budget_of((RateWindows){2, {{5, SECOND}, {100, DAY}}}, 1);
    ask_for(budget, RATE_FOR_CLIENT, NOW, 0);
    RateQuery query = {RATE_FOR_CLIENT, .booked_at = {NOW}};
    budget_decide((Budget *[]){budget, NULL}, &query, NOW + SECOND / 2);
    ck_assert_int_eq(budget_remaining(budget, 0, NOW + SECOND / 2), 3);
    ck_assert_int_eq(budget_remaining(budget, 1, NOW + SECOND / 2), 99);
}

TEST(the_origins_allowance_is_spent_and_its_refusal_stands) {
    Budget *budget = budget_of((RateWindows){0}, 1);
    budget_obey(budget, (Allowance){3, NOW + MINUTE, false}, NOW);
    ck_assert_int_eq(spend(budget, RATE_FOR_CLIENT, NOW), 3);
    budget_obey(budget, (Allowance){0, NOW + MINUTE, true}, NOW);
    budget_obey(budget, (Allowance){2, NOW + MINUTE, false}, NOW);
    budget_obey(budget, (Allowance){0, NOW + SECOND, true}, NOW);
    ck_assert_int_eq(ask_for(budget, RATE_FOR_CLIENT, NOW, SECOND).at, NOW + MINUTE);
    ck_assert_int_eq(ask_for(budget, RATE_FOR_CLIENT, NOW + MINUTE, 0).verdict, RATE_BOOKED);
}

static Budget *budget_in_file(RateWindows windows) {
    Rate *rate = *(Rate **)scratch(sizeof(void *)) = rate_new();
    ck_assert(rate_keep_in(rate, "budget"));
    rate_set_windows(rate, &windows);
    Budget *budget = rate_lock(rate);
    rate_unlock(rate);
    return budget;
}

TEST(a_file_keeps_what_was_spent_and_a_damaged_one_starts_anew) {
    ck_assert_int_eq(spend(budget_in_file((RateWindows){1, {{7, DAY}}}), RATE_FOR_CLIENT, NOW), 7);
    RateWindows changed = {2, {{50, SECOND}, {10, DAY}}};
    Budget *budget = budget_in_file(changed);
    ck_assert_int_eq(spend(budget, RATE_FOR_CLIENT, NOW), 3);
    budget->accounts[1].own.count = METER_MARKS + 1;
    ck_assert_int_eq(spend(budget_in_file(changed), RATE_FOR_CLIENT, NOW), 10);
}

/* WALL is 1000000000, or Sun, 09 Sep 2001 01:46:40 GMT. */
static const struct {
    int status;
    const char *block;
    int64_t remaining, milliseconds;
} words[] = {
    {200, "", 0, 0},
    {200, "RateLimit: \"day\";r=50;t=300, \"burst\";r=2;t=1\r\n", 2, 1000},
    {200, "RateLimit: \"a\";r=0;t=5\r\nRateLimit: \"b\"; r=0; t=9; pk=:YQ==:\r\n", 0, 9000},
    {200, "RateLimit: limit=100, remaining=50, reset=5\r\n", 50, 5000},
    {200, "RateLimit-Remaining: 4\r\nRateLimit-Reset: 7\r\n", 4, 7000},
    {403, "x-ratelimit-remaining: 0\r\nx-ratelimit-reset: 1000000060\r\n", 0, 60000},
    {200, "X-RateLimit-Remaining: 9.0\r\nX-RateLimit-Reset: 1000000002500\r\n", 9, 2500},
    {200, "X-RateLimit-Remaining: 1\r\nX-RateLimit-Reset-After: 0.25\r\n", 1, 250},
    {200, "X-Rate-Limit-Remaining: 1\r\nX-Rate-Limit-Reset: Sun, 09 Sep 2001 01:46:50 GMT\r\n", 1,
     10000},
    {200,
     "Date: Sun, 09 Sep 2001 01:47:40 GMT\r\nX-RateLimit-Remaining: 0\r\nX-RateLimit-Reset: "
     "1000000070\r\n",
     0, 10000},
    {200, "X-RateLimit-Remaining: 0\r\nX-RateLimit-Reset: 1000000000\r\n", 0, 0},
    {200, "X-RateLimit-Remaining: 0\r\n", 0, 0},
    {200, "X-RateLimit-Remaining: -1\r\nX-RateLimit-Reset: 5\r\n", 0, 0},
    {200, "Age: 9\r\nRateLimit: \"a\";r=0;t=5\r\n", 0, 0},
    {200, "RateLimit: \"a\";r=0;t=99999999999999999999\r\n", 0, 3600000},
    {503, "Retry-After: 30\r\n", 0, 0},
    {429, "Retry-After: 30\r\nRateLimit: \"a\";r=0;t=5\r\n", 0, 30000},
    {429, "RateLimit: \"a\";r=0;t=5\r\n", 0, 5000},
    {429, "RateLimit: \"a\";r=70;t=500\r\n", 0, 1000},
    {429, "", 0, 1000},
};

TEST_EACH(the_origins_own_limit_is_read_in_each_form, COUNT(words)) {
    Fields fields = fields_of(words[which].block);
    Allowance allowance;
    bool is_found = rate_fields_read(words[which].status, &fields, WALL, &allowance);
    ck_assert_int_eq(is_found, words[which].milliseconds > 0);
    ck_assert_int_eq(allowance.remaining, words[which].remaining);
    ck_assert_int_eq(allowance.until, words[which].milliseconds * MILLISECOND);
}
