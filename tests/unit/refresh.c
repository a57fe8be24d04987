/* When to refresh, and when to leave an origin alone, on a fake clock. */
#include "unit/fixtures.h"

#include "base/random.h"
#include "policy/refresh.h"

#include <math.h>

static Entry *entry_for(const CacheRequest *request, int lifetime, Time fetch_time) {
    return judge(request, 200, format("Cache-Control: max-age=%d\r\n", lifetime), fetch_time).entry;
}

TEST_EACH(the_refresh_chance_is_exponential_within_its_cap_and_nil_before, 3) {
    enum { DRAWS = 40000 };
    double beta = (double[]){1, 0.5, 2}[which];
    const CacheRequest *request =
        request_of(config_with(format("refresh_beta = %g", beta)), "/", "");
    const Entry *entry = entry_for(request, 600, SECOND);
    Time cap = time_scaled(SECOND, 1.4 * MAX(1, beta));
    for (Time remaining = 0; remaining < 4 * SECOND; remaining += SECOND / 8) {
        int drawn = 0;
        for (int i = 0; i < DRAWS; i++)
            drawn += refresh_is_drawn(entry, request->route, remaining, random_fraction());
        if (remaining > cap)
            ck_assert_int_eq(drawn, 0);
        else
            ck_assert_double_eq_tol((double)drawn / DRAWS, exp(-time_in_seconds(remaining) / beta),
                                    0.015);
    }
}

TEST(jitter_only_shortens_and_spreads_over_its_whole_range) {
    const CacheRequest *request = request_of(config_with(""), "/", "");
    int seen[10] = {0};
    for (int i = 0; i < 1000; i++) {
        const Entry *entry = entry_for(request, 100, 0);
        Time left =
            entry->expires - NOW - refresh_jitter(entry, request->route, NOW, random_fraction());
        ck_assert(left >= 90 * SECOND && left < 100 * SECOND);
        seen[left / SECOND - 90]++;
    }
    for (int i = 0; i < 10; i++)
        ck_assert_int_gt(seen[i], 50);
}

TEST(a_timer_is_for_keys_in_steady_demand) {
    const CacheRequest *request = request_of(config_with("jitter = 0"), "/", "");
    Entry *entry = entry_for(request, 10, SECOND);
    Time due = refresh_due(entry, request->route, entry->expires);
    ck_assert(entry->expires - due > SECOND && entry->expires - due < 2 * SECOND);
    for (int i = 0; i < 500; i++)
        refresh_count_demand(entry, NOW + i);
    ck_assert(!refresh_is_wanted(entry, due, due));
    for (Time now = NOW; now < due; now += SECOND / 2)
        refresh_count_demand(entry, now);
    ck_assert(refresh_is_wanted(entry, due, due));
    ck_assert(!refresh_is_wanted(entry, due + 10 * SECOND, due + 10 * SECOND));
    const Route *fixed = request_of(config_with("refresh_lead = 3s"), "/", "")->route;
    ck_assert_int_eq(refresh_due(entry, fixed, entry->expires), entry->expires - 3 * SECOND);
}

TEST(a_hit_stands_in_for_the_timer_only_near_its_time_and_not_behind_another_cache) {
    Entry entry = {.born = NOW, .expires = NOW + MINUTE, .request_gap = 1000};
    Time due = NOW + 58 * SECOND;
    ck_assert(!refresh_is_last_chance(&entry, due, due - 3 * SECOND));
    ck_assert(refresh_is_last_chance(&entry, due, due - 2 * SECOND));
    entry.flags = ENTRY_CAME_WITH_AGE;
    ck_assert(!refresh_is_last_chance(&entry, due, due));
}
