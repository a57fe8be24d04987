/* A purge wins every race. */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

#define TAGGED "Surrogate-Key: red green\r\nCache-Tag: blue, grey\r\nCache-Groups: \"pink\"\r\n"
#define QUICK_RECHECK "[redis]\ntimeout = 2s\nrecheck_within = 1s\n"

static const char *const purges[] = {
    "{\"urls\": [\"/a/b?c\"]}",
    "{\"tags\": [\"green\"]}",
    "{\"urls\": [\"https://any.test/a/b?c\"]}",
    "{\"tags\": [\"grey\"]}",
    "{\"tags\": [\"pink\"]}",
    "{\"prefixes\": [\"/a/\"]}",
    "{\"all\": true}",
};

TEST_EACH(a_purge_reaches_every_variant_on_every_instance_and_in_redis, COUNT(purges)) {
    Instance **fleet = fleet_of(2, "");
    origin_answers(.headers = CACHEABLE);
    get(fleet[0], "/other");
    origin_answers(.headers = CACHEABLE TAGGED "Vary: X-Who\r\n");
    Message first = get_with(fleet[0], "/a/b?c", "X-Who: x\r\n");
    assert_lacks(first.head, "green");
    assert_lacks(first.head, "grey");
    get_with(fleet[1], "/a/b?c", "X-Who: y\r\n");
    purge_everywhere(fleet[1], fleet, purges[which]);
    assert_body(get_with(fleet[0], "/a/b?c", "X-Who: x\r\n"), "4:x");
    assert_body(get_with(instance_start(""), "/a/b?c", "X-Who: y\r\n"), "5:y");
    assert_body(get_with(fleet[1], "/a/b?c", "X-Who: y\r\n"), "5:y");
    assert_body(get(fleet[1], "/other"), strstr(purges[which], "all") ? "6:" : "1:");
}

TEST_EACH(a_fetch_in_flight_is_not_given_to_requests_after_the_purge, 8) {
    bool revalidates = which & 2;
    Instance **fleet = fleet_of(2, "");
    origin_answers(.headers = EXPIRED("") TAGGED "ETag: \"old\"\r\n", .body = "old");
    if (revalidates)
        get(fleet[0], "/a/b?c");
    origin_answers(.headers = CACHEABLE TAGGED "ETag: \"old\"\r\n", .body = "old");
    Herd early = herd_gather(ALONE(fleet[0]), 2, "/a/b?c", "");
    origin_answers(.headers = CACHEABLE TAGGED, .body = "new");
    purge_everywhere(fleet[1], fleet, purges[which & 1]);
    Herd late = which & 4 ? herd_gather(fleet, 6, "/a/b?c", "") : (Herd){0};
    herd_finish(early);
    Message *answers = herd_finish(late);
    for (int i = 0; i < late.count; i++)
        assert_body(answers[i], "new");
    for (int i = 0; i < 2; i++)
        assert_body(get(fleet[i], "/a/b?c"), "new");
    assert_fetches(2 + revalidates);
}

TEST(nothing_is_served_stale_after_a_hard_purge) {
    origin_answers(.headers = EXPIRED(", stale-if-error=600, stale-while-revalidate=600"));
    Instance **fleet = fleet_of(2, "");
    get(fleet[0], "/");
    purge_everywhere(fleet[1], fleet, "{\"urls\": [\"/\"]}");
    origin_answers(.raw = "");
    for (int i = 0; i < 2; i++)
        assert_status(get(fleet[i], "/"), 502);
}

TEST_EACH(after_a_soft_purge_nobody_blocks_and_the_fleet_refetches_once, 2) {
    origin_answers(.headers = CACHEABLE TAGGED);
    Instance **fleet = fleet_of(2, "");
    get(fleet[0], "/");
    get(fleet[1], "/");
    purge_everywhere(fleet[0], fleet,
                     which ? "{\"tags\": [\"red\"], \"soft\": true}"
                           : "{\"urls\": [\"/\"], \"soft\": true}");
    origin_hold(HOLD_HEAD);
    for (int i = 0; i < 10; i++)
        assert_body(get(fleet[i % 2], "/"), "1:");
    origin_release();
    for (int i = 0; i < 2; i++)
        AWAIT(strcmp(get(fleet[i], "/").body, "2:") == 0);
    assert_fetches(2);
}

TEST(a_write_purges_its_url_and_what_it_names_on_every_instance) {
    static const char *const urls[] = {"/item", "/list", "/grouped", "/foreign"};
    Instance **fleet = fleet_of(2, "");
    for (int i = 0; i < 8; i++) {
        origin_answers(.headers = i / 2 == 2 ? CACHEABLE TAGGED : CACHEABLE, .body = "old");
        get(fleet[i % 2], urls[i / 2]);
    }
    origin_answers(.status = 409);
    ask(fleet[0], "PUT /item", "", "");
    assert_body(get(fleet[0], "/item"), "old");
    origin_answers(.headers = "Location: list\r\nContent-Location: http://other.test/foreign\r\n"
                              "Cache-Group-Invalidation: \"pink\"\r\n");
    ask(fleet[0], "PUT /item", "", "");
    origin_answers(.headers = CACHEABLE, .body = "new");
    for (int i = 0; i < 8; i++) {
        AWAIT(i < 4 || metric(fleet[1], "purges_total") == 3);
        assert_body(get(fleet[i / 4], urls[i % 4]), i % 4 == 3 ? "old" : "new");
    }
}

TEST(a_write_without_an_answer_purges_too) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("");
    get(corral, "/");
    origin_answers(.raw = "");
    assert_status(ask(corral, "POST /", "", "x"), 502);
    origin_answers(.headers = CACHEABLE);
    assert_body(get(corral, "/"), "3:");
}

static bool delete_in_silence(Exchange *exchange, Reply *reply) {
    reply->status = exchange->number > 2 ? 404 : 200;
    return exchange->number != 2;
}

TEST(a_write_that_was_sent_twice_purges_whatever_the_second_answer) {
    origin_answers(.headers = CACHEABLE, .script = delete_in_silence);
    Instance *corral = instance_start("");
    Wire *wire = begin_get(corral, "/");
    wire_read(wire);
    send_request(wire, "DELETE /", "", NULL);
    assert_status(wire_read(wire), 404);
    assert_status(get(corral, "/"), 404);
}

TEST(a_prefix_with_a_query_reaches_a_sorted_one) {
    Instance *corral = instance_start("ttl = 1m\nsort_query = on");
    get(corral, "/s?q=shoes&page=2");
    get(corral, "/shop");
    purge_everywhere(corral, NULL, "{\"prefixes\": [\"/s?q=shoes\"]}");
    assert_body(get(corral, "/s?q=shoes&page=2"), "3:");
    assert_body(get(corral, "/shop"), "2:");
}

static const struct {
    const char *base, *conf, *location, *relayed;
} locations[] = {
    {"", "", "/item/1", "/api/item/1"},
    {"", "", "/api/item/1", "/api/item/1"},
    {"/api/v2", "", "/api/v2/item/1", "/api/item/1"},
    {"/v2", "pass_host = on", "http://localhost/v2/item/1", "http://localhost/v2/item/1"},
};

TEST_EACH(a_location_is_purged_whether_or_not_the_origin_knows_the_prefix, COUNT(locations)) {
    Instance *corral =
        instance_with(.upstream =
                          format("http://127.0.0.1:%d%s", origin_port(), locations[which].base),
                      .conf = format("[route /api/]\nttl = 1m\nstrip_prefix = on\n%s",
                                     locations[which].conf));
    get(corral, "/api/item/1");
    origin_answers(.headers = format("Location: %s\r\n", locations[which].location));
    ck_assert_str_eq(header(ask(corral, "POST /api/item", "", ""), "Location"),
                     locations[which].relayed);
    assert_body(get(corral, "/api/item/1"), "3:");
}

TEST(a_malformed_purge_gets_its_cause_and_purges_nothing) {
    static const char *const bad[][2] = {
        {"{\"all\": true", "not JSON"},
        {"[]", "object"},
        {"{}", "nothing"},
        {"{\"all\": \"yes\"}", "true or false"},
        {"{\"all\": true, \"url\": [\"/\"]}", "unknown member"},
        {"{\"urls\": \"/\"}", "array"},
        {"{\"urls\": [\"/\", \"products\"]}", "urls[1]"},
        {"{\"all\": true, \"tags\": [7]}", "tags[0]"},
        {"{\"urls\": [\"/products/*\"]}", "no wildcards"},
        {"{\"prefixes\": [\"\"]}", "prefixes[0]"},
    };
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("");
    get(corral, "/");
    for (size_t i = 0; i < COUNT(bad); i++) {
        Message answer = admin(corral, "/purge", bad[i][0]);
        assert_status(answer, 400);
        assert_has(answer.body, bad[i][1]);
    }
    assert_body(get(corral, "/"), "1:");
}

TEST(the_purge_method_needs_the_token_and_never_reaches_the_origin) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("");
    get(corral, "/");
    assert_status(ask(corral, "PURGE /", "Authorization: Bearer \r\n", NULL), 403);
    instance_reload(corral, "[admin]\ntoken = sesame");
    assert_status(ask(corral, "PURGE /", "Authorization: Bearer sesam\r\n", NULL), 401);
    assert_body(get(corral, "/"), "1:");
    assert_status(ask(corral, "PURGE /", "Authorization: Bearer sesame\r\n", NULL), 200);
    assert_body(get(corral, "/"), "2:");
}

TEST(the_command_line_purges_and_explains) {
    origin_answers(.headers = CACHEABLE TAGGED);
    Instance *corral = instance_start("[route /live]\nbypass = on");
    write_file("cli.conf",
               format("[admin]\nlisten = %d\n[redis]\nurl = ${UNSET}\n", corral->admin));
    get(corral, "/a");
    const char *stored = run("%s explain -c cli.conf /a", binary_path()).output;
    assert_has(stored, "fresh");
    assert_has(stored, "green");
    assert_has(stored, "refresh_in_seconds");
    ck_assert_str_eq(run("%s purge -c cli.conf --tag red /b", binary_path()).output, "purged\n");
    assert_body(get(corral, "/a"), "2:");
    origin_answers(.headers = "Cache-Control: private\r\n");
    get(corral, "/me");
    assert_has(run("%s explain --admin %d /me", binary_path(), corral->admin).output, "`private`");
    assert_has(run("%s explain -c cli.conf /live", binary_path()).output, "bypass");
    assert_has(run("%s explain -c cli.conf -H 'Cookie: a' /a", binary_path()).output,
               "credentials");
    ck_assert_int_eq(run("%s purge -c cli.conf nonsense", binary_path()).status, 1);
    ck_assert_int_eq(run("%s purge --admin %d --all", binary_path(), reserve_port()).status, 1);
}

TEST_EACH(a_purge_crosses_a_broken_link_once_it_is_back, 2) {
    bool purger_is_cut = which;
    origin_answers(.headers = CACHEABLE);
    Relay *relay = relay_start(redis_start(""));
    Instance *fleet[] = {instance_start(""), instance_with(.redis = relay->url), NULL};
    for (int i = 0; i < 4; i++)
        get(fleet[i % 2], i < 2 ? "/" : "/other");
    relay->state = LINK_CUT;
    AWAIT(metric(fleet[1], "redis_up") == 0);
    assert_status(admin(fleet[purger_is_cut], "/purge", "{\"urls\": [\"/\"]}"),
                  purger_is_cut ? 202 : 200);
    assert_body(get(fleet[purger_is_cut], "/"), "3:");
    relay->state = LINK_UP;
    AWAIT(metric(fleet[!purger_is_cut], "purges_total") == 1);
    ck_assert_str_ne(get(fleet[!purger_is_cut], "/").body, "1:");
    assert_body(get(fleet[1], "/other"), "2:");
    ck_assert_int_eq(fleet_metric(fleet, "purge_gaps_total"), 0);
}

TEST(a_purge_lost_with_redis_is_made_up_by_revalidation) {
    origin_answers(.headers = CACHEABLE);
    RedisServer *redis = redis_start("");
    Relay *relay = relay_start(redis);
    Instance *purger = instance_start("");
    Instance *cut = instance_with(.conf = QUICK_RECHECK, .redis = relay->url);
    get(cut, "/");
    get(cut, "/idle");
    relay->state = LINK_CUT;
    purge_everywhere(purger, NULL, "{\"urls\": [\"/\", \"/idle\"]}");
    redis_kill(redis);
    redis_resume(redis);
    relay->state = LINK_UP;
    AWAIT(metric(cut, "purge_gaps_total") == 1);
    AWAIT(strcmp(get(cut, "/").body, "3:") == 0);
    AWAIT(strstr(admin(cut, "/explain?url=/idle", NULL).body, "needs revalidation"));
    origin_answers(.raw = "");
    assert_status(get(cut, "/idle"), 502);
}

TEST(a_redis_restart_causes_no_stampede) {
    origin_answers(.headers = CACHEABLE);
    RedisServer *redis = redis_start("");
    Instance *corral = instance_start("[redis]\ntimeout = 2s\nrecheck_within = 1h");
    for (int i = 0; i < 100; i++)
        get(corral, format("/%d", i));
    redis_kill(redis);
    redis_resume(redis);
    AWAIT(metric(corral, "purge_gaps_total") == 1);
    for (int i = 0; i < 100; i++)
        assert_cache_status(get(corral, format("/%d", i)), "hit");
    ck_assert_int_lt(origin_count(), 110);
}

TEST(a_flood_of_purges_neither_empties_the_cache_nor_loses_one) {
    origin_answers(.headers = CACHEABLE);
    Instance **fleet = fleet_of(2, "");
    get(fleet[1], "/kept");
    get(fleet[1], "/0-0");
    for (int batch = 0; batch < 10; batch++) {
        Buffer json = {0};
        for (int i = 0; i < 10000; i++)
            buffer_format(&json, "%s\"/%d-%d\"", i ? "," : "", batch, i);
        purge_everywhere(fleet[0], fleet, format("{\"urls\": [%s]}", buffer_string(&json)));
        buffer_free(&json);
    }
    AWAIT(metric(fleet[1], "purges_total") == 100000);
    assert_body(get(fleet[1], "/kept"), "1:");
    assert_body(get(fleet[1], "/0-0"), "3:");
}
