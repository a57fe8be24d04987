#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

#include <signal.h>

#define SHORT_LEASE "[redis]\ntimeout = 5s\nlease = 1s\n"

static void assert_all(const Message *answers, int count, const char *body) {
    for (int i = 0; i < count; i++)
        assert_body(answers[i], body);
}

TEST_EACH(a_fleet_sends_one_fetch_for_a_herd, 3) {
    int size = (int[]){1, 4, 16}[which];
    origin_answers(.headers = CACHEABLE);
    Instance **fleet = fleet_of(size, "");
    Herd herd = herd_gather(fleet, 500, "/cold", "");
    AWAIT(fleet_metric(fleet, "leases_awaited_total") == size - 1);
    assert_all(herd_finish(herd), 500, "1:");
    assert_fetches(1);
    ck_assert_int_eq(fleet_metric(fleet, "coalesced_"), 499);
    ck_assert_int_eq(fleet_metric(fleet, "waiting_clients"), 0);
}

TEST(workers_share_a_flight_without_redis) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("");
    Message *answers = herd_finish(herd_gather(ALONE(corral), 100, "/", ""));
    assert_all(answers, 100, "1:");
    int collapsed = 0;
    for (int i = 0; i < 100; i++)
        collapsed += count_of(answers[i].head, "collapsed");
    ck_assert_int_eq(collapsed, 99);
    assert_cache_status(get(corral, "/"), "corral; hit; ttl=");
}

TEST(a_failing_origin_gets_one_retry_from_the_whole_fleet) {
    origin_answers(.status = 503);
    Instance **fleet = fleet_of(4, "");
    Herd herd = herd_gather(fleet, 500, "/", "");
    AWAIT(fleet_metric(fleet, "leases_awaited_total") == 3);
    Message *answers = herd_finish(herd);
    for (int i = 0; i < 500; i++)
        assert_status(answers[i], 503);
    assert_fetches(2);
}

TEST(a_retry_that_works_answers_every_waiter) {
    origin_answers(.status = 500);
    Herd herd = herd_gather(fleet_of(2, ""), 40, "/", "");
    origin_answers(.headers = CACHEABLE);
    Message *answers = herd_finish(herd);
    int served = 0;
    for (int i = 0; i < 40; i++)
        served += strcmp(answers[i].body, "2:") == 0;
    ck_assert_int_eq(served, 39);
    assert_fetches(2);
}

TEST(retry_after_rests_the_key_on_every_instance) {
    origin_answers(.status = 429, .headers = "Retry-After: 50\r\n");
    Instance **fleet = fleet_of(2, "set_request_header = X-Api-Key: shared");
    assert_status(get(fleet[0], "/"), 429);
    Message rested = get(fleet[1], "/");
    assert_status(rested, 429);
    ck_assert_int_gt(strtol(header(rested, "Retry-After"), NULL, 10), 1);
    assert_fetches(1);
}

TEST(a_4xx_gets_one_more_try_before_anyone_concludes) {
    origin_answers(.status = 400);
    Herd herd = herd_gather(ALONE(instance_start("")), 20, "/", "");
    origin_answers(.headers = CACHEABLE);
    Message *answers = herd_finish(herd);
    int refused = 0;
    for (int i = 0; i < 20; i++)
        refused += answers[i].status == 400;
    ck_assert_int_eq(refused, 1);
    assert_fetches(2);
}

TEST(waiters_on_an_unshareable_answer_all_fetch_at_once) {
    origin_answers(.headers = "Cache-Control: no-store\r\n");
    Instance **fleet = fleet_of(2, "");
    Herd herd = herd_gather(fleet, 50, "/", "");
    origin_release();
    origin_hold(HOLD_HEAD);
    AWAIT(origin_count() == 50);
    herd_finish(herd);

    Herd later = herd_gather(fleet, 10, "/", "");
    AWAIT(origin_count() == 60);
    origin_release();
    assert_cache_status(herd_finish(later)[0], "detail=no-store");
}

TEST(a_storable_answer_ends_the_passing) {
    origin_answers(.headers = "Cache-Control: no-store\r\n");
    Instance *corral = instance_start("");
    get(corral, "/");
    origin_answers(.headers = CACHEABLE);
    assert_body(get(corral, "/"), "2:");
    purge_everywhere(corral, NULL, "{\"all\": true}");
    assert_all(herd_finish(herd_gather(ALONE(corral), 20, "/", "")), 20, "3:");
}

TEST(a_fetch_three_times_as_long_as_the_lease_is_still_one) {
    origin_answers(.headers = CACHEABLE, .delay = 3 * SECOND);
    assert_all(herd_finish(herd_send(fleet_of(3, SHORT_LEASE), 30, "/", "")), 30, "1:");
    assert_fetches(1);
}

TEST(a_request_that_comes_as_the_fetch_ends_makes_no_second_one) {
    origin_answers(.headers = CACHEABLE);
    Instance **fleet = fleet_of(3, "");
    for (int i = 1; i <= 200; i++)
        assert_all(herd_finish(herd_send(fleet, 9, format("/%d", i), "")), 9, format("%d:", i));
    assert_fetches(200);
}

TEST_EACH(the_first_client_cannot_take_the_fetch_from_the_others, 3) {
    enum { SIZE = 12 << 20, RESETS_EARLY = 0, RESETS_MID_BODY, NEVER_READS };
    origin_answers(.headers = CACHEABLE, .size = SIZE);
    Instance *corral = instance_start("");
    origin_hold(which == RESETS_EARLY ? HOLD_HEAD : HOLD_BODY);
    Wire *first = begin_get(corral, "/");
    AWAIT(origin_count() == 1);
    if (which != RESETS_EARLY)
        wire_read_head(first);
    if (which != NEVER_READS)
        wire_reset(first);
    Message *answers = herd_finish(herd_send(ALONE(corral), 3, "/", ""));
    for (int i = 0; i < 3; i++)
        assert_pattern(answers[i], SIZE);
    assert_fetches(1);
    if (which == NEVER_READS)
        wire_reset(first);
}

TEST(waiters_stream_from_the_growing_body) {
    origin_answers(.headers = CACHEABLE, .body = "firstlater", .is_chunked = true);
    Instance *corral = instance_start("");
    origin_hold(HOLD_BODY);
    Herd herd = herd_send(ALONE(corral), 4, "/", "");
    for (int i = 0; i < herd.count; i++) {
        assert_status(wire_read_head(herd.wires[i]), 200);
        assert_has(string_of(wire_take(herd.wires[i], 100)), "first");
        wire_reset(herd.wires[i]);
    }
    assert_fetches(1);
}

TEST_EACH(waiters_that_leave_are_freed_at_once, 2) {
    Instance *corral = instance_start("");
    int descriptors = instance_descriptors(corral);
    Herd herd = herd_gather(ALONE(corral), 1000, "/", "");
    for (int i = 0; i < herd.count; i++)
        (which ? wire_close : wire_reset)(herd.wires[i]);
    AWAIT(metric(corral, "waiting_clients") == 0);
    AWAIT(instance_descriptors(corral) < descriptors + 5);
    ck_assert_int_eq(metric(corral, "requests_total{route=\"/\",outcome=\"abandoned\""), 1000);
}

TEST(a_killed_holder_is_replaced_exactly_once) {
    origin_answers(.headers = CACHEABLE);
    Instance **fleet = fleet_of(3, SHORT_LEASE);
    herd_gather(ALONE(fleet[0]), 1, "/", "");
    origin_hold(HOLD_NOTHING);
    Herd herd = herd_send(fleet + 1, 20, "/", "");
    AWAIT(fleet_metric(fleet, "leases_awaited_total") == 2);
    instance_kill(fleet[0]);
    assert_all(herd_finish(herd), 20, "2:");
    assert_fetches(2);
}

TEST_EACH(a_paused_holder_cannot_undo_its_successor, 2) {
    bool successor_is_done = which;
    origin_answers(.headers = CACHEABLE);
    Instance **fleet = fleet_of(3, SHORT_LEASE);
    Herd first = herd_gather(ALONE(fleet[0]), 1, "/", "");
    suspend(fleet[0]->pid);
    origin_release();
    origin_hold(successor_is_done ? HOLD_NOTHING : HOLD_HEAD);
    Wire *second = begin_get(fleet[1], "/");
    AWAIT(origin_count() == 2);
    AWAIT(!successor_is_done || metric(fleet[1], "cache_entries") == 1);
    kill(fleet[0]->pid, SIGCONT);
    assert_body(wire_finish(first.wires[0]), "1:");
    AWAIT(metric(fleet[0], "leases_lost_total") == 1);
    origin_release();
    assert_body(wire_finish(second), "2:");
    for (int i = 0; i < 3; i++)
        assert_body(get(fleet[i], "/"), "2:");
    assert_fetches(2);
}

TEST(a_new_instance_serves_what_the_fleet_has_cached) {
    origin_answers(.headers = CACHEABLE);
    Instance *first = fleet_of(1, "")[0];
    for (int i = 1; i <= 200; i++)
        get(first, format("/%d", i));
    Instance *second = fleet_of(1, "")[0];
    for (int i = 1; i <= 200; i++)
        assert_body(get(second, format("/%d", i)), format("%d:", i));
    assert_fetches(200);
}

TEST(a_waiter_has_a_deadline_and_the_fetch_goes_on) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("wait_timeout = 100ms");
    Herd first = herd_gather(ALONE(corral), 1, "/", "");
    Message late = get(corral, "/");
    assert_status(late, 504);
    assert_cache_status(late, "wait-timeout");
    assert_body(herd_finish(first)[0], "1:");
    AWAIT(metric(corral, "cache_entries") == 1);
    assert_body(get(corral, "/"), "1:");
}

TEST_EACH(a_body_over_max_object_reaches_its_waiters_and_is_not_stored, 2) {
    origin_answers(.headers = CACHEABLE, .size = 200000, .is_chunked = which);
    Instance *corral = instance_start("[cache]\nmax_object = 64KB");
    Message *answers = herd_finish(herd_gather(ALONE(corral), 5, "/", ""));
    for (int i = 0; i < 5; i++)
        assert_pattern(answers[i], 200000);
    assert_fetches(1);
    assert_pattern(get(corral, "/"), 200000);
    ck_assert_int_eq(metric(corral, "cache_entries"), 0);
}
