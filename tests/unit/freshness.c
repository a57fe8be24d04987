#include "unit/fixtures.h"

#include "http/date.h"

#define CONTROL(value) "Cache-Control: " value "\r\n"
#define DATE "Date: Sun, 09 Sep 2001 01:46:40 GMT\r\n"

/* The seconds that are left on arrival, or the reason for refusing. */
static char *verdict_on(const char *route, int status, const char *block) {
    Verdict verdict =
        judge(request_of(config_with(format("jitter = 0\n%s", route)), "/", ""), status, block, 0);
    return verdict.refusal ? format("%s", reason_info[verdict.refusal].name)
                           : format("%lld", (long long)((verdict.entry->expires - NOW) / SECOND));
}

TEST(lifetimes_follow_rfc_9111) {
    static const struct {
        const char *route;
        int status;
        const char *block, *expected;
    } cases[] = {
        {"", 200, CONTROL("max-age=60"), "60"},
        {"", 200, CONTROL("MAX-AGE=\"60\", s-maxage=5"), "5"},
        {"", 200, CONTROL("max-age=60") CONTROL("max-age=7"), "7"},
        {"", 200, CONTROL("a=\"max-age=9, b\", max-age=60"), "60"},
        {"", 200, CONTROL("max-age=99999999999999999999999"), "2147483647"},
        {"", 200, CONTROL("max-age=-1"), "no-cache"},
        {"", 200, CONTROL("max-age=60") "Age: 10, 50\r\n", "50"},
        {"", 200, CONTROL("max-age=60") "Age: soon\r\n", "60"},
        {"", 200, DATE "Expires: Sun, 09 Sep 2001 01:47:00 GMT\r\n", "20"},
        {"", 200, DATE "Expires: Sunday, 09-Sep-01 01:47:00 GMT\r\n", "20"},
        {"", 200, DATE "Expires: Sun Sep  9 01:47:00 2001\r\n", "20"},
        {"ttl = 1m", 200, DATE "Expires: 0\r\n", "no-cache"},
        {"", 200, CONTROL("private; max-age=60"), "private"},
        {"", 200, CONTROL("max-age=60, no-store, must-understand"), "60"},
        {"", 299, CONTROL("max-age=60, no-store, must-understand"), "no-store"},
        {"", 206, CONTROL("max-age=60"), "status"},
        {"", 302, CONTROL("max-age=60"), "60"},
        {"ttl = 1m", 302, "", "status"},
        {"", 200, CONTROL("no-store") "CDN-Cache-Control: max-age=9\r\n", "9"},
        {"ttl = 1m", 200, CONTROL("private") "CDN-Cache-Control: stale-if-error=9\r\n", "private"},
        {"", 200, CONTROL("max-age=60") "CDN-Cache-Control: private\r\n", "private"},
        {"", 200, CONTROL("max-age=60") "CDN-Cache-Control: max-age=9, &\r\n", "60"},
        {"", 200, DATE "Last-Modified: Sun, 09 Sep 2001 01:45:00 GMT\r\n", "no-lifetime"},
        {"", 200, CONTROL("max-age=60") "Surrogate-Control: no-store\r\n", "no-store"},
        {"", 200, CONTROL("no-cache, s-maxage=5") "Surrogate-Control: max-age=9+30\r\n", "9"},
        {"", 200, CONTROL("private") "Surrogate-Control: max-age=9\r\n", "private"},
        {"", 200,
         CONTROL("max-age=60") "Surrogate-Control: no-store;other, content=\"ESI/1.0\"\r\n", "60"},
        {"", 200, "CDN-Cache-Control: max-age=7\r\nSurrogate-Control: no-store\r\n", "7"},
        {"ttl = 1m", 200, "CDN-Cache-Control: public\r\nSurrogate-Control: max-age=9\r\n", "9"},
        {"max_ttl = 10s", 200, CONTROL("max-age=600") "Age: 100\r\n", "10"},
        {"max_ttl = 10s", 200, CONTROL("max-age=5"), "5"},
        {"min_ttl = 10s", 200, CONTROL("max-age=60"), "60"},
        {"min_ttl = 10s", 200, CONTROL("no-cache"), "10"},
        {"min_ttl = 10s", 200, "", "10"},
        {"min_ttl = 10s", 500, CONTROL("max-age=0"), "no-cache"},
        {"min_ttl = 10s", 200, CONTROL("private, max-age=0"), "private"},
        {"min_ttl = 10s", 200, CONTROL("no-store"), "no-store"},
        {"status_ttl = 302=10s, 204=0s", 302, "", "10"},
        {"status_ttl = 302=10s", 302, CONTROL("max-age=5"), "5"},
        {"status_ttl = 404=0s\nnot_found_ttl = 1m", 404, "", "status"},
        {"heuristic = on", 200, DATE "Last-Modified: Sun, 09 Sep 2001 01:45:00 GMT\r\n", "10"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *found = verdict_on(cases[i].route, cases[i].status, cases[i].block);
        ck_assert_msg(strcmp(found, cases[i].expected) == 0, "%s for %s", found, cases[i].block);
    }
}

TEST(no_mix_of_directives_outweighs_a_prohibition_or_lengthens_a_lifetime) {
    static const char *const parts[] = {
        "public, ",           "max-age=900, ", "max-age=\"5\",", ", ",
        "immutable, ",        "x=\"a,b\", ",   "no-transform,",  "stale-if-error=9, ",
        "\r\nCache-Control: "};
    const CacheRequest *request = request_of(config_with("ttl = 1h"), "/", "");
    for (int i = 0; i < 2000; i++) {
        const char *pattern = format(CONTROL("%s%%s, %s"), random_text(parts, COUNT(parts), 4),
                                     random_text(parts, COUNT(parts), 4));
        ck_assert(judge(request, 200, format(pattern, i % 2 ? "Private" : "no-store"), 0).refusal);
        int age = random_below(100);
        Time delay = random_below(5000) * MILLISECOND;
        const Entry *entry =
            judge(request, 200, format("%sAge: %d\r\n", format(pattern, "max-age=60"), age), delay)
                .entry;
        ck_assert_int_eq(entry->born, NOW - age * SECOND - delay);
        ck_assert_int_le(entry->expires - entry->born, 60 * SECOND);
    }
}

TEST_EACH(a_slow_clock_shortens_no_lifetime, 2) {
    Fields fields = fields_of(
        format(DATE "Age: 10\r\n%s",
               which ? CONTROL("max-age=60") : "Expires: Sun, 09 Sep 2001 01:47:40 GMT\r\n"));
    Arrival arrival = {200, &fields, WALL + 130 * SECOND, 0};
    Directives directives = directives_of_response(&fields);
    Freshness freshness = freshness_judge(config_with("")->defaults, &arrival, &directives);
    ck_assert_int_eq(freshness.lifetime - freshness.age, 50 * SECOND);
    ck_assert_int_eq(freshness_clock_skew(&arrival), 2 * MINUTE);
}

TEST(a_credential_is_refused_for_its_true_reason) {
    const char *token = "Authorization: a\r\n";
    const CacheRequest *request =
        request_of(config_with("ttl = 1m\nignore_cache_control = on"), "/", token);
    ck_assert(judge(request, 200, CONTROL("public"), 0).refusal == REASON_IGNORED_PUBLIC);
    ck_assert(judge(request, 200, "", 0).refusal == REASON_CREDENTIALS);
    request = request_of(config_with("min_ttl = 1m"), "/", token);
    ck_assert(judge(request, 200, CONTROL("s-maxage=0"), 0).refusal == REASON_CREDENTIALS);
    ck_assert(judge(request, 200, "Surrogate-Control: max-age=9\r\n", 0).refusal ==
              REASON_CREDENTIALS);
}

TEST(any_date_reads_back_and_a_loose_one_does_not) {
    Time read;
    for (int i = 0; i < 5000; i++) {
        BUFFER_ON_STACK(text, 64);
        Time date = random_below(INT32_MAX) * SECOND * 4;
        date_print(date, &text);
        ck_assert(date_parse(buffer_text(&text), WALL, &read) && read == date);
        ck_assert(!date_parse(text_first(buffer_text(&text), (size_t)random_below((int)text.size)),
                              WALL, &read));
    }
    ck_assert(!date_parse(TEXT("Fri, 30 Feb 2001 00:00:00 GMT"), WALL, &read));
    ck_assert(!date_parse(TEXT("Sun, 09 Sep 2001 01:46:40 UTC"), WALL, &read));
}

TEST(an_entry_goes_from_fresh_through_stale_to_gone) {
    Cache *cache = cache_of(1 << 20);
    const CacheRequest *request = request_of(config_with("jitter = 0"), "/", "");
    Entry *entry = put(cache, request, CONTROL("max-age=10, stale-while-revalidate=5"), 1);
    ck_assert_int_eq(use_at(cache, request, NOW + 10 * SECOND - 1), USE_FRESH);
    ck_assert_int_eq(use_at(cache, request, NOW + 10 * SECOND), USE_STALE_AND_REFRESH);
    ck_assert_int_eq(use_at(cache, request, NOW + 15 * SECOND), USE_AFTER_REVALIDATION);
    ck_assert(cache_may_serve_stale(cache, entry, request->route, NOW + 70 * SECOND - 1));
    ck_assert(!cache_may_serve_stale(cache, entry, request->route, NOW + 70 * SECOND));
    for (Sweep sweep = {0}; cache_sweep(cache, &sweep, NOW + 2 * MINUTE);)
        continue;
    ck_assert_int_eq(use_at(cache, request, NOW), USE_NONE);
}
