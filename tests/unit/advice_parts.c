#include "http/directives.h"
#include "observe/evidence.h"
#include "observe/forecast.h"
#include "unit/fixtures.h"

/* Each %c in `paths` stands for `count` letters in turn. */
static const struct {
    const char *paths;
    int count;
    const char *patterns;
} groupings[] = {
    {"/products/1 /products/22/ /products/3/stock /products", 1,
     "/products/{id} /products/{id}/stock /products"},
    {"/ /a /a/", 1, "/ /a /a/"},
    {"/v1/oauth2/keys /v2/oauth2/keys", 1, "/v1/oauth2/keys /v2/oauth2/keys"},
    {"/users/7/posts/2024-01-01 /users/me/posts/9", 1,
     "/users/{id}/posts/{id2} /users/me/posts/{id}"},
    {"/f/a%20b /f/ann@example.com /f/7.json /f/AbCdEfGhIjKlMnOpQr", 1, "/f/{id}"},
    {"/posts/why-%c /posts/archive", 8, "/posts/{id} /posts/archive"},
    {"/posts/why-%c", 2, "/posts/why-a /posts/why-b"},
    {"/users/%cnn/repos /users/%cob /users/me", 15, "/users/{id}/repos /users/{id} /users/me"},
    {"/left-%c /-/tags/left-%c", 8, "/{id} /-/tags/{id}"},
    {"/api/%cs", 3, "/api/as /api/bs /api/cs"},
};

TEST_EACH(paths_are_grouped_into_patterns, COUNT(groupings)) {
    Trace *trace = trace_new();
    Patterns patterns;
    Buffer names = {0};
    const Route *route = config_with("")->defaults;
    for (Text rest = text_of(groupings[which].paths); rest.size;) {
        char *path = string_of(text_cut(&rest, ' '));
        char *letter = strstr(path, "%c");
        for (int i = 0; i < (letter ? groupings[which].count : 1); i++) {
            Sighting *sighting = &trace->sightings[trace->count++];
            *sighting = (Sighting){.route = route, .status = 200};
            ck_assert(
                patterns_split(trace, sighting, text_of(letter ? format(path, 'a' + i) : path)));
        }
    }
    ck_assert(patterns_find(trace, &patterns));
    ck_assert_int_eq((int)patterns.count, count_of(groupings[which].patterns, " ") + 1);
    for (size_t i = 0; i < patterns.count; i++) {
        buffer_clear(&names);
        pattern_add_name(&names, trace, &patterns.items[i]);
        assert_has(format(" %s ", groupings[which].patterns),
                   format(" %s ", buffer_string(&names)));
    }
    buffer_free(&names);
    patterns_free(&patterns);
    trace_free(trace);
}

/* One key, asked once a second by a new user. A letter is an answer, '|' is a write that purges,
 * and '+' puts the next request at the same moment as the last. */
static Series series_of(const char *story) {
    Series series = {scratch(strlen(story) * sizeof(Step))};
    Time now = NOW;
    for (const char *c = story; *c; c++) {
        if (!char_is_letter(*c))
            continue;
        Sighting *sighting = scratch(sizeof *sighting);
        Caller *caller = scratch(sizeof *caller);
        uint64_t written = c > story && c[-1] == '|';
        caller->user = ++series.requests;
        now += c > story && c[-1] == '+' ? 0 : SECOND;
        *sighting = (Sighting){now,
                               now + MILLISECOND,
                               .caller = caller,
                               .answer = (uint64_t)*c,
                               .origin_time = MILLISECOND,
                               .lifetime = UNSTATED,
                               .status = 200};
        series.steps[series.count++] = (Step){sighting, 1, 0, c > story, written, written};
    }
    return series;
}

static const struct {
    const char *story;
    size_t agreements, changes, conflicts;
    Time ttl;
    int hits, outdated;
} histories[] = {
    {"aaaaaa", 5, 0, 0, 3 * SECOND, 4, 0}, {"aaaaaa", 5, 0, 0, SECOND, 0, 0},
    {"aaabbb", 4, 1, 0, MINUTE, 5, 3},     {"aaa|bbb", 4, 0, 0, MINUTE, 4, 0},
    {"aabaa", 2, 2, 2, MINUTE, 4, 1},      {"aa|b|aa", 2, 0, 0, MINUTE, 2, 0},
    {"aab+ab", 1, 3, 0, MINUTE, 4, 2},     {"aa+b+aa", 2, 2, 1, MINUTE, 4, 1},
    {"aa|baa", 2, 1, 1, MINUTE, 3, 2},     {"abcd", 0, 3, 0, 2 * SECOND, 2, 2},
};

TEST_EACH(a_history_gives_its_evidence_and_its_forecast, COUNT(histories)) {
    Series series = series_of(histories[which].story);
    Evidence evidence;
    ck_assert(evidence_weigh(&evidence, &series, 1));
    ck_assert_uint_eq(evidence.agreements, histories[which].agreements);
    ck_assert_uint_eq(evidence.changes, histories[which].changes);
    ck_assert_uint_eq(evidence.conflicts, histories[which].conflicts);
    Forecast forecast = forecast_at(&series, 1, histories[which].ttl);
    ck_assert_double_eq_tol(forecast.hit_ratio * (double)series.count, histories[which].hits, 1e-6);
    ck_assert_double_eq_tol(forecast.outdated * (double)series.count, histories[which].outdated,
                            1e-6);
}

#define AMPLE .agreements = 500, .paths = 3

static const struct {
    Evidence evidence;
    size_t user_count;
    bool changes_for_one_user;
    Doubt doubt;
} verdicts[] = {
    {{AMPLE, .users = 40}, 60, false, DOUBT_NONE},
    {{AMPLE, .users = 39}, 60, false, DOUBT_FEW_USERS},
    {{AMPLE, .users = 9}, 9, false, DOUBT_FEW_USERS},
    {{AMPLE, .users = 150}, 1000, false, DOUBT_NONE},
    {{AMPLE, .users = 150}, 10000, false, DOUBT_FEW_USERS},
    {{AMPLE, .users = 60, .refusals = 1}, 60, false, DOUBT_REFUSED},
    {{AMPLE, .users = 60, .changes = 1}, 60, false, DOUBT_DIFFERS},
    {{AMPLE, .users = 60, .changes = 1}, 60, true, DOUBT_NONE},
    {{AMPLE, .users = 60, .changes = 2, .conflicts = 1}, 60, true, DOUBT_DIFFERS},
    {{AMPLE, .users = 60, .has_owners = true}, 60, false, DOUBT_OWNED},
    {{.agreements = 29, .paths = 3, .users = 30}, 30, false, DOUBT_FEW_ANSWERS},
    {{.agreements = 500, .paths = 2, .users = 60}, 60, false, DOUBT_FEW_IDS},
};

TEST_EACH(sharing_needs_evidence_that_leaves_no_doubt, COUNT(verdicts)) {
    Circumstances circumstances = {true, true, true, verdicts[which].changes_for_one_user,
                                   verdicts[which].user_count};
    ck_assert_int_eq(evidence_doubt(&verdicts[which].evidence, &circumstances),
                     verdicts[which].doubt);
}
