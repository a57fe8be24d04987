/* Redis as people run it, and as it fails. */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

#include <stdatomic.h>

/* Two instances share entries, leases and purges. */
static void assert_sharing(Instance **fleet) {
    static int round;
    const char *url = format("/shared-%d", ++round);
    AWAIT(fleet_metric(fleet, "redis_up") == 2);
    int64_t awaited = fleet_metric(fleet, "leases_awaited_total");
    Herd herd = herd_gather(fleet, 10, url, "");
    AWAIT(fleet_metric(fleet, "leases_awaited_total") > awaited);
    Message *answers = herd_finish(herd);
    assert_body(answers[1], answers[0].body);
    purge_everywhere(fleet[0], fleet, format("{\"urls\": [\"%s\"]}", url));
    ck_assert_str_ne(get(fleet[1], url).body, answers[0].body);
}

static Instance **pair_on(const char *url, const char *conf) {
    shared_redis_url = url;
    origin_answers(.headers = CACHEABLE);
    return fleet_of(2, conf);
}

#define ACL "user corral on >p@ss ~corral:* &corral:* +@all -@dangerous\n"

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

typedef struct {
    Instance **fleet;
    atomic_int served;
    atomic_bool must_stop, has_stopped;
} Traffic;

static bool name_the_target(Exchange *exchange, Reply *reply) {
    if (strncmp(exchange->target, "/traffic/", 9) == 0)
        reply->body = exchange->target;
    return true;
}

static void *send_traffic(void *context) {
    Traffic *traffic = context;
    for (int i = 0; !traffic->must_stop; i++) {
        const char *url = format("/traffic/%d", i / 2);
        assert_body(get(traffic->fleet[i % 2], url), url);
        scratch_reset();
        traffic->served++;
        usleep(2000);
    }
    traffic->has_stopped = true;
    return NULL;
}

static Traffic *traffic_start(Instance **fleet) {
    Traffic *traffic = scratch(sizeof *traffic);
    traffic->fleet = fleet;
    origin_answers(.headers = CACHEABLE, .script = name_the_target);
    in_background(send_traffic, traffic);
    AWAIT(traffic->served > 50);
    return traffic;
}

static void traffic_stop(Traffic *traffic) {
    int served = traffic->served;
    AWAIT(traffic->served > served + 50);
    traffic->must_stop = true;
    AWAIT(traffic->has_stopped);
}

TEST_EACH(sentinel_failover_is_followed_under_traffic, 2) {
    RedisServer *master = redis_start(ACL "repl-diskless-sync-delay 0");
    RedisServer *replica = redis_start(format(ACL "replicaof 127.0.0.1 %d", master->port));
    AWAIT(strstr(redis_say(replica, "ROLE"), "connected"));
    RedisServer *sentinel = redis_start(format("sentinel monitor main 127.0.0.1 %d 1\n"
                                               "sentinel down-after-milliseconds main 2000",
                                               master->port));
    AWAIT(strstr(redis_say(sentinel, "SENTINEL REPLICAS main"), "master-link-status\nok"));
    Instance **fleet = pair_on(format("redis+sentinel://corral:p@ss@127.0.0.1:%d,127.0.0.1:%d/main",
                                      reserve_port(), sentinel->port),
                               "");
    assert_sharing(fleet);
    Traffic *traffic = traffic_start(fleet);
    if (which)
        redis_kill(master);
    else
        redis_say(sentinel, "SENTINEL FAILOVER main");
    AWAIT(strstr(redis_say(replica, "ROLE"), "master") &&
          strstr(redis_say(replica, "PUBSUB NUMSUB corral:{log}@0"), "\n2"));
    traffic_stop(traffic);
    assert_sharing(fleet);
}

enum { MASTERS = 3 };

static void form_cluster(RedisServer *nodes[MASTERS + 1]) {
    for (int i = 0; i <= MASTERS; i++) {
        int bus = reserve_port();
        nodes[i] = redis_start(
            format(ACL "cluster-enabled yes\ncluster-port %d\ncluster-config-file %d.nodes\n"
                       "cluster-node-timeout 2000\nrepl-diskless-sync-delay 0",
                   bus, bus));
        redis_say(nodes[i], "CLUSTER SET-CONFIG-EPOCH %d", i + 1);
        if (i < MASTERS)
            redis_say(nodes[i], "CLUSTER ADDSLOTSRANGE %d %d", i * 16384 / MASTERS,
                      (i + 1) * 16384 / MASTERS - 1);
        for (int j = 0; j < i; j++)
            redis_say(nodes[j], "CLUSTER MEET 127.0.0.1 %d %d", nodes[i]->port, bus);
    }
    for (int i = 0; i <= MASTERS; i++)
        AWAIT(strstr(redis_say(nodes[i], "CLUSTER INFO"), "cluster_state:ok"));
}

static void move_slot(RedisServer **nodes, int from, int to, const char *slot) {
    const char *target = redis_say(nodes[to], "CLUSTER MYID");
    redis_say(nodes[to], "CLUSTER SETSLOT %s IMPORTING %s", slot,
              redis_say(nodes[from], "CLUSTER MYID"));
    redis_say(nodes[from], "CLUSTER SETSLOT %s MIGRATING %s", slot, target);
    for (const char *key; *(key = redis_say(nodes[from], "CLUSTER GETKEYSINSLOT %s 1", slot));)
        redis_say(nodes[from], "MIGRATE 127.0.0.1 %d %s 0 5000 REPLACE", nodes[to]->port, key);
    for (int i = 0; i < MASTERS; i++)
        ck_assert_str_eq(
            redis_say(nodes[(to + i) % MASTERS], "CLUSTER SETSLOT %s NODE %s", slot, target), "OK");
}

static int owner_of(const char *slot) {
    return (int)(strtol(slot, NULL, 10) * MASTERS / 16384);
}

TEST(a_cluster_spreads_entries_and_survives_resharding_and_failover) {
    RedisServer *nodes[MASTERS + 1];
    form_cluster(nodes);
    const char *log_slot = redis_say(nodes[0], "CLUSTER KEYSLOT {log}");
    int heir = (owner_of(log_slot) + 1) % MASTERS;
    AWAIT(strcmp(redis_say(nodes[MASTERS], "CLUSTER REPLICATE %s",
                           redis_say(nodes[heir], "CLUSTER MYID")),
                 "OK") == 0);
    Instance **fleet =
        pair_on(format("redis+cluster://corral:p@ss@127.0.0.1:%d", nodes[heir]->port),
                "[redis]\ntimeout = 2s");
    for (int i = 0; i < 5; i++)
        assert_sharing(fleet);
    Traffic *traffic = traffic_start(fleet);
    for (int i = 0; i < MASTERS; i++)
        AWAIT(*redis_say(nodes[i], "KEYS *:entry:*"));

    const char *body = get(fleet[0], "/moved").body;
    const char *slot =
        redis_say(nodes[0], "CLUSTER KEYSLOT {%s}",
                  string_of(text_first(text_of(run("printf /moved | sha256sum").output), 16)));
    AWAIT(strstr(redis_say(nodes[owner_of(slot)], "CLUSTER GETKEYSINSLOT %s 9", slot), ":entry:"));
    move_slot(nodes, owner_of(slot), (owner_of(slot) + 1) % MASTERS, slot);
    assert_body(get(fleet[1], "/moved"), body);
    move_slot(nodes, owner_of(log_slot), heir, log_slot);
    traffic_stop(traffic);
    assert_sharing(fleet);

    traffic = traffic_start(fleet);
    AWAIT(strstr(redis_say(nodes[MASTERS], "ROLE"), "connected"));
    redis_kill(nodes[heir]);
    AWAIT(strstr(redis_say(nodes[MASTERS], "ROLE"), "master"));
    for (int i = 0; i <= MASTERS; i++)
        AWAIT(i == heir || strstr(redis_say(nodes[i], "CLUSTER INFO"), "cluster_state:ok"));
    traffic_stop(traffic);
    for (int i = 0; i < 5; i++)
        assert_sharing(fleet);
}

TEST(with_a_shard_down_a_purge_happens_once_and_is_finished_later) {
    RedisServer *nodes[MASTERS + 1];
    form_cluster(nodes);
    int lost = (owner_of(redis_say(nodes[0], "CLUSTER KEYSLOT {log}")) + 1) % MASTERS;
    for (int i = 0; i <= MASTERS; i++)
        redis_say(nodes[i], "CONFIG SET cluster-require-full-coverage no");
    Instance **fleet =
        pair_on(format("redis+cluster://127.0.0.1:%d", nodes[0]->port), "[redis]\ntimeout = 2s");
    redis_kill(nodes[lost]);
    const char *urls = "\"/0\"";
    for (int i = 1; i < 20; i++)
        urls = format("%s, \"/%d\"", urls, i);
    assert_status(admin(fleet[0], "/purge", format("{\"urls\": [%s], \"tags\": [\"a\"]}", urls)),
                  200);
    int64_t stranded = metric(fleet[0], "purges_pending");
    int64_t errors = metric(fleet[0], "redis_errors_total");
    ck_assert(stranded > 0 && stranded < 20);
    AWAIT(metric(fleet[0], "redis_errors_total") >= errors + 2 * stranded);
    ck_assert_int_eq(metric(fleet[1], "purges_total"), 21);
    ck_assert_int_eq(fleet_metric(fleet, "redis_up"), 2);
    redis_resume(nodes[lost]);
    AWAIT(metric(fleet[1], "purges_total") == 21 + stranded);
    ck_assert_int_eq(metric(fleet[0], "purges_pending"), 0);
}
