#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

TEST(stale_is_served_at_once_while_one_refresh_runs) {
    origin_answers(.headers = EXPIRED(", stale-while-revalidate=600"));
    Instance **fleet = fleet_of(2, "");
    get(fleet[0], "/");
    origin_answers(.headers = CACHEABLE);
    origin_hold(HOLD_HEAD);
    for (int i = 0; i < 20; i++) {
        Message stale = get(fleet[i % 2], "/");
        assert_body(stale, "1:");
        assert_cache_status(stale, "ttl=-");
    }
    AWAIT(origin_count() == 2);
    origin_release();
    for (int i = 0; i < 2; i++)
        AWAIT(strcmp(get(fleet[i], "/").body, "2:") == 0);
    assert_fetches(2);
}

TEST(a_refresh_outlives_the_client_that_started_it) {
    origin_answers(.headers = EXPIRED(""));
    Instance *corral = instance_start("stale_while_revalidate = 10m");
    get(corral, "/");
    origin_answers(.headers = CACHEABLE);
    origin_hold(HOLD_HEAD);
    Wire *wire = begin_get(corral, "/");
    AWAIT(origin_count() == 2);
    wire_reset(wire);
    origin_release();
    AWAIT(strstr(admin(corral, "/explain?url=/", NULL).body, "\"fresh\""));
    assert_body(get(corral, "/"), "2:");
}

TEST(a_failed_refresh_gives_every_waiter_the_good_copy_after_one_fetch) {
    origin_answers(.headers = EXPIRED(", stale-if-error=600"));
    RedisServer *redis = redis_start("");
    Instance **fleet = fleet_of(2, "");
    get(fleet[0], "/");
    redis_await_settled(redis);
    origin_answers(.status = 500);
    Herd herd = herd_gather(fleet, 100, "/", "");
    AWAIT(fleet_metric(fleet, "leases_awaited_total") >= 1);
    Message *answers = herd_finish(herd);
    for (int i = 0; i < 100; i++)
        assert_body(answers[i], "1:");
    assert_fetches(2);
}

static const struct {
    const char *headers;
    int status;
} after_failure[] = {
    {EXPIRED(""), 200},
    {EXPIRED(", must-revalidate"), 502},
    {EXPIRED(", proxy-revalidate"), 502},
    {EXPIRED(", s-maxage=10"), 502},
    {EXPIRED(", s-maxage=10, stale-if-error=60"), 200},
    {"Cache-Control: no-cache\r\nETag: \"a\"\r\n", 502},
    {"Cache-Control: max-age=10\r\nAge: 80\r\n", 502},
};

TEST_EACH(stale_stands_in_for_a_failure_only_where_allowed, COUNT(after_failure)) {
    origin_answers(.headers = after_failure[which].headers);
    Instance *corral = instance_start("");
    get(corral, "/");
    origin_answers(.raw = "");
    assert_status(get(corral, "/"), after_failure[which].status);
}

TEST(revalidation_is_conditional_and_updates_the_headers) {
    origin_answers(.headers = EXPIRED("") "ETag: \"a\"\r\nX-Old: 1\r\nX-Both: 1\r\n");
    RedisServer *redis = redis_start("");
    Instance **fleet = fleet_of(2, "");
    get(fleet[0], "/");
    redis_await_settled(redis);
    origin_answers(.headers = CACHEABLE "ETag: \"a\"\r\nX-Both: 2\r\n");
    assert_cache_status(get(fleet[1], "/"), "fwd=stale; fwd-status=304");
    Message renewed = get(fleet[0], "/");
    assert_body(renewed, "1:");
    assert_has(renewed.head, "X-Old: 1");
    assert_has(renewed.head, "X-Both: 2");
    assert_fetches(2);
}

TEST(plain_clients_never_get_a_conditional_clients_answer) {
    origin_answers(.headers = CACHEABLE "ETag: \"a\"\r\n", .body = "0123456789");
    Instance *corral = instance_start("");
    Herd conditional = herd_gather(ALONE(corral), 1, "/", "If-None-Match: \"a\"\r\n");
    Herd partial = herd_gather(ALONE(corral), 1, "/", "Range: bytes=2-4\r\n");
    Herd plain = herd_gather(ALONE(corral), 1, "/", "");
    assert_body(herd_finish(plain)[0], "0123456789");
    assert_status(herd_finish(conditional)[0], 304);
    ck_assert_str_eq(herd_finish(partial)[0].body, "234");
    assert_fetches(1);
}

TEST(age_carries_through_a_second_instance) {
    origin_answers(.headers = "Cache-Control: max-age=600\r\nAge: 480\r\n");
    Instance **fleet = fleet_of(2, "jitter = 0");
    Time began = clock_now();
    get(fleet[0], "/");
    Message shared = get(fleet[1], "/");
    long age = strtol(header(shared, "Age"), NULL, 10);
    long ttl = strtol(strstr(shared.head, "ttl=") + 4, NULL, 10);
    assert_body(shared, "1:");
    ck_assert(age >= 480 && age <= 480 + (clock_now() - began) / SECOND + 1);
    ck_assert(age + ttl == 599 || age + ttl == 600);
}

TEST(an_aged_entry_expires_on_time_on_a_second_instance) {
    origin_answers(.headers = "Cache-Control: max-age=10\r\nAge: 8\r\n");
    Instance **fleet = fleet_of(2, "jitter = 0\nrefresh_beta = 0\nrefresh_popular = off");
    Time began = clock_now();
    get(fleet[0], "/");
    for (Message answer; strcmp((answer = get(fleet[1], "/")).body, "1:") == 0; usleep(20000))
        ck_assert_int_lt(strtol(header(answer, "Age"), NULL, 10), 10);
    ck_assert_int_ge(clock_now() - began, 1990 * MILLISECOND);
}

TEST_EACH(a_cut_body_is_never_stored_and_never_looks_whole, 2) {
    origin_answers(.headers = EXPIRED(""), .body = "good");
    Instance **fleet = fleet_of(2, "");
    get(fleet[0], "/");
    origin_answers(.headers = CACHEABLE, .size = 1000, .is_cut = true, .is_chunked = which);
    origin_hold(HOLD_BODY);
    Wire *wire = begin_get(fleet[0], "/");
    Message cut = wire_read_head(wire);
    origin_release();
    wire_read_body(wire, &cut);
    ck_assert(!cut.is_whole);
    origin_answers(.status = 500);
    assert_body(get(fleet[0], "/"), "good");
    assert_body(get(fleet[1], "/"), "good");
}

TEST(a_cut_body_is_a_reset_for_a_client_without_framing) {
    origin_answers(.size = 1000, .is_cut = true, .is_chunked = true);
    Wire *wire = wire_open(instance_start("")->port);
    origin_hold(HOLD_BODY);
    wire_send(wire, "GET / HTTP/1.0\r\n\r\n");
    Message cut = wire_read_head(wire);
    origin_release();
    wire_read_body(wire, &cut);
    ck_assert(!cut.is_whole);
}

TEST(an_answer_that_turns_private_takes_the_old_copy_with_it) {
    origin_answers(.headers = EXPIRED(", stale-if-error=600"));
    Instance *corral = instance_start("");
    get(corral, "/");
    origin_answers(.headers = "Cache-Control: private\r\n");
    get(corral, "/");
    origin_answers(.status = 500);
    assert_status(get(corral, "/"), 500);
}
