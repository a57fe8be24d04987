/* Redis under Sentinel, and as a Cluster. */
#include "scenario/redis_pair.h"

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

TEST(the_next_sentinel_is_asked_if_the_first_names_a_demoted_master) {
    RedisServer *master = redis_start("");
    RedisServer *demoted = redis_start(format("replicaof 127.0.0.1 %d", master->port));
    const char *watch = "sentinel monitor main 127.0.0.1 %d 2";
    RedisServer *behind = redis_start(format(watch, demoted->port));
    RedisServer *current = redis_start(format(watch, master->port));
    assert_sharing(pair_on(
        format("redis+sentinel://127.0.0.1:%d,127.0.0.1:%d/main", behind->port, current->port),
        ""));
    assert_has(redis_say(behind, "SENTINEL GET-MASTER-ADDR-BY-NAME main"),
               format("\n%d", demoted->port));
}

/* Its certificate is for `name` alone, and it wants one from each client. */
static RedisServer *start_secure_shard(const char *name, int port, int bus, const char *conf) {
    return redis_start(format("tls-port %d\ntls-cert-file %s.pem\ntls-key-file %s.key\n"
                              "tls-ca-cert-file all.pem\ntls-cluster yes\ncluster-enabled yes\n"
                              "cluster-port %d\ncluster-config-file %d.nodes\n%s",
                              port, name, name, bus, bus, conf));
}

TEST(a_tls_cluster_may_announce_addresses_and_ask_for_a_certificate) {
    int ports[] = {reserve_port(), reserve_port(), reserve_port(), reserve_port()};
    run("for name in localhost shard.test client; do openssl req -x509 -newkey ec -pkeyopt "
        "ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=$name -addext subjectAltName=DNS:$name "
        "-out $name.pem -keyout $name.key && cat $name.pem >>all.pem; done");
    RedisServer *shards[] = {start_secure_shard("localhost", ports[0], ports[1], ""),
                             start_secure_shard("shard.test", ports[2], ports[3],
                                                "cluster-announce-hostname shard.test")};
    for (int i = 0; i < 2; i++)
        redis_say(shards[i], "CLUSTER ADDSLOTSRANGE %d %d", i * 8192, i * 8192 + 8191);
    redis_say(shards[0], "CLUSTER MEET 127.0.0.1 %d %d", ports[2], ports[3]);
    for (int i = 0; i < 2; i++)
        AWAIT(strstr(redis_say(shards[i], "CLUSTER INFO"), "cluster_state:ok") &&
              strstr(redis_say(shards[i], "CLUSTER NODES"), "shard.test"));
    const char *trust = "[redis]\ntimeout = 5s\nca_file = all.pem\n";
    Instance **fleet =
        pair_on(format("rediss+cluster://localhost:%d", ports[0]),
                format("%sclient_certificate = client.pem\nclient_key = client.key", trust));
    assert_sharing(fleet);
    origin_answers(.headers = CACHEABLE, .size = 1 << 20);
    for (int i = 0; i < 16; i++)
        assert_pattern(get(fleet[i % 2], format("/%d", i / 2)), 1 << 20);
    assert_fetches(2 + 8);
    for (int i = 0; i < 2; i++)
        assert_has(redis_say(shards[i], "KEYS *"), ":entry:");
    Instance *nameless = instance_start(trust);
    AWAIT(strstr(instance_log(nameless), "is lost"));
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

TEST(by_default_a_cluster_stops_with_one_shard_and_the_log_names_the_setting) {
    RedisServer *nodes[MASTERS + 1];
    form_cluster(nodes);
    int lost = (owner_of(redis_say(nodes[0], "CLUSTER KEYSLOT {log}")) + 1) % MASTERS;
    Instance **fleet = pair_on(format("redis+cluster://127.0.0.1:%d", nodes[0]->port), "");
    AWAIT(fleet_metric(fleet, "redis_up") == 2);
    redis_kill(nodes[lost]);
    AWAIT(fleet_metric(fleet, "redis_up") == 0);
    AWAIT(strstr(instance_log(fleet[0]), "cluster-require-full-coverage no"));
    assert_status(get(fleet[0], "/"), 200);
    for (int i = 0; i <= MASTERS; i++)
        redis_say(nodes[i], "CONFIG SET cluster-require-full-coverage no");
    AWAIT(fleet_metric(fleet, "redis_up") == 2);
}

/* A client that says nothing shows when Redis has closed all that were idle. */
TEST(no_link_is_idle_for_as_long_as_redis_allows) {
    RedisServer *nodes[MASTERS + 1];
    form_cluster(nodes);
    Instance **fleet = pair_on(format("redis+cluster://127.0.0.1:%d", nodes[0]->port), "");
    origin_answers(.headers = CACHEABLE, .size = 1 << 20);
    for (int i = 0; i < 16; i++)
        get(fleet[i % 2], format("/%d", i / 2));
    int64_t clients[MASTERS];
    Wire *quiet[MASTERS];
    for (int i = 0; i < MASTERS; i++) {
        clients[i] = count_of(redis_say(nodes[i], "CLIENT LIST"), "\n");
        redis_say(nodes[i], "CONFIG SET timeout 2");
        quiet[i] = wire_open(nodes[i]->port);
    }
    for (int i = 0; i < MASTERS; i++) {
        ck_assert_uint_eq(wire_take(quiet[i], 1).size, 0);
        ck_assert_int_eq(count_of(redis_say(nodes[i], "CLIENT LIST"), "\n"), clients[i]);
    }
    assert_lacks(instance_log(fleet[0]), "is down");
}
