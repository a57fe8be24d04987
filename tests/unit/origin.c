/* The decisions on the way to an origin, and the reader of its responses. */
#include "test.h"

#include "origin/breaker.h"
#include "origin/habits.h"
#include "origin/path_breaker.h"
#include "origin/resend.h"
#include "origin/response.h"

#define NOW (100 * DAY)

TEST(the_breaker_opens_on_failures_in_a_row_and_probes_one_at_a_time) {
    Breaker breaker = {0};
    for (int i = 0; i < 5; i++) {
        ck_assert_int_eq(breaker_wait(&breaker, NOW), 0);
        breaker_admit(&breaker, NOW);
        if (i == 2)
            breaker_succeed(&breaker, false, NOW);
        breaker_fail(&breaker, 3, NOW);
    }
    for (Time now = NOW + SECOND; now < NOW + MINUTE; now += SECOND) {
        ck_assert_int_eq(breaker_wait(&breaker, now - 1), 1);
        ck_assert_int_eq(breaker_wait(&breaker, now), 0);
        breaker_admit(&breaker, now);
        breaker_fail(&breaker, 3, now);
    }
}

TEST(the_breakers_ramp_rises_with_answers_and_with_time) {
    Breaker breaker = {.state = BREAKER_OPEN};
    breaker_succeed(&breaker, false, NOW);
    for (int ramp = 2; ramp <= 5; ramp++) {
        ck_assert_int_eq(breaker_ramp(&breaker, NOW), ramp);
        breaker_succeed(&breaker, true, NOW);
    }
    ck_assert_int_eq(breaker_ramp(&breaker, NOW + SECOND), 12);
    ck_assert_int_eq(breaker_ramp(&breaker, NOW + 5 * SECOND), 0);
    ck_assert_int_eq(breaker.state, BREAKER_CLOSED);
}

TEST(paths_are_of_one_kind_only_if_they_differ_in_ids) {
    static const struct {
        const char *first, *second;
        bool is_same;
    } cases[] = {
        {"/users/1/avatar", "/users/23/avatar?size=2", true},
        {"/orders/ord_8812", "/orders/f47ac10b-58cc-4372-a567-0e02b2c3d479", true},
        {"/search?q=a", "/search?q=b", true},
        {"/users/1/avatar", "/users/1/profile", false},
        {"/users/1", "/users/me", false},
        {"/api/search", "/api/checkout", false},
        {"/v1/items", "/v2/items", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        ck_assert_msg((path_kind(1, text_of(cases[i].first)) ==
                       path_kind(1, text_of(cases[i].second))) == cases[i].is_same,
                      "%s", cases[i].second);
    ck_assert(path_kind(1, TEXT("/a")) != path_kind(2, TEXT("/a")));
}

static Time wait_of(PathBreaker *breaker, uint64_t kind, uint64_t url, Time now) {
    return path_breaker_wait(breaker, (Path){kind, url}, 3, true, now);
}

TEST(failing_urls_rest_and_their_neighbours_do_not) {
    PathBreaker *breaker = scratch(sizeof *breaker);
    for (int i = 0; i < 50; i++)
        path_breaker_fail(breaker, (Path){1, 1}, 0, 3, NOW);
    ck_assert_int_eq(wait_of(breaker, 1, 1, NOW), 0);
    path_breaker_fail(breaker, (Path){1, 2}, 0, 3, NOW);
    ck_assert(path_breaker_fail(breaker, (Path){1, 3}, 20 * SECOND, 3, NOW));
    ck_assert_int_eq(wait_of(breaker, 1, 1, NOW), SECOND);
    ck_assert_int_eq(wait_of(breaker, 1, 1, NOW + SECOND), 0);
    ck_assert_int_eq(wait_of(breaker, 1, 1, NOW + SECOND), SECOND);
    ck_assert_int_eq(wait_of(breaker, 1, 3, NOW + SECOND), 19 * SECOND);
    for (uint64_t url = 4; url < 100; url++)
        ck_assert_int_eq(wait_of(breaker, 1, url, NOW + SECOND), 0);
    path_breaker_succeed(breaker, (Path){1, 4});
    ck_assert_int_eq(wait_of(breaker, 1, 3, NOW + SECOND), 0);
}

TEST(a_kind_that_fails_throughout_gets_one_probe_a_second_until_it_is_forgotten) {
    PathBreaker *breaker = scratch(sizeof *breaker);
    for (uint64_t url = 0; url < 30; url++)
        path_breaker_fail(breaker, (Path){1, url}, 0, 3, NOW);
    /* A flood of kinds that each fail once does not push it out. */
    for (uint64_t kind = 2; kind < 1000; kind++)
        path_breaker_fail(breaker, (Path){kind, kind}, 0, 3, NOW);
    ck_assert(!wait_of(breaker, 1, 100, NOW) && !wait_of(breaker, 1, 101, NOW));
    ck_assert_int_eq(wait_of(breaker, 1, 102, NOW + SECOND), 0);
    ck_assert_int_eq(wait_of(breaker, 1, 103, NOW + SECOND), SECOND);
    ck_assert_int_eq(wait_of(breaker, 2, 103, NOW + SECOND), 0);
    ck_assert(!wait_of(breaker, 1, 104, NOW + 10 * SECOND) &&
              !wait_of(breaker, 1, 105, NOW + 10 * SECOND));
}

TEST(a_client_that_has_not_failed_is_held_back_only_once_many_have) {
    PathBreaker *breaker = scratch(sizeof *breaker);
    for (uint64_t url = 0; url < 200; url++)
        path_breaker_fail(breaker, (Path){1, url, 1}, 0, 3, NOW);
    for (uint64_t client = 2; client <= FAILED_CLIENTS_MAX; client++) {
        ck_assert_int_eq(wait_of(breaker, 1, 1, NOW), 0);
        path_breaker_fail(breaker, (Path){1, 1, client}, 0, 3, NOW);
    }
    ck_assert_int_eq(wait_of(breaker, 1, 1, NOW), SECOND);
}

TEST(a_request_is_sent_again_only_where_that_can_do_no_harm) {
    const TransferProgress dead = {.was_reused = true, .was_sent = true};
    const TransferProgress fresh = {.was_sent = true};
    const Reason closed = REASON_BAD_RESPONSE;
    const struct {
        Attempt attempt;
        Resend expected;
    } cases[] = {
        {{REASON_UNREACHABLE, .has_other_url = true}, RESEND_TO_OTHER_URL},
        {{REASON_UNREACHABLE}, RESEND_NEVER},
        {{closed, {.was_reused = true}}, RESEND_TO_ANY_URL},
        {{closed, dead, .is_idempotent = true, .sends = 1}, RESEND_TO_ANY_URL},
        {{closed, dead, .is_idempotent = true, .sends = 2}, RESEND_NEVER},
        {{closed, dead, .is_idempotent = true, .has_lost_body = true, .sends = 1}, RESEND_NEVER},
        {{closed, dead, .has_other_url = true, .sends = 1}, RESEND_NEVER},
        {{closed, fresh, .is_idempotent = true, .sends = 1}, RESEND_NEVER},
        {{closed, fresh, .is_idempotent = true, .has_other_url = true, .sends = 1},
         RESEND_TO_OTHER_URL},
        {{closed, {.was_sent = true, .has_other_address = true}, .is_idempotent = true, .sends = 1},
         RESEND_TO_ANY_URL},
        {{REASON_ORIGIN_TIMEOUT, dead, .is_idempotent = true, .has_other_url = true, .sends = 1},
         RESEND_NEVER},
        {{REASON_NO_MEMORY, .has_other_url = true}, RESEND_NEVER},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        ck_assert_msg(resend_decide(&cases[i].attempt) == cases[i].expected, "case %zu", i);
}

TEST(a_connection_is_retired_well_before_the_origin_would_close_it) {
    Habits habits = {0};
    ck_assert_int_eq(habits_idle_time(&habits, 2 * SECOND, NOW), SECOND);
    ck_assert_int_eq(habits_idle_time(&habits, 5 * SECOND, NOW), 3 * SECOND);
    ck_assert_int_eq(habits_idle_time(&habits, HOUR, NOW), 50 * SECOND);
    habits_note_close(&habits, SETTLING_TIME - 1, NOW);
    ck_assert_int_eq(habits_idle_time(&habits, 0, NOW), 50 * SECOND);
    habits_note_close(&habits, 2 * SECOND, NOW);
    ck_assert_int_eq(habits_idle_time(&habits, 5 * SECOND, NOW), SECOND);
    ck_assert_int_eq(habits_idle_time(&habits, 0, NOW + HOUR), 50 * SECOND);
}

TEST(an_origin_must_earn_the_trust_that_it_omits_a_body) {
    Habits habits = {0};
    ck_assert_int_eq(habits_decide(&habits, OMISSION_FOR_HEAD), KEEP_ON_TRIAL);
    habits_note_passed_trial(&habits, OMISSION_FOR_HEAD);
    ck_assert_int_eq(habits_decide(&habits, OMISSION_FOR_HEAD), KEEP_FOR_REUSE);
    ck_assert_int_eq(habits_decide(&habits, OMISSION_FOR_304), KEEP_ON_TRIAL);
    habits_note_stray_bytes(&habits, OMISSION_FOR_HEAD);
    habits_note_passed_trial(&habits, OMISSION_FOR_HEAD);
    ck_assert_int_eq(habits_decide(&habits, OMISSION_FOR_HEAD), KEEP_NOT);
    habits_note_stray_bytes(&habits, OMISSION_NONE);
    ck_assert_int_eq(habits_decide(&habits, OMISSION_NONE), KEEP_FOR_REUSE);
}

TEST(an_origin_that_has_only_ever_closed_at_once_is_not_counted_on_to_stay) {
    Habits habits = {0};
    habits_note_close(&habits, MILLISECOND, NOW);
    ck_assert_int_eq(habits_decide(&habits, OMISSION_NONE), KEEP_ON_TRIAL);
    habits_note_passed_trial(&habits, OMISSION_NONE);
    habits_note_close(&habits, MILLISECOND, NOW);
    ck_assert_int_eq(habits_decide(&habits, OMISSION_NONE), KEEP_FOR_REUSE);
}

/* As "STATUS[X-A's value]BODY|TRAILERS", then "+" if the connection is kept, or "!" if it broke. */
static const char *read_in_pieces(const char *raw, size_t piece_size) {
    ResponseReader reader = {0};
    FIELDS_ON_STACK(fields);
    const char *seen = "";
    for (Text rest = text_of(raw), data; rest.size; rest = text_after(rest, piece_size)) {
        Text input = text_first(rest, piece_size);
        for (ResponsePart part; (part = response_read(&reader, &input, &fields, &data));)
            seen = part == RESPONSE_DATA
                       ? format("%s%.*s", seen, TEXT_ARGS(data))
                       : format("%s%d[%s]", seen, reader.status,
                                string_of(fields_get_named(&fields, TEXT("x-a"))));
    }
    if (reader.state != RESPONSE_ENDED)
        response_take_close(&reader);
    seen = format("%s|%s%s", seen, string_of(buffer_text(&reader.trailers)),
                  reader.state == RESPONSE_BROKEN ? "!"
                  : reader.keeps_alive            ? "+"
                                                  : "");
    response_free(&reader);
    return seen;
}

#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED OK "Transfer-Encoding: chunked\r\n\r\n"

TEST(a_response_reads_the_same_in_pieces_of_any_size) {
    static const char *const cases[][2] = {
        {OK "X-A: 1\r\nContent-Length: 2\r\n\r\nhi", "200[1]hi|+"},
        {"HTTP/1.1 200\nX-A :1 \nContent-Length: 2, 2\n\nhi", "200[1]hi|+"},
        {OK "X-B: 0\r\n 0\r\nX-A: 1\r\n\t2 \r\n  3\r\n\r\nhi", "200[1 2 3]hi|"},
        {OK "X-A:\r\n 1\r\n \r\nX-B: \xe9\r\n\r\n", "200[1]|"},
        {"HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 0\r\n\r\n", "200[]|+"},
        {"HTTP/1.1 103 Hints\r\nX-A: 1\r\n\r\nHTTP/1.1 304 \r\nContent-Length: 9\r\n\r\n",
         "103[1]304[]|+"},
        {"HTTP/1.1 204 None\r\nContent-Length: 2\r\n\r\n", "204[]|"},
        {CHUNKED "1;a=b\r\nh\r\n0001 \r\ni\r\n0\r\nX-Sum: 7\r\nETag: a\r\n\r\n",
         "200[]hi|X-Sum: 7\r\n+"},
        {CHUNKED "A\n0123456789\n0\n\n", "200[]0123456789|+"},
        {CHUNKED "1\r\nhi\r\n0\r\n\r\n", "200[]h|!"},
        {CHUNKED "0x1\r\nh\r\n", "200[]|!"},
        {CHUNKED "10000000000000000\r\n", "200[]|!"},
        {CHUNKED "2\r\nhi\r\n0\r\n", "200[]hi|!"},
        {OK "Content-Length: 3\r\n\r\nhi", "200[]hi|!"},
        {OK " X-A: 1\r\n\r\n", "|!"},
        {OK "Content-Length: 1\r\n 0\r\n\r\n", "|!"},
        {"\r\n\n" OK "Content-Length: 2\r\n\r\nhi", "200[]hi|+"},
        {OK "X-A: 1\r\r\n\r\n", "|!"},
        {"HTTP/1.1 200 \x7f\r\n\r\n", "|!"},
        {CHUNKED "0\r\nX-Sum: \x01\r\n\r\n", "200[]|!"},
        {"SSH-2.0\r\n", "|!"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        for (size_t size = 1; size <= strlen(cases[i][0]); size++)
            ck_assert_str_eq(read_in_pieces(cases[i][0], size), cases[i][1]);
}
