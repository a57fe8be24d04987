/* Caps, queues, several addresses and the breaker. */
#include "test.h"

#include "harness/redis.h"
#include "harness/ways.h"

#include <sys/socket.h>

#define UPSTREAM "[upstream default]\n"

static Herd send_distinct(Instance **fleet, int size, const char *prefix, int count) {
    Herd herd = {scratch((size_t)count * sizeof(void *)), count};
    for (int i = 0; i < count; i++)
        herd.wires[i] = begin_get(fleet[i % size], format("%s%d", prefix, i));
    return herd;
}

TEST(max_concurrent_holds_for_the_whole_fleet) {
    origin_answers(.headers = CACHEABLE, .delay = 5 * MILLISECOND);
    Instance **fleet = fleet_of(3, UPSTREAM "max_concurrent = 12\nqueue_timeout = 30s");
    get(fleet[0], "/hot");
    origin_hold(HOLD_HEAD);
    Herd herd = send_distinct(fleet, 3, "/", 900);
    AWAIT(origin_count() >= 11);
    assert_body(get(fleet[1], "/hot"), "1:");
    Message *answers = herd_finish(herd);
    for (int i = 0; i < herd.count; i++)
        assert_status(answers[i], 200);
    ck_assert_int_le(origin_most_open(), 12);
}

TEST(one_slot_is_enough_for_a_fleet) {
    origin_answers(.headers = CACHEABLE, .delay = 5 * MILLISECOND);
    Message *answers =
        herd_finish(send_distinct(fleet_of(3, UPSTREAM "max_concurrent = 1"), 3, "/", 30));
    for (int i = 0; i < 30; i++)
        assert_status(answers[i], 200);
    ck_assert_int_eq(origin_most_open(), 1);
}

TEST(the_successor_of_a_crashed_instance_has_slots_at_once) {
    Instance *corral = fleet_of(1, UPSTREAM "queue_timeout = 2s")[0];
    assert_status(get(corral, "/"), 200);
    instance_kill(corral);
    instance_resume(corral);
    assert_status(get(corral, "/"), 200);
}

TEST(a_copy_purged_while_its_fetch_queues_is_not_revalidated) {
    origin_answers(.headers = EXPIRED("") "ETag: \"same\"\r\n", .body = "old");
    Instance *corral = instance_start(UPSTREAM "max_concurrent = 1");
    get(corral, "/");
    Herd holder = herd_gather(ALONE(corral), 1, "/slow", "");
    Wire *queued = begin_get(corral, "/");
    AWAIT(metric(corral, "upstream_queued_requests") == 1);
    origin_answers(.headers = CACHEABLE "ETag: \"same\"\r\n", .body = "new");
    purge_everywhere(corral, NULL, "{\"urls\": [\"/\"]}");
    herd_finish(holder);
    assert_body(wire_finish(queued), "new");
    assert_body(get(corral, "/"), "new");
}

TEST_EACH(a_full_or_slow_queue_gives_stale_or_503, 2) {
    origin_answers(.headers = EXPIRED(""));
    Instance *corral = instance_start(which ? UPSTREAM "max_concurrent = 1\nmax_queue = 0"
                                            : UPSTREAM "max_concurrent = 1\nqueue_timeout = 50ms");
    get(corral, "/stale");
    Herd holder = herd_gather(ALONE(corral), 1, "/slow", "");
    Message refused = get(corral, "/cold");
    assert_status(refused, 503);
    assert_has(refused.head, "Retry-After");
    assert_body(get(corral, "/stale"), "1:");
    herd_finish(holder);
}

TEST(clients_go_before_background_work) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start(UPSTREAM "max_concurrent = 1");
    Herd holder = herd_gather(ALONE(corral), 1, "/slow", "");
    admin(corral, "/warm", "{\"urls\": [\"/a\", \"/b\"]}");
    AWAIT(metric(corral, "upstream_queued_requests") == 2);
    Wire *client = begin_get(corral, "/client");
    AWAIT(metric(corral, "upstream_queued_requests") == 3);
    herd_finish(holder);
    assert_body(wire_finish(client), "2:");
}

TEST(a_routes_own_cap_leaves_room_for_the_rest) {
    Instance *corral =
        instance_start("[route /heavy/]\nmax_concurrent = 2\n" UPSTREAM "max_concurrent = 4");
    origin_hold(HOLD_HEAD);
    Herd heavy = send_distinct(ALONE(corral), 1, "/heavy/", 20);
    AWAIT(metric(corral, "waiting_clients") == 20 && origin_count() == 2);
    origin_hold(HOLD_NOTHING);
    assert_body(get(corral, "/light"), "3:");
    assert_status(herd_finish(heavy)[19], 200);
}

TEST_EACH(a_reload_that_retires_a_cap_does_not_release_its_queue, 2) {
    if (which)
        redis_start("");
    Instance *corral = instance_start("[route /old/]\nmax_concurrent = 2");
    origin_answers(.delay = 5 * MILLISECOND);
    origin_hold(HOLD_HEAD);
    Herd herd = send_distinct(ALONE(corral), 1, "/old/", 20);
    AWAIT(metric(corral, "waiting_clients") == 20);
    instance_reload(corral, "");
    assert_status(herd_finish(herd)[19], 200);
    ck_assert_int_le(origin_most_open(), 2);
}

TEST(waiters_are_bounded) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("[server]\nmax_waiters = 10");
    Herd herd = herd_gather(ALONE(corral), 10, "/", "");
    assert_cache_status(get(corral, "/"), "detail=overloaded");
    assert_body(herd_finish(herd)[9], "1:");
}

static Instance *start_with_second_address(int port, const char *conf) {
    return instance_with(.conf = conf, .upstream = format("http://127.0.0.1:%d,http://127.0.0.1:%d",
                                                          origin_port(), port));
}

TEST(the_least_busy_address_is_chosen) {
    int port = reserve_port();
    origin_listen(port);
    Instance *corral = start_with_second_address(port, "");
    Herd holder = herd_gather(ALONE(corral), 1, "/slow", "");
    const char *busy = header(origin_saw(), "Host");
    origin_hold(HOLD_NOTHING);
    for (int i = 0; i < 4; i++) {
        get(corral, "/");
        ck_assert_str_ne(header(origin_saw(), "Host"), busy);
    }
    herd_finish(holder);
}

TEST(a_request_that_was_never_sent_goes_to_another_address) {
    Instance *corral = start_with_second_address(reserve_port(), "");
    for (int i = 1; i <= 4; i++)
        assert_body(ask(corral, "POST /", "", "x"), format("%d:x", i));
    ck_assert_int_eq(metric(corral, "upstream_healthy_addresses"), 1);
}

TEST(a_post_that_was_sent_goes_to_no_other_address) {
    int port = reserve_port();
    origin_listen(port);
    origin_answers(.raw = "");
    assert_status(ask(start_with_second_address(port, ""), "POST /", "", NULL), 502);
    assert_fetches(1);
}

TEST(health_checks_take_an_address_out_and_put_it_back) {
    int port = reserve_port();
    Instance *corral =
        start_with_second_address(port, UPSTREAM "health_path = /up\nhealth_interval = 300ms");
    AWAIT(metric(corral, "upstream_healthy_addresses") == 1);
    origin_listen(port);
    AWAIT(metric(corral, "upstream_healthy_addresses") == 2);
    assert_has(instance_log(corral), "passes its health check");
}

TEST_EACH(the_breaker_opens_fails_fast_and_closes_after_a_probe, WAYS) {
    int port = reserve_port();
    int listener = listen_on(port);
    origin_serve(listener);
    origin_answers(.headers = EXPIRED("") "Connection: close\r\n");
    Instance *corral = instance_over_with(which, .upstream = format("http://127.0.0.1:%d", port),
                                          .conf = UPSTREAM "breaker_failures = 3");
    get(corral, "/stale");
    shutdown(listener, SHUT_RDWR);
    for (int i = 0; i < 3; i++)
        assert_cache_status(get(corral, format("/%d", i)), "detail=origin-unreachable");
    ck_assert_int_eq(metric(corral, "upstream_breaker_open"), 1);
    int probes = 0;
    AWAIT(strstr(get(corral, format("/cold/%d", probes++)).head, "detail=breaker-open"));
    assert_body(get(corral, "/stale"), "1:");
    origin_answers(.headers = CACHEABLE);
    origin_listen(port);
    AWAIT(get(corral, "/cold").status == 200);
    ck_assert_int_eq(metric(corral, "upstream_breaker_open"), 0);
    ck_assert_int_gt(metric(corral, "upstream_slots"), 0);
    AWAIT(metric(corral, "upstream_slots") == 0);
}

/* The query says how a URL fails. */
static bool fail_as_asked(Exchange *exchange, Reply *reply) {
    const char *how = strstr(exchange->target, "?fail=");
    if (!how)
        return true;
    reply->status = (int)strtol(how + strlen("?fail="), NULL, 10);
    reply->headers = "Retry-After: 30\r\n";
    if (reply->status == 1)
        wire_take(exchange->wire, 1); /* until corral gives up */
    return reply->status > 1;
}

TEST_EACH(broken_urls_cost_no_healthy_url_its_answer, 5 * WAYS) {
    static const int ways[] = {500, 502, 503, 0, 1};
    origin_answers(.script = fail_as_asked);
    Instance *corral =
        instance_over(which % WAYS, UPSTREAM "first_byte_timeout = 2s\nconnect_timeout = 30s");
    Wire *broken[30];
    for (size_t i = 0; i < COUNT(broken); i++)
        broken[i] = begin_get(corral, format("/items/%zu?fail=%d", i, ways[which / WAYS]));
    for (size_t i = 0; i < COUNT(broken); i++)
        ck_assert_int_ge(wire_finish(broken[i]).status, 500);
    assert_status(ask(corral, "POST /checkout", "", "x"), 200);
    assert_status(get(corral, "/search"), 200);
    /* If new URLs got only probes, this one would leave none for the next. */
    assert_status(get(corral, "/items/76?fail=500"), 500);
    assert_status(get(corral, "/items/77"), 200);
    ck_assert_int_eq(metric(corral, "upstream_breaker_open"), 0);
}

TEST(when_nine_in_ten_misses_fail_the_tenth_is_served) {
    origin_answers(.script = fail_as_asked);
    Instance *corral = instance_start("");
    for (int i = 1; i <= 300; i++)
        assert_status(get(corral, format("/items/%d%s", i, i % 10 ? "?fail=503" : "")),
                      i % 10 ? 503 : 200);
}

TEST(a_kind_of_path_that_always_fails_is_spared_but_not_its_healthy_urls) {
    origin_answers(.script = fail_as_asked);
    Instance *corral = instance_start("bypass = on\n" UPSTREAM "breaker_failures = 2");
    assert_status(get(corral, "/items/0"), 200);
    int next = 1;
    AWAIT(strstr(get(corral, format("/items/%d?fail=503", next++)).head, "detail=breaker-open"));
    int fetches = origin_count();
    assert_cache_status(get(corral, "/items/1?fail=503"), "detail=breaker-open");
    assert_fetches(fetches);
    assert_status(get(corral, "/users/1"), 200);
    assert_status(ask(corral, "PUT /items/1", "", "x"), 200);
    assert_status(get(corral, "/items/0"), 200);
    assert_cache_status(get(corral, "/items/1?fail=503"), "fwd-status=503");
}

TEST_EACH(one_client_that_always_fails_costs_no_other_its_answer, 4) {
    static const char *const names[] = {"Authorization", "Cookie", "X-Api-Key", "Host"};
    origin_answers(.status = 500);
    Instance *corral =
        instance_start("bypass = on\npass_host = on\n" UPSTREAM "breaker_failures = 2");
    const char *start = format("HTTP/1.1\r\n%s%s", which < 3 ? "Host: a\r\n" : "", names[which]);
    Wire *wire = wire_open(corral->port);
    int next = 0;
    AWAIT(wire_send(wire, "GET /orders?page=%d %s: broken\r\n\r\n", next++, start) &&
          strstr(wire_read(wire).head, "detail=breaker-open"));
    origin_answers(.status = 200);
    wire_send(wire, "GET /orders?page=%d %s: healthy\r\n\r\n", next, start);
    assert_status(wire_finish(wire), 200);
}

TEST(long_polls_leave_room_for_other_urls) {
    Instance *corral = instance_start("");
    origin_hold(HOLD_HEAD);
    Herd polls = send_distinct(ALONE(corral), 1, "/poll/", 1100);
    AWAIT(origin_count() == polls.count);
    origin_hold(HOLD_NOTHING);
    assert_status(get(corral, "/other"), 200);
    Message *answers = herd_finish(polls);
    for (int i = 0; i < polls.count; i++)
        assert_status(answers[i], 200);
}

TEST(a_fleet_that_loses_redis_refuses_nobody_under_no_cap) {
    RedisServer *redis = redis_start("");
    Instance **fleet = fleet_of(4, "");
    redis_kill(redis);
    AWAIT(fleet_metric(fleet, "redis_up") == 0);
    origin_hold(HOLD_HEAD);
    Herd herd = send_distinct(fleet, 1, "/", 600);
    AWAIT(origin_count() == herd.count);
    Message *answers = herd_finish(herd);
    for (int i = 0; i < herd.count; i++)
        assert_status(answers[i], 200);
}

TEST(neither_one_key_nor_one_users_429_opens_the_breaker) {
    Instance *corral = instance_start("key_headers = X-Who\n" UPSTREAM "breaker_failures = 3");
    origin_answers(.status = 503);
    for (int i = 0; i < 10; i++)
        ask(corral, i % 2 ? "GET /broken" : "POST /broken", format("X-Who: %d\r\n", i), NULL);
    origin_answers(.status = 429);
    for (int i = 0; i < 10; i++)
        get_with(corral, format("/%d", i), "Authorization: greedy\r\n");
    assert_fetches(20);
    ck_assert_int_eq(metric(corral, "upstream_breaker_open"), 0);
}
