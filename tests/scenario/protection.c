/* Caps, queues, several addresses and the breaker. */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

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

TEST(the_breaker_opens_fails_fast_and_closes_after_a_probe) {
    origin_answers(.headers = EXPIRED(""));
    Instance *corral = instance_start(UPSTREAM "breaker_failures = 3");
    get(corral, "/stale");
    origin_answers(.status = 503, .headers = "Retry-After: 3\r\n");
    for (int i = 0; i < 3; i++)
        get(corral, format("/%d", i));
    ck_assert_int_eq(metric(corral, "upstream_breaker_open"), 1);
    assert_cache_status(get(corral, "/cold"), "detail=breaker-open");
    assert_body(get(corral, "/stale"), "1:");
    assert_fetches(4);
    origin_answers(.headers = CACHEABLE);
    AWAIT(get(corral, "/cold").status == 200);
    ck_assert_int_eq(metric(corral, "upstream_breaker_open"), 0);
    ck_assert_int_lt(metric(corral, "upstream_slots"), 10);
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
