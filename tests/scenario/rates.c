/* max_rate, and the origin's own rate limit. */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

#include <stdatomic.h>

#define UPSTREAM "[redis]\ntimeout = 10s\n[upstream default]\n"
#define LENDS "set_request_header = Authorization: Bearer ours\n"

static _Atomic Time arrivals[100];

static bool note_arrival(Exchange *exchange, Reply *reply) {
    arrivals[exchange->number - 1] = clock_now();
    return true;
}

static int64_t retry_after_of(Message refusal) {
    assert_status(refusal, 503);
    assert_cache_status(refusal, "rate-limited");
    return strtol(header(refusal, "Retry-After"), NULL, 10);
}

/* Asks for new URLs until it is refused, and gives the number of answers. */
static int spend(const Instance *instance, int most) {
    static int number;
    int count = 0;
    for (Message got; count < most; count++) {
        if ((got = get(instance, format("/new/%d", number++))).status != 200) {
            ck_assert_int_gt(retry_after_of(got), 0);
            break;
        }
    }
    return count;
}

static void await_remaining(const Instance *instance, int64_t count) {
    int64_t limit = metric(instance, "rate_limit");
    ck_assert_int_ge(limit, count);
    AWAIT(metric(instance, "rate_remaining") == count);
}

/* Any lag between corral and the origin could bunch requests, so the check is from the start: the
 * nth group of five cannot come sooner than n seconds after the first request was made. */
TEST_EACH(requests_wait_their_turn_on_every_instance_and_hits_cost_nothing, 4) {
    static const char *const confs[] = {
        UPSTREAM "max_rate = 5/s\nqueue_timeout = 25s",
        "max_rate = 5/s, 1000/d\n" UPSTREAM "max_rate = 50/s\nqueue_timeout = 25s",
        UPSTREAM "max_rate = 5/s\nmax_concurrent = 3\nqueue_timeout = 25s",
        "max_rate = 5/s\n" UPSTREAM "queue_timeout = 25s"};
    enum { URLS = 15 };
    origin_answers(.headers = CACHEABLE, .script = note_arrival);
    Instance *alone[] = {which == 3 ? instance_start(confs[which]) : NULL};
    Instance **fleet = which == 3 ? alone : fleet_of(3, confs[which]);
    int size = which == 3 ? 1 : 3;
    Time start = clock_now();
    Wire *wires[URLS];
    for (int i = 0; i < URLS; i++)
        wires[i] = begin_get(fleet[i % size], format("/%d", i));
    for (int i = 0; i < URLS; i++)
        assert_status(wire_finish(wires[i]), 200);
    for (int i = 0; i < URLS; i++)
        ck_assert_int_ge(arrivals[i] - start, i / 5 * SECOND);
    for (int i = 0; i < 100; i++)
        assert_status(get(fleet[i % size], format("/%d", i % URLS)), 200);
    assert_fetches(URLS);
}

TEST_EACH(a_turn_that_is_too_far_off_gets_stale_or_a_true_retry_after, 2) {
    const char *conf = "stale_if_error = 1h\n" UPSTREAM "max_rate = 100/s, 2/h";
    Instance *corral = which ? fleet_of(1, conf)[0] : instance_start(conf);
    origin_answers(.headers = EXPIRED(""));
    get(corral, "/old");
    assert_status(ask(corral, "POST /write", "", ""), 200);
    assert_body(get(corral, "/old"), "1:");
    int64_t seconds = retry_after_of(get(corral, "/new"));
    ck_assert(seconds > 3580 && seconds <= 3620);
    ck_assert_int_gt(retry_after_of(ask(corral, "POST /write", "", "")), 3500);
    ck_assert_int_eq(metric(corral, "rate_refused_total"), 3);
    assert_fetches(2);
}

TEST(a_routes_limit_leaves_other_routes_alone_and_outlives_a_reload) {
    Instance *corral = fleet_of(1, "[route /new/]\nmax_rate = 3/d\n" UPSTREAM)[0];
    ck_assert_int_eq(spend(corral, 99), 3);
    assert_status(get(corral, "/other"), 200);
    instance_reload(corral, "[route /new/]\nmax_rate = 9/s, 5/24h\n" UPSTREAM);
    ck_assert_int_eq(spend(corral, 99), 2);
    instance_reload(corral, UPSTREAM);
    ck_assert_int_eq(spend(corral, 20), 20);
}

TEST(a_daily_quota_is_used_up_and_never_passed_through_restarts) {
    Instance **fleet = fleet_of(3, UPSTREAM "max_rate = 300/d");
    int count = 0;
    for (int round = 0; round < 6; round++) {
        count += spend(fleet[round % 3], 70);
        (round % 2 ? instance_stop : instance_kill)(fleet[round % 3]);
        instance_resume(fleet[round % 3]);
    }
    ck_assert_int_eq(count, 300);
    assert_fetches(300);
}

TEST(without_redis_a_snapshot_keeps_what_was_spent_through_a_crash) {
    Instance *corral = instance_start("[cache]\nsnapshot = snapshot\n" UPSTREAM "max_rate = 10/d");
    ck_assert_int_eq(spend(corral, 6), 6);
    instance_kill(corral);
    instance_resume(corral);
    ck_assert_int_eq(spend(corral, 99), 4);
}

TEST(each_instance_keeps_to_its_part_without_redis_and_tells_the_new_one_everything) {
    RedisServer *redis = redis_start("");
    Instance **fleet = fleet_of(3, UPSTREAM "max_rate = 100/d");
    ck_assert_int_eq(spend(fleet[0], 10), 10);
    for (int i = 0; i < 3; i++)
        await_remaining(fleet[i], 90);
    redis_kill(redis);
    ck_assert_int_eq(spend(fleet[0], 99), 30);
    ck_assert_int_eq(spend(fleet[1], 20), 20);
    redis_resume(redis);
    for (int i = 0; i < 3; i++)
        await_remaining(fleet[i], 40);
    ck_assert_int_eq(spend(fleet[0], 99), 40);
}

TEST(what_redis_loses_is_restored_once) {
    RedisServer *redis = redis_start("");
    Instance **fleet = fleet_of(3, UPSTREAM "max_rate = 100/d");
    spend(fleet[0], 30);
    for (int i = 0; i < 3; i++)
        await_remaining(fleet[i], 70);
    redis_say(redis, "FLUSHALL");
    AWAIT(strstr(redis_say(redis, "KEYS *:rate:*"), "rate"));
    ck_assert_int_eq(spend(instance_start(UPSTREAM "max_rate = 100/d"), 99), 70);
}

TEST(no_turn_is_given_between_the_loss_of_the_count_and_its_return) {
    RedisServer *redis = redis_start("");
    Instance *corral = fleet_of(1, UPSTREAM "max_rate = 5/d")[0];
    ck_assert_int_eq(spend(corral, 99), 5);
    await_remaining(corral, 0);
    for (int i = 0; i < 5; i++) {
        AWAIT(strstr(redis_say(redis, "KEYS *:rate:*"), "rate"));
        redis_say(redis, "FLUSHALL");
        ck_assert_int_eq(spend(corral, 99), 0);
    }
}

static bool hang_up_once(Exchange *exchange, Reply *reply) {
    return exchange->number != 2;
}

TEST(retries_count) {
    origin_answers(.script = hang_up_once);
    Instance *corral = instance_start(UPSTREAM "max_rate = 10/d");
    Wire *wire = begin_get(corral, "/a");
    wire_read(wire);
    send_request(wire, "GET /b", "", NULL);
    assert_body(wire_read(wire), "3:");
    ck_assert_int_eq(spend(corral, 99), 7);
}

TEST_EACH(a_warm_up_counts_and_leaves_a_part_to_clients, 2) {
    const char *conf = "[cache]\nwarm_file = urls\n" UPSTREAM "max_rate = 20/h";
    Buffer urls = {0};
    for (int i = 0; i < 40; i++)
        buffer_format(&urls, "/%d\n", i);
    write_file("urls", buffer_string(&urls));
    buffer_free(&urls);
    origin_answers(.headers = CACHEABLE);
    Instance *corral = which ? fleet_of(1, conf)[0] : instance_start(conf);
    AWAIT(origin_count() >= 18 && metric(corral, "warm_pending_urls") == 0);
    assert_fetches(18);
    ck_assert_int_eq(spend(corral, 99), 2);
}

/* The lead makes the entry due for a refresh as soon as it is popular. */
TEST_EACH(early_refresh_stops_while_a_long_window_is_ahead_of_its_pace, 2) {
    const char *conf = "refresh_lead = 599s\n" UPSTREAM "max_rate = 100/h";
    Instance *corral = which ? fleet_of(1, conf)[0] : instance_start(conf);
    origin_answers(.headers = CACHEABLE "Age: 100\r\n");
    ck_assert_int_eq(spend(corral, 20), 20);
    AWAIT(get(corral, "/hot").status == 200 && metric(corral, "timed_refreshes_total") >= 3);
    assert_fetches(21);
    ck_assert_int_eq(metric(corral, "refresh_failures_total"), 0);
}

static const Reply limits[] = {
    {429, .headers = "Retry-After: 600\r\n"},
    {200, .headers = "RateLimit: \"day\";r=0;t=600\r\n"},
    {403, .headers = "X-RateLimit-Remaining: 0\r\nX-RateLimit-Reset: 600\r\n"},
};

TEST_EACH(the_fleet_obeys_the_origin_where_the_route_supplies_the_credential, COUNT(limits)) {
    RedisServer *redis = redis_start("");
    Instance **fleet = fleet_of(2, "[route /lent/]\n" LENDS UPSTREAM);
    origin_set(limits[which]);
    for (int i = 0; i < 30; i++)
        assert_status(get(fleet[0], format("/own/%d", i)), limits[which].status);
    assert_status(get(fleet[0], "/lent/a"), limits[which].status);
    AWAIT(strstr(redis_say(redis, "KEYS *:rate:*"), "rate"));
    origin_answers(.headers = CACHEABLE);
    for (int i = 0; i < 2; i++) {
        int64_t seconds = retry_after_of(get(fleet[i], "/lent/b"));
        ck_assert(seconds > 560 && seconds <= 601);
        assert_status(get(fleet[i], "/own/new"), 200);
    }
    ck_assert_int_eq(fleet_metric(fleet, "upstream_breaker_open"), 0);
}

TEST(a_short_retry_after_is_waited_out) {
    Instance *corral = instance_start(LENDS);
    origin_answers(.status = 429, .headers = "Retry-After: 1\r\n", .script = note_arrival);
    assert_status(get(corral, "/a"), 429);
    origin_answers(.script = note_arrival);
    assert_status(get(corral, "/b"), 200);
    ck_assert_int_ge(arrivals[1] - arrivals[0], SECOND);
}

TEST(a_bad_max_rate_is_refused_with_its_cause) {
    static const char *const bad[][2] = {
        {"5", "such as 5/s"},
        {"0/s", "a count from 1"},
        {"5/", "such as 5/s"},
        {"1.5/s", "such as 5/s"},
        {"5/week", "a duration"},
        {"5/1ms", "at least"},
        {"5/s 9/d", "a duration"},
        {"5/m, 9/60s", "same length"},
        {"1/s, 2/m, 3/h, 4/d, 5/7d", "up to 4"},
    };
    for (size_t i = 0; i < COUNT(bad); i++) {
        write_file("bad.conf", format("[upstream default]\nurl = http://127.0.0.1:1\nmax_rate = %s",
                                      bad[i][0]));
        Run check = run("%s -t -c bad.conf", binary_path());
        ck_assert_int_ne(check.status, 0);
        assert_has(check.output, "bad.conf:3");
        assert_has(check.output, bad[i][1]);
    }
}
