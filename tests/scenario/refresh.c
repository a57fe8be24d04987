/* Refreshing ahead of expiry, and warm starts. */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

#include <sys/stat.h>

#define SNAPSHOT "[cache]\nsnapshot = snapshot\n"

/* A refresh is held at the origin, so a client that waited for it would hang. */
TEST_EACH(a_popular_key_is_refreshed_once_for_the_fleet_before_it_expires, 2) {
    origin_answers(.headers = "Cache-Control: max-age=40\r\n", .delay = 200 * MILLISECOND);
    RedisServer *redis = redis_start("");
    Instance **fleet = fleet_of(3, which ? "jitter = 0\nrefresh_beta = 0\nrefresh_lead = 36s"
                                         : "jitter = 0\nrefresh_beta = 100\nrefresh_popular = off");
    if (!which)
        origin_answers(.headers = "Cache-Control: max-age=40\r\nAge: 20\r\n", .delay = SECOND / 5);
    get(fleet[0], "/");
    redis_await_settled(redis);
    origin_answers(.headers = CACHEABLE);
    origin_hold(HOLD_HEAD);
    for (int i = 0; origin_count() < 2 || fleet_metric(fleet, "leases_awaited_total") < 2; i++)
        assert_cache_status(get(fleet[i % 3], "/"), "hit");
    origin_release();
    for (int i = 0; i < 3; i++)
        AWAIT(strstr(admin(fleet[i], "/explain?url=/", NULL).body, "\"ttl_seconds\":5") ||
              strstr(admin(fleet[i], "/explain?url=/", NULL).body, "\"ttl_seconds\":600"));
    ck_assert_int_ge(fleet_metric(fleet, which ? "timed_refreshes" : "early_refreshes"), 3);
    assert_fetches(2);
}

TEST(timers_leave_alone_what_is_asked_once_and_what_has_a_credential) {
    origin_answers(.headers = "Cache-Control: public, max-age=1\r\nETag: \"a\"\r\n");
    Instance *corral = instance_start("refresh_beta = 0");
    get(corral, "/once");
    while (!strstr(admin(corral, "/explain?url=/once", NULL).body, "needs revalidation"))
        get_with(corral, "/popular", "Authorization: ann\r\n");
    ck_assert_int_eq(metric(corral, "timed_refreshes_total"), 0);
}

TEST(a_head_that_cannot_renew_an_entry_is_not_picked_to_refresh_it) {
    origin_answers(.headers = "Cache-Control: public, max-age=80\r\nAge: 55\r\n",
                   .delay = SECOND / 5);
    Instance *corral = instance_start("refresh_beta = 100");
    get(corral, "/");
    for (int i = 0; i < 20; i++) {
        Wire *wire = begin(corral, "HEAD /", "Authorization: ann\r\n", NULL);
        assert_cache_status(wire_read_head(wire), "hit");
        wire_close(wire);
    }
    assert_fetches(1);
}

TEST(a_timer_stops_when_demand_does) {
    origin_answers(.headers = "Cache-Control: max-age=1\r\n");
    Instance *corral = instance_start("");
    AWAIT(get(corral, "/").status == 200 && metric(corral, "timed_refreshes_total") > 0);
    AWAIT(strstr(admin(corral, "/explain?url=/", NULL).body, "needs revalidation"));
    ck_assert_int_le(metric(corral, "timed_refreshes_total"), 4);
}

TEST(keep_warm_needs_no_traffic_and_reports_a_failure) {
    origin_answers(.headers = "Cache-Control: max-age=1, stale-if-error=600\r\n", .body = "good");
    Instance *corral = instance_start("keep_warm = /top");
    AWAIT(origin_count() >= 2);
    origin_answers(.status = 500);
    AWAIT(metric(corral, "keep_warm_failing") == 1);
    assert_has(instance_log(corral), "keep_warm /top: the refresh failed");
    assert_body(get(corral, "/top"), "good");
    origin_answers(.headers = CACHEABLE, .body = "new");
    AWAIT(metric(corral, "keep_warm_failing") == 0);
    assert_body(get(corral, "/top"), "new");
}

TEST(warming_and_explain_can_use_the_key_of_clients_behind_a_load_balancer) {
    const char *headers = "Host: shop.test\r\nX-Forwarded-Proto: https\r\n";
    Instance *corral = instance_start(
        "ttl = 1m\npass_host = on\nkeep_warm = /kept\nwarm_header = Host: shop.test\n"
        "warm_header = X-Forwarded-Proto: https\n[server]\ntrusted_proxies = 127.0.0.1");
    admin(corral, "/warm", "{\"urls\": [\"/warmed\"]}");
    AWAIT(metric(corral, "cache_entries") == 2);
    assert_cache_status(get_with(corral, "/kept", headers), "hit");
    assert_cache_status(get_with(corral, "/warmed", headers), "hit");
    assert_has(admin(corral, "/explain",
                     "{\"url\": \"/kept\", \"headers\": [\"Host: shop.test\", \"X-Forwarded-Proto: "
                     "https\"]}")
                   .body,
               "\"stored\":true");
}

TEST(a_popular_keys_timer_outlives_a_reload) {
    const char *conf = "ttl = 30s\njitter = 0\nrefresh_beta = 0\nrefresh_lead = 27s";
    Instance *corral = instance_start(conf);
    AWAIT(get(corral, "/").status == 200 &&
          strstr(admin(corral, "/explain?url=/", NULL).body, "by timer"));
    int fetches = origin_count();
    instance_reload(corral, conf);
    AWAIT(origin_count() > fetches);
}

TEST(on_miss_retry_answers_at_once_while_the_entry_fills) {
    origin_answers(.headers = CACHEABLE);
    Instance **fleet =
        fleet_of(2, "on_miss = retry\n[route /own]\non_miss = retry\nretry_status = 202\n"
                    "retry_body = {\"soon\": true}");
    origin_hold(HOLD_HEAD);
    for (int i = 0; i < 4; i++) {
        Message answer = get(fleet[i % 2], "/");
        assert_status(answer, 503);
        assert_has(answer.head, "Retry-After: 1\r\nCache-Control: no-store");
    }
    AWAIT(origin_count() == 1);
    Message own = get(fleet[0], "/own");
    assert_status(own, 202);
    assert_has(own.head, "application/json");
    origin_release();
    AWAIT(strcmp(get(fleet[1], "/").body, "1:") == 0);
    assert_status(ask(fleet[0], "POST /write", "", ""), 200);
    assert_status(get_with(fleet[0], "/me", "Cookie: a\r\n"), 200);
}

TEST(on_miss_retry_passes_through_after_a_fill_that_cannot_be_stored) {
    origin_answers(.headers = "Cache-Control: no-store\r\n");
    Instance *corral = instance_start("on_miss = retry");
    AWAIT(get(corral, "/").status == 200);
    assert_status(get(corral, "/"), 200);
}

static const Reply fruitless[] = {
    {.status = 200, .headers = EXPIRED("")},
    {.status = 200, .headers = CACHEABLE, .size = 900000},
    {.status = 404},
    {.status = 500},
};

TEST_EACH(on_miss_retry_does_not_send_a_client_away_for_ever, COUNT(fruitless)) {
    origin_set(fruitless[which]);
    Instance *corral = instance_start("on_miss = retry\n[cache]\nmemory = 1MB");
    assert_status(get(corral, "/"), 503);
    usleep(1100 * 1000); /* as Retry-After asks */
    Message answer = get(corral, "/");
    if (answer.status == 503) /* a busy machine may have been slow to finish the fetch */
        AWAIT(sleep(1) == 0 && (answer = get(corral, "/")).status != 503);
    assert_status(answer, fruitless[which].status);
}

TEST(a_popular_key_is_refreshed_though_its_clients_send_cookies) {
    origin_answers(.headers = "Cache-Control: public, max-age=20\r\n");
    Instance *corral = instance_start("jitter = 0\nrefresh_beta = 0\nrefresh_lead = 18s");
    get_with(corral, "/", "Cookie: a=1\r\n");
    while (origin_count() < 2)
        assert_cache_status(get_with(corral, "/", "Cookie: a=1\r\n"), "hit");
    ck_assert_int_eq(metric(corral, "timed_refreshes_total"), 0);
}

static bool refuse_one_client(Exchange *exchange, Reply *reply) {
    if (*header(exchange->request, "X-Who"))
        *reply = (Reply){.status = 403};
    return true;
}

TEST(a_client_that_the_origin_refuses_cannot_spoil_a_refresh) {
    origin_answers(.headers = "Cache-Control: max-age=20\r\n", .script = refuse_one_client);
    Instance *corral = instance_start("jitter = 0\nrefresh_lead = 18s");
    get(corral, "/");
    Time refused_at = 0;
    while (origin_count() < 4) {
        refused_at = origin_count() < 2 ? clock_now() : refused_at;
        assert_body(get_with(corral, "/", "X-Who: banned\r\n"), "1:");
    }
    ck_assert_int_ge(clock_now() - refused_at, 400 * MILLISECOND);
    for (Message got; strcmp((got = get(corral, "/")).body, "1:") == 0;)
        assert_cache_status(got, "hit");
    ck_assert_int_eq(metric(corral, "requests_total{route=\"/\",outcome=\"miss\"}"), 1);
}

TEST(a_warm_up_shows_its_progress_and_readiness_can_wait_for_it) {
    origin_answers(.headers = CACHEABLE);
    origin_hold(HOLD_HEAD);
    write_file("urls", "\xef\xbb\xbf/a\r\n\r\n# a comment\r\n  /b  \r\nhttp://shop.test/c");
    Instance *corral = instance_start("[cache]\nwarm_file = urls\nready_after_warm = on");
    AWAIT(origin_count() == 3);
    assert_status(admin(corral, "/readyz", NULL), 503);
    assert_status(admin(corral, "/healthz", NULL), 200);
    origin_release();
    AWAIT(admin(corral, "/readyz", NULL).status == 200);
    assert_cache_status(get(corral, "/b"), "hit");

    assert_has(admin(corral, "/warm", "{\"urls\": [\"/d\", \"nonsense\"]}").body, "urls[1]");
    Time began = clock_now();
    assert_status(admin(corral, "/warm", "{\"urls\": [\"/a\", \"/d\", \"/e\", \"/f\"]}"), 202);
    AWAIT(strstr(admin(corral, "/warm", NULL).body, "\"total\":4,\"done\":4,\"failed\":0"));
    ck_assert_int_ge(clock_now() - began, 100 * MILLISECOND);
    assert_fetches(6);
}

TEST_EACH(a_snapshot_brings_entries_back_with_their_ages, 2) {
    origin_answers(.headers = CACHEABLE "Age: 100\r\nVary: X-Who\r\n");
    RedisServer *redis = which ? redis_start("") : NULL;
    Instance *corral = instance_start(SNAPSHOT);
    get_with(corral, "/", "X-Who: ann\r\n");
    instance_stop(corral);
    struct stat status;
    ck_assert(stat("snapshot", &status) == 0 && (status.st_mode & 0777) == 0600);
    if (redis)
        redis_say(redis, "EVAL %s 0", "redis.call('DEL', unpack(redis.call('KEYS', '*:entry:*')))");
    instance_resume(corral);
    Message hit = get_with(corral, "/", "X-Who: ann\r\n");
    assert_body(hit, "1:ann");
    ck_assert_int_ge(strtol(header(hit, "Age"), NULL, 10), 100);
}

TEST(a_damaged_snapshot_is_logged_and_skipped) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start(SNAPSHOT);
    get(corral, "/");
    instance_stop(corral);
    run("truncate -s -20 snapshot");
    instance_resume(corral);
    assert_has(instance_log(corral), "damaged");
    assert_body(get(corral, "/"), "2:");
}

TEST(nothing_purged_comes_back_after_a_crash) {
    origin_answers(.headers = CACHEABLE "Surrogate-Key: all\r\n");
    Instance *corral = instance_start(SNAPSHOT);
    for (int i = 1; i <= 3; i++)
        get(corral, format("/%d", i));
    instance_stop(corral);
    instance_resume(corral);
    purge_everywhere(corral, NULL, "{\"prefixes\": [\"/1\"]}");
    ask(corral, "DELETE /2", "", NULL);
    for (int crash = 0; crash < 2; crash++) {
        instance_kill(corral);
        instance_resume(corral);
    }
    assert_body(get(corral, "/1"), "5:");
    assert_body(get(corral, "/2"), "6:");
    assert_body(get(corral, "/3"), "3:");
}

TEST_EACH(a_purge_made_while_an_instance_was_down_reaches_its_snapshot, 2) {
    origin_answers(.headers = CACHEABLE);
    RedisServer *redis = redis_start("");
    Instance *other = instance_start("");
    Instance *corral = instance_start(SNAPSHOT);
    get(corral, "/");
    instance_stop(corral);
    purge_everywhere(other, NULL, "{\"urls\": [\"/\"]}");
    if (which)
        redis_kill(redis);
    instance_resume(corral);
    assert_body(get(corral, "/"), "2:");
}

TEST(a_kill_during_a_save_leaves_the_last_snapshot_usable) {
    origin_answers(.headers = CACHEABLE, .size = 1 << 20);
    Instance *corral = instance_start(SNAPSHOT "snapshot_interval = 1ms");
    for (int i = 0; i < 20; i++)
        get(corral, format("/%d", i));
    int64_t saves = metric(corral, "snapshot_saves_total");
    AWAIT(metric(corral, "snapshot_saves_total") >= saves + 2);
    AWAIT((kill(corral->pid, SIGCONT), usleep(1000), suspend(corral->pid),
           !access("snapshot.new", F_OK)));
    instance_kill(corral);
    instance_resume(corral);
    assert_has(instance_log(corral), "loaded 20 entries");
    assert_pattern(get(corral, "/7"), 1 << 20);
    assert_fetches(20);
}

TEST(credentials_reach_neither_redis_nor_the_snapshot_nor_a_log) {
    origin_answers(.headers = CACHEABLE "Vary: Cookie\r\n", .body = "mine");
    RedisServer *redis = redis_start("rdbcompression no");
    Instance *corral =
        instance_start("key_headers = Authorization\n" SNAPSHOT "[server]\naccess_log = access");
    get_with(corral, "/", "Authorization: hunter2\r\nCookie: id=hunter2\r\n");
    instance_stop(corral);
    redis_say(redis, "SAVE");
    ck_assert_str_eq(run("grep -l mine *.rdb snapshot | wc -l").output, "2\n");
    ck_assert_str_eq(run("grep -l hunter2 *.rdb snapshot* access *.log").output, "");
}
