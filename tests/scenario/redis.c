/* Redis as people run it, and as it fails. */
#include "scenario/redis_pair.h"

TEST(logins_databases_names_and_sockets_work) {
    int port = redis_start("requirepass secret\nunixsocket redis.sock\n" ACL)->port;
    assert_sharing(pair_on(format("redis://:secret@localhost:%d/1", port), ""));
    assert_sharing(pair_on(format("redis://corral:p%%40ss@127.0.0.1:%d/2", port), ""));
    assert_sharing(pair_on("unix://:secret@redis.sock?db=3", ""));
    Instance *wrong = instance_with(.redis = format("redis://:hunter2@127.0.0.1:%d", port));
    assert_status(get(wrong, "/"), 200);
    assert_has(instance_log(wrong), "WRONGPASS");
    assert_lacks(instance_log(wrong), "hunter2");
}

TEST(rediss_is_verified) {
    int port = reserve_port();
    make_certificate("redis.test");
    redis_start(format("tls-port %d\ntls-cert-file redis.test.pem\ntls-key-file redis.test.key\n"
                       "tls-auth-clients no",
                       port));
    const char *trust = "[redis]\ntimeout = 5s\nca_file = redis.test.pem";
    assert_sharing(pair_on(format("rediss://127.0.0.1:%d", port), trust));
    Instance *wary[] = {
        instance_start(""),
        instance_with(.conf = trust, .redis = format("rediss://localhost:%d", port))};
    AWAIT(strstr(instance_log(wary[0]), "certificate"));
    AWAIT(strstr(instance_log(wary[1]), "mismatch"));
}

static const struct {
    const char *scheme, *settings, *error;
} bad_identities[] = {
    {"rediss", "client_key = a.key", "client_key has no use without client_certificate"},
    {"redis", "client_certificate = a.pem", "needs a url that starts with rediss"},
    {"rediss", "client_certificate = none.pem", "cannot read"},
    {"rediss", "client_certificate = a.pem", "not a PEM certificate whose key"},
    {"rediss", "client_certificate = a.pem\nclient_key = b.key", "not a PEM certificate whose key"},
};

TEST_EACH(a_client_certificate_that_cannot_be_used_is_refused, COUNT(bad_identities)) {
    make_certificate("a");
    make_certificate("b");
    write_file("conf",
               format("[redis]\nurl = %s://127.0.0.1:%d\n%s\n", bad_identities[which].scheme,
                      reserve_port(), bad_identities[which].settings));
    Run refused = run("timeout 20 %s -c conf --listen %d --admin %d --upstream http://127.0.0.1:%d",
                      binary_path(), reserve_port(), reserve_port(), reserve_port());
    assert_has(refused.output, bad_identities[which].error);
    ck_assert_int_ne(refused.status, 0);
}

#define PRELOAD_HOSTS \
    "export LD_PRELOAD=./hosts.so ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0"

/* Redis listens on 127.0.0.1 alone. The preloaded resolver sends no query anywhere. */
TEST(each_address_of_a_name_is_tried_and_the_name_is_looked_up_again) {
    origin_answers(.headers = CACHEABLE);
    ck_assert_int_eq(
        run("cc -shared -fPIC -D_GNU_SOURCE -o hosts.so %s/tests/tools/hosts.c", project).status,
        0);
    const char *url = format("redis://redis.invalid:%d?prefix=corral", redis_start("")->port);
    write_file("hosts", "127.0.0.2 127.0.0.1");
    Instance *first = instance_with(.prelude = PRELOAD_HOSTS, .redis = url);
    AWAIT(metric(first, "redis_up") == 1);
    assert_lacks(instance_log(first), "refused");
    write_file("hosts", "127.0.0.2");
    Instance *second = instance_with(.prelude = PRELOAD_HOSTS, .redis = url);
    AWAIT(strstr(instance_log(second), "refused"));
    write_file("hosts", "127.0.0.1");
    assert_sharing((Instance *[]){first, second, NULL});
}

/* The process stops with a command unanswered, until well past that command's deadline. */
TEST_EACH(a_pause_of_our_own_is_not_blamed_on_redis, 2) {
    bool is_redis_paused_too = which;
    origin_answers(.headers = CACHEABLE);
    RedisServer *redis = redis_start("");
    Instance **fleet = fleet_of(2, "[redis]\ntimeout = 2s");
    get(fleet[0], "/");
    redis_await_settled(redis);
    suspend(redis->pid);
    Wire *wire = begin_get(fleet[1], "/");
    AWAIT(metric(fleet[1], "waiting_clients") == 1);
    suspend(fleet[1]->pid);
    suspend(fleet[0]->pid);
    if (!is_redis_paused_too)
        kill(redis->pid, SIGCONT);
    usleep(3200 * MILLISECOND);
    kill(fleet[1]->pid, SIGCONT);
    metric(fleet[1], "waiting_clients");
    kill(redis->pid, SIGCONT);
    kill(fleet[0]->pid, SIGCONT);
    assert_body(wire_finish(wire), "1:");
    assert_lacks(instance_log(fleet[1]), "is lost");
}

TEST(unrelated_deployments_can_share_one_redis) {
    origin_answers(.headers = CACHEABLE);
    redis_start("");
    Instance *first = instance_start("");
    Instance *second = instance_with(.redis = format("%s?prefix=other", shared_redis_url));
    assert_body(get(first, "/"), "1:");
    assert_body(get(second, "/"), "2:");
    purge_everywhere(first, NULL, "{\"all\": true}");
    purge_everywhere(second, NULL, "{\"tags\": [\"none\"]}");
    assert_body(get(second, "/"), "2:");
}

TEST(a_cause_that_comes_after_the_start_is_still_logged) {
    Relay *relay = relay_start(redis_start(""));
    relay->state = LINK_SILENT;
    Instance *corral = instance_with(.conf = "[redis]\ntimeout = 5s", .redis = relay->url);
    assert_has(instance_log(corral), "no answer yet");
    relay->state = LINK_CUT;
    AWAIT(strstr(instance_log(corral), "Redis cannot be used: "));
}

TEST_EACH(without_redis_it_serves_coalesces_and_rejoins, 4) {
    bool at_boot = which & 2;
    LinkState fault = which & 1 ? LINK_SILENT : LINK_CUT;
    origin_answers(.headers = CACHEABLE);
    Relay *relay = relay_start(redis_start(""));
    relay->state = at_boot ? fault : LINK_UP;
    Instance *corral = instance_with(.conf = "[redis]\ntimeout = 1s", .redis = relay->url);
    relay->state = fault;
    assert_body(herd_finish(herd_gather(ALONE(corral), 20, "/", ""))[19], "1:");
    assert_cache_status(get(corral, "/"), "hit");
    AWAIT(metric(corral, "redis_up") == 0);
    assert_status(admin(corral, "/readyz", NULL), 200);
    relay->state = LINK_UP;
    assert_sharing((Instance *[]){corral, instance_start(""), NULL});
    ck_assert_int_eq(count_of(instance_log(corral), "is lost"), 1);
    ck_assert_int_eq(count_of(instance_log(corral), "is back"), 1);
}

TEST(a_copy_fetched_without_redis_gives_way_to_the_fleets_newer_one) {
    origin_answers(.headers = CACHEABLE);
    RedisServer *redis = redis_start("");
    Relay *relay = relay_start(redis);
    Instance *cut = instance_with(.redis = relay->url);
    relay->state = LINK_CUT;
    AWAIT(metric(cut, "redis_up") == 0);
    get(cut, "/");
    assert_body(get(instance_start(""), "/"), "2:");
    redis_await_settled(redis);
    relay->state = LINK_UP;
    AWAIT(strcmp(get(cut, "/").body, "2:") == 0);
    assert_fetches(2);
}

TEST_EACH(a_full_redis_leaves_no_key_locked, 2) {
    origin_answers(.headers = CACHEABLE);
    RedisServer *redis = redis_start("maxmemory-policy noeviction");
    Instance **fleet = fleet_of(2, "[redis]\ntimeout = 5s\nlease = 10m");
    if (which)
        redis_say(redis, "CONFIG SET maxmemory 1");
    Herd herd = herd_gather(fleet, 10, "/", "");
    redis_say(redis, "CONFIG SET maxmemory 1");
    Message *answers = herd_finish(herd);
    for (int i = 0; i < herd.count; i++)
        assert_status(answers[i], 200);
    ck_assert_int_le(origin_count(), 2);
    redis_await_settled(redis);
    purge_everywhere(fleet[0], fleet, "{\"all\": true}");
}

TEST(any_key_may_be_evicted_without_a_purge_being_lost) {
    static const char *const patterns[] = {"*:generation*", "*:groups", "*:purges", "*:state",
                                           "*:shar*"};
    origin_answers(.headers = CACHEABLE "Surrogate-Key: red\r\n");
    RedisServer *redis = redis_start("");
    Instance *first = fleet_of(1, "")[0];
    for (size_t i = 0; i < COUNT(patterns); i++) {
        const char *url = format("/%zu", i);
        const char *old = get(first, url).body;
        redis_await_settled(redis);
        purge_everywhere(first, NULL, "{\"tags\": [\"red\"]}");
        redis_say(redis, "EVAL %s 0 %s", "redis.call('DEL', unpack(redis.call('KEYS', ARGV[1])))",
                  patterns[i]);
        Message answer = get(instance_start(""), url);
        assert_status(answer, 200);
        ck_assert_str_ne(answer.body, old);
    }
}

TEST(an_unreadable_entry_is_a_miss_and_forgotten_scripts_are_loaded_again) {
    origin_answers(.headers = CACHEABLE);
    RedisServer *redis = redis_start("");
    Instance **fleet = fleet_of(2, "");
    get(fleet[0], "/");
    AWAIT(*redis_say(redis, "KEYS *:entry:*"));
    redis_say(redis, "SETRANGE %s 96 x", redis_say(redis, "KEYS *:entry:*"));
    redis_say(redis, "SCRIPT FLUSH");
    assert_body(get(fleet[1], "/"), "2:");
    assert_sharing(fleet);
}

TEST(redis_returns_to_its_baseline_and_needs_few_connections) {
    int count = (int)setting_from_environment("URLS", 2000);
    origin_answers(.headers =
                       "Cache-Control: max-age=1, must-revalidate\r\nSurrogate-Key: red\r\n");
    RedisServer *redis = redis_start("");
    Instance **fleet = fleet_of(2, "");
    Herd herd = herd_gather(fleet, 200, "/", "");
    ck_assert_int_le(redis_figure(redis, "connected_clients:"), 5);
    herd_finish(herd);
    Wire *wire = wire_open(fleet[0]->port);
    for (int i = 0; i < count; i++) {
        if (i == count / 2)
            origin_answers(.headers = "Cache-Control: max-age=1, must-revalidate\r\n");
        send_request(wire, format("GET /%d", i), "", NULL);
        assert_status(wire_read(wire), 200);
    }
    AWAIT(count_of(redis_say(redis, "KEYS *"), "corral:") ==
          count_of(redis_say(redis, "KEYS *"), "{log}"));
    const char *lasting = "for _, key in ipairs(redis.call('KEYS', '*')) do "
                          "if redis.call('PTTL', key) == -1 then return key end end";
    ck_assert_str_eq(redis_say(redis, "EVAL %s 0", lasting), "");
    ck_assert_str_eq(redis_say(redis, "PUBSUB CHANNELS *lease*"), "");
}

TEST(a_url_that_stays_private_costs_redis_nothing_after_its_first_answer) {
    RedisServer *redis = redis_start("");
    Instance **fleet = fleet_of(2, "[redis]\ntimeout = 10s");
    origin_answers(.headers = "Cache-Control: private\r\n");
    get(fleet[0], "/me");
    AWAIT(*redis_say(redis, "KEYS *:note:*"));
    AWAIT(!*redis_say(redis, "KEYS *:note:*"));
    for (int i = 0; i < 5; i++)
        assert_cache_status(get(fleet[0], "/me"), "private");
    ck_assert_int_eq(metric(fleet[0], "leases_taken_total"), 1);

    origin_answers(.headers = CACHEABLE);
    assert_body(get(fleet[0], "/me"), "7:");
    assert_body(get(fleet[0], "/me"), "7:");
    purge_everywhere(fleet[0], fleet, "{\"urls\": [\"/me\"]}");
    herd_finish(herd_gather(fleet, 10, "/me", ""));
    assert_fetches(8);
}
