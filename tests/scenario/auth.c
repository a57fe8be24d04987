/* Sharing behind a login. */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"
#include "harness/tokens.h"

#include <stdatomic.h>

#define SECTION "[auth shop]\nsecret = " TOKEN_SECRET "\n"
#define SHARED_BY(claims) "auth = shop\nshare_by = " claims "\nttl = 10m\n" SECTION
#define ANN bearer_of("{'sub':'ann','tenant':1}")
#define BOB bearer_of("{'sub':'bob','tenant':1}")
#define EVE bearer_of("{'sub':'eve','tenant':2}")

/* The tests' origin starts each body with the number of the request that it answered. */
static int fetch_number(Message answer) {
    assert_status(answer, 200);
    return (int)strtol(answer.body, NULL, 10);
}

#define assert_from_fetch(answer, number) ck_assert_int_eq(fetch_number(answer), number)

static Herd send_users(Instance **fleet, int size, int count, const char *target) {
    Herd herd = {scratch((size_t)count * sizeof(void *)), count};
    for (int i = 0; i < count; i++)
        herd.wires[i] = begin(fleet[i % size], format("GET %s", target),
                              bearer_of(format("{'sub':%d,'tenant':%d}", i, i % 2)), NULL);
    return herd;
}

TEST_EACH(users_share_what_share_by_says_and_no_more, 2) {
    origin_answers(.headers = which ? "Cache-Control: max-age=600\r\nVary: Authorization\r\n" : "");
    Instance *corral = instance_start(
        "[defaults]\n" SHARED_BY("sub") "[route /prices]\n"
                                        "share_by = tenant\n[route /products]\nshare_by = all");
    const char *users[] = {ANN, BOB, EVE, bearer_of("{'sub':'ann','tenant':1,'jti':'new'}")};
    const char *targets[] = {"/products", "/prices", "/orders"};
    const int expected[][4] = {{1, 1, 1, 1}, {2, 2, 3, 2}, {4, 5, 6, 4}};
    for (size_t i = 0; i < COUNT(targets); i++)
        for (size_t user = 0; user < COUNT(users); user++)
            assert_from_fetch(get_with(corral, targets[i], users[user]), expected[i][user]);
    ck_assert_int_eq(metric(corral, "auth_verifications_total"), 4);
}

TEST(whoever_fails_auth_gets_the_origins_own_answer_and_leaves_no_trace) {
    origin_answers(.headers = "Cache-Control: public, max-age=600\r\n");
    Instance *corral = instance_start(SHARED_BY("tenant"));
    const char *forged = token_of(key_of_secret("not " TOKEN_SECRET), "{'tenant':1}");
    const char *const cases[][2] = {
        {"", "auth-missing"},
        {"Authorization: Bearer junk\r\n", "auth-malformed"},
        {format("Authorization: Bearer %s\r\n", forged), "auth-signature"},
        {bearer_of("{'tenant':1,'exp':1}"), "auth-expired"},
        {bearer_of("{'tenant':1,'nbf':9e9}"), "auth-not-yet-valid"},
        {bearer_of("{'tenant':1,'aud':'blog'}"), "auth-audience"},
        {bearer_of("{'sub':'ann'}"), "auth-claim"},
        {format("%s%s", ANN, EVE), "auth-ambiguous"},
    };
    assert_from_fetch(get_with(corral, "/", ANN), 1);
    for (int i = 0; i < 2 * (int)COUNT(cases); i++) {
        Message answer = get_with(corral, "/", cases[i / 2][0]);
        assert_from_fetch(answer, i + 2);
        assert_cache_status(answer, format("detail=%s", cases[i / 2][1]));
    }
    assert_from_fetch(get_with(corral, "/", BOB), 1);
    ck_assert_int_eq(metric(corral, "auth_failed_total"), 2 * COUNT(cases));
}

TEST_EACH(auth_lifts_neither_private_nor_an_unchecked_credential, 4) {
    const char *said[] = {"Cache-Control: private\r\n", "Cache-Control: no-store\r\n", "", ""};
    const char *sent[] = {"", "", "Cookie: cart=1\r\n", "X-Api-Key: 1\r\n"};
    origin_answers(.headers = said[which]);
    Instance *corral = instance_start(SHARED_BY("all"));
    assert_from_fetch(get_with(corral, "/", format("%s%s", ANN, sent[which])), 1);
    assert_from_fetch(get_with(corral, "/", BOB), 2);
}

TEST(each_tenant_costs_the_fleet_one_fetch) {
    origin_answers(.status = 200);
    Instance **fleet = fleet_of(3, SHARED_BY("tenant"));
    origin_hold(HOLD_HEAD);
    Herd herd = send_users(fleet, 3, 30, "/prices");
    AWAIT(origin_count() >= 2 && fleet_metric(fleet, "waiting_clients") == 30);
    Message *answers = herd_finish(herd);
    assert_fetches(2);
    ck_assert_int_ne(fetch_number(answers[0]), fetch_number(answers[1]));
    for (int i = 2; i < 30; i++)
        assert_from_fetch(answers[i], fetch_number(answers[i % 2]));
}

static const char *banned;
static int refusal;

static bool refuse_the_banned(Exchange *exchange, Reply *reply) {
    if (strstr(exchange->request.head, banned))
        reply->status = refusal;
    return true;
}

TEST_EACH(a_refusal_goes_only_to_whom_the_origin_refused, 2) {
    banned = EVE;
    refusal = which ? 401 : 403;
    origin_answers(.headers = "Cache-Control: public, max-age=600\r\n",
                   .script = refuse_the_banned);
    Instance **fleet = fleet_of(2, SHARED_BY("all"));
    origin_hold(HOLD_HEAD);
    Wire *first = begin(fleet[0], "GET /", banned, NULL);
    AWAIT(origin_count() == 1);
    Herd herd = send_users(fleet, 2, 10, "/");
    AWAIT(fleet_metric(fleet, "waiting_clients") == 11);
    Message *answers = herd_finish(herd);
    assert_status(wire_finish(first), refusal);
    for (int i = 0; i < 10; i++)
        assert_from_fetch(answers[i], 2);
    assert_cache_status(get_with(fleet[0], "/", ANN), "hit");
}

TEST(one_users_refusal_does_not_harm_the_entry_of_the_rest) {
    banned = EVE;
    refusal = 403;
    origin_answers(.headers = CACHEABLE, .script = refuse_the_banned);
    Instance *corral = instance_start("allow_client_no_cache = on\n" SHARED_BY("all"));
    get_with(corral, "/", ANN);
    assert_status(get_with(corral, "/", format("%sCache-Control: no-cache\r\n", banned)), 403);
    assert_from_fetch(get_with(corral, "/", BOB), 1);
}

TEST(nothing_is_served_past_exp_even_to_a_waiter) {
    origin_answers(.status = 200);
    Instance *corral = instance_start(SHARED_BY("all"));
    get_with(corral, "/stored", ANN);
    origin_hold(HOLD_HEAD);
    Wire *first = begin(corral, "GET /slow", ANN, NULL);
    AWAIT(origin_count() == 2);
    double expiry = seconds_from_now(SECOND);
    const char *brief = bearer_of(format("{'exp':%f}", expiry));
    Wire *waiter = begin(corral, "GET /slow", brief, NULL);
    AWAIT(metric(corral, "waiting_clients") == 2 && seconds_from_now(0) > expiry + 0.01);
    origin_release();
    assert_from_fetch(wire_finish(first), 2);
    assert_from_fetch(wire_finish(waiter), 3);
    assert_cache_status(get_with(corral, "/stored", brief), "detail=auth-expired");
}

static atomic_int present_user;
static atomic_int replays;

static bool count_replays(Exchange *exchange, Reply *reply) {
    replays += !strstr(exchange->request.head, bearer_of(format("{'sub':%d}", present_user)));
    return true;
}

TEST(a_popular_key_is_refreshed_for_a_present_user_and_never_by_a_timer) {
    origin_answers(.headers = "Cache-Control: max-age=2\r\n", .script = count_replays,
                   .delay = 50 * MILLISECOND);
    Instance *corral = instance_start("refresh_lead = 1s\n" SHARED_BY("all"));
    get_with(corral, "/", bearer_of("{'sub':0}"));
    present_user = 1;
    const char *second = bearer_of("{'sub':1}");
    AWAIT(fetch_number(get_with(corral, "/", second)) > 2);
    ck_assert_int_gt(metric(corral, "early_refreshes_total"), 0);
    ck_assert_int_eq(metric(corral, "timed_refreshes_total"), 0);
    ck_assert_int_eq(replays, 0);
}

TEST(a_write_purges_the_url_for_every_user) {
    origin_answers(.status = 200);
    Instance *corral = instance_start("on_write_purge = /list?*\n" SHARED_BY("sub"));
    get_with(corral, "/item", ANN);
    get_with(corral, "/list?page=1", BOB);
    assert_from_fetch(ask(corral, "PUT /item", "X-Api-Key: staff\r\n", "new"), 3);
    assert_from_fetch(get_with(corral, "/item", ANN), 4);
    assert_from_fetch(get_with(corral, "/list?page=1", BOB), 5);
}

TEST(a_reload_keeps_entries_and_verdicts_unless_auth_or_share_by_changes) {
    origin_answers(.status = 200);
    Instance *corral = instance_start("");
    instance_reload(corral, SHARED_BY("tenant"));
    assert_from_fetch(get_with(corral, "/", ANN), 1);
    instance_reload(corral, "stale_if_error = 1m\n" SHARED_BY("tenant"));
    assert_from_fetch(get_with(corral, "/", ANN), 1);
    ck_assert_int_eq(metric(corral, "auth_verifications_total"), 1);
    instance_reload(corral, "auth = shop\nshare_by = all\n[auth shop]\nsecret = short");
    assert_has(instance_log(corral), "corral-1.conf:7: secret: a secret needs 32 bytes");
    assert_from_fetch(get_with(corral, "/", BOB), 1);
    instance_reload(corral, SHARED_BY("all"));
    assert_from_fetch(get_with(corral, "/", ANN), 2);
    instance_reload(corral, SHARED_BY("all") "require = sub");
    assert_from_fetch(get_with(corral, "/", ANN), 3);
    instance_reload(corral, "ttl = 10m");
    assert_from_fetch(get(corral, "/"), 4);
}

TEST(checking_a_conf_finds_an_unusable_key_and_printing_it_hides_the_secret) {
    write_file("key.pem", "junk");
    write_file("bad.conf", "[auth a]\nkey_file = key.pem\n");
    write_file("good.conf", SECTION);
    Run bad = run("%s -t -c bad.conf --upstream http://127.0.0.1:%d", binary_path(), origin_port());
    ck_assert_int_ne(bad.status, 0);
    assert_has(bad.output, "bad.conf:2: key_file:");
    Run good =
        run("%s -T -c good.conf --upstream http://127.0.0.1:%d", binary_path(), origin_port());
    assert_has(good.output, "secret = ***");
}

TEST(no_token_reaches_redis_or_the_snapshot) {
    origin_answers(.body = "the catalogue", .headers = "Vary: Authorization\r\n");
    RedisServer *redis = redis_start("rdbcompression no\n");
    Instance *corral = fleet_of(1, SHARED_BY("sub") "[cache]\nsnapshot = snapshot")[0];
    get_with(corral, "/", ANN);
    redis_await_settled(redis);
    instance_stop(corral);
    run("redis-cli -p %d --rdb redis.rdb", redis->port);
    ck_assert_str_eq(run("grep -l catalogue redis.rdb snapshot").output, "redis.rdb\nsnapshot\n");
    ck_assert_str_eq(run("grep -l eyJ redis.rdb snapshot corral-1.log").output, "");
    instance_resume(corral);
    assert_cache_status(get_with(corral, "/", ANN), "hit");
}

static const char *published;

static bool publish_keys(Exchange *exchange, Reply *reply) {
    if (strcmp(exchange->target, "/jwks") == 0)
        reply->body = published;
    return true;
}

TEST(a_token_in_a_cookie_is_verified_with_published_keys) {
    const char *key = key_generate("RS256", "1");
    published = format("{\"keys\":[%s]}", key_public(key));
    origin_answers(.script = publish_keys);
    Instance *corral = instance_start(
        format("auth = shop\nshare_by = org.id\nttl = 10m\nkeep_cookies = jwt\n[auth shop]\n"
               "jwks_url = http://127.0.0.1:%d/jwks\ncredential_cookies = jwt",
               origin_port()));
    AWAIT(strstr(instance_log(corral), "auth shop: keys in use: 1"));
    for (int i = 0; i < 6; i++) {
        const char *token = token_of(key, format("{'sub':%d,'org':{'id':%d}}", i, i % 2));
        assert_from_fetch(get_with(corral, "/", format("Cookie: _ga=%d; jwt=%s\r\n", i, token)),
                          2 + i % 2);
    }
}

TEST(keys_come_over_https_only_from_a_trusted_server) {
    published = format("{\"keys\":[%s]}", key_public(key_generate("ES256", "1")));
    origin_answers(.script = publish_keys);
    make_certificate("id");
    int port = reserve_port();
    instance_start(
        format("[server]\nlisten_tls = %d\ntls_certificate = id.pem\ntls_key = id.key", port));
    const char *section = format("[auth shop]\njwks_url = https://127.0.0.1:%d/jwks\n", port);
    Instance *corral = instance_start(section);
    AWAIT(strstr(instance_log(corral), "jwks_url gives no keys: SSL certificate problem"));
    instance_reload(corral, format("%sca_file = id.pem", section));
    AWAIT(strstr(instance_log(corral), "keys in use: 1"));
    assert_fetches(1);
}

/* A session is named "TENANT-USER". */
static bool answer_checks(Exchange *exchange, Reply *reply) {
    const char *cookie = header(exchange->request, "Cookie");
    if (strcmp(cookie, "session=gone") == 0)
        reply->status = 401;
    else if (strcmp(exchange->target, "/whoami") == 0)
        reply->headers = format("X-Tenant: %.9s\r\n", cookie);
    return true;
}

static Instance *start_checking(int port) {
    origin_answers(.script = answer_checks);
    return instance_start(
        format("auth = old\nshare_by = X-Tenant\nttl = 10m\nkeep_cookies = session\n"
               "[auth old]\ntimeout = 1m\ncheck_url = http://127.0.0.1:%d/whoami",
               port));
}

TEST(sessions_share_by_the_checks_headers_and_a_herd_makes_one_check) {
    Instance *corral = start_checking(origin_port());
    origin_hold(HOLD_HEAD);
    Herd herd = herd_send(ALONE(corral), 20, "/", "Cookie: session=a-ann\r\n");
    AWAIT(origin_count() == 1);
    Message *answers = herd_finish(herd);
    for (int i = 0; i < 20; i++)
        assert_from_fetch(answers[i], 2);
    assert_from_fetch(get_with(corral, "/", "Cookie: _ga=1; session=a-bob\r\n"), 2);
    assert_from_fetch(get_with(corral, "/", "Cookie: session=b-eve\r\n"), 5);
    Message refused = get_with(corral, "/", "Cookie: session=gone\r\n");
    assert_status(refused, 401);
    assert_cache_status(refused, "detail=auth-refused");
    ck_assert_int_eq(metric(corral, "auth_checks_total"), 4);
}

static atomic_bool has_ann_moved;

static bool move_ann(Exchange *exchange, Reply *reply) {
    if (strcmp(exchange->target, "/switch") == 0)
        has_ann_moved = true;
    bool is_south = has_ann_moved && strstr(exchange->request.head, "session=ann");
    reply->headers = is_south ? "X-Tenant: south\r\n" : "X-Tenant: north\r\n";
    return true;
}

TEST(a_session_that_writes_is_checked_again_on_every_instance) {
    const char *ann = "Cookie: session=ann\r\n";
    const char *bob = "Cookie: session=bob\r\n";
    origin_answers(.script = move_ann);
    Instance **fleet =
        fleet_of(2, format("[route GET /prices]\nauth = old\nshare_by = X-Tenant\nttl = 10m\n"
                           "[auth old]\ncheck_url = http://127.0.0.1:%d/whoami\ncheck_ttl = 1h\n"
                           "timeout = 1m",
                           origin_port()));
    for (int i = 0; i < 4; i++)
        get_with(fleet[i % 2], "/prices/1", i < 2 ? ann : bob);
    ask(fleet[0], "POST /switch", "Cookie: csrf=1; session=ann\r\n", "south");
    ck_assert_str_eq(header(get_with(fleet[0], "/prices/1", ann), "X-Tenant"), "south");
    AWAIT(strcmp(header(get_with(fleet[1], "/prices/1", ann), "X-Tenant"), "south") == 0);
    get_with(fleet[1], "/prices/2", ann);
    ck_assert_str_eq(header(get_with(fleet[1], "/prices/2", bob), "X-Tenant"), "north");
    ck_assert_int_eq(metric(fleet[0], "auth_checks_total"), 3);
}

TEST(the_api_works_uncached_while_its_check_is_down) {
    Instance *corral = start_checking(reserve_port());
    for (int i = 1; i <= 3; i++) {
        Message answer = get_with(corral, "/", "Cookie: session=a-ann\r\n");
        assert_from_fetch(answer, i);
        assert_cache_status(answer, "detail=auth-check-failed");
    }
    assert_has(instance_log(corral), "auth old: check_url gives no answer");
}

static atomic_bool is_check_cut;

static bool cut_checks(Exchange *exchange, Reply *reply) {
    if (is_check_cut && strcmp(exchange->target, "/whoami") == 0)
        *reply = (Reply){.size = 100, .is_cut = true};
    return answer_checks(exchange, reply);
}

TEST(no_client_waits_to_learn_whether_a_check_is_back) {
    Instance *corral = start_checking(origin_port());
    is_check_cut = true;
    origin_answers(.script = cut_checks);
    for (int i = 0; i < 5; i++)
        get_with(corral, "/", format("Cookie: session=a-%d\r\n", i));
    is_check_cut = false;
    origin_hold(HOLD_HEAD);
    Wire *wire = begin(corral, "GET /", "Cookie: session=a-ann\r\n", NULL);
    /* Its check and the request itself are at the origin together. */
    AWAIT(origin_count() == 12);
    origin_release();
    assert_cache_status(wire_finish(wire), "detail=auth-check-failed");
    AWAIT(
        strstr(header(get_with(corral, "/", "Cookie: session=a-ann\r\n"), "Cache-Status"), "hit"));
}

TEST(a_client_may_leave_and_the_conf_may_change_during_a_check) {
    Instance *corral = start_checking(origin_port());
    origin_hold(HOLD_HEAD);
    Wire *leaver = begin(corral, "GET /", "Cookie: session=a-ann\r\n", NULL);
    Wire *stayer = begin(corral, "GET /", "Cookie: session=b-eve\r\n", NULL);
    AWAIT(origin_count() == 2);
    wire_reset(leaver);
    instance_reload(corral, "");
    origin_release();
    assert_has(wire_finish(stayer).body, "b-eve");
}

TEST(a_preflight_needs_no_token) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("methods = GET, OPTIONS\n" SHARED_BY("sub"));
    const char *asks = "Origin: https://app.example\r\nAccess-Control-Request-Method: GET\r\n";
    for (int i = 0; i < 2; i++)
        assert_from_fetch(ask(corral, "OPTIONS /", asks, NULL), 1);
}

TEST(a_query_by_post_keeps_its_body_while_its_token_is_verified) {
    origin_answers(.status = 200);
    Instance *corral = instance_start("methods = GET, POST\n" SHARED_BY("all"));
    assert_has(ask(corral, "POST /search", ANN, "red").body, "red");
    assert_from_fetch(ask(corral, "POST /search", BOB, "red"), 1);
    assert_has(ask(corral, "POST /search", EVE, "blue").body, "blue");
    assert_has(ask(corral, "POST /search", bearer_of("{'exp':1}"), "green").body, "green");
    /* A search that failed auth is still no write. */
    assert_from_fetch(ask(corral, "POST /search", ANN, "red"), 1);
}
