/* Purges outlast the instance that owes them, and floods of them spare unrelated entries. */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

#define RECHECK "[redis]\ntimeout = 2s\nrecheck_within = 1s\n"
#define NO_DRAIN "[server]\ndrain_timeout = 0\n"

typedef struct {
    RedisServer *redis;
    Relay *relay;
    Instance *writer, *reader;
} Pair;

/* Both hold "1:" for /item. The writer reaches Redis through the relay. */
static Pair pair_with(const char *writer_conf, const char *reader_conf) {
    origin_answers(.headers = CACHEABLE);
    Pair pair = {.redis = redis_start("")};
    pair.relay = relay_start(pair.redis);
    pair.writer =
        instance_with(.conf = format("%s" RECHECK, writer_conf), .redis = pair.relay->url);
    pair.reader = instance_start(reader_conf);
    AWAIT(metric(pair.writer, "redis_up") && metric(pair.reader, "redis_up"));
    get(pair.reader, "/item");
    redis_await_settled(pair.redis);
    assert_body(get(pair.writer, "/item"), "1:");
    return pair;
}

static void write_during_a_blip(const Pair *pair) {
    pair->relay->state = LINK_CUT;
    AWAIT(metric(pair->writer, "redis_up") == 0);
    assert_status(ask(pair->writer, "PUT /item", "", ""), 200);
    AWAIT(metric(pair->writer, "purges_pending") >= 1);
}

static void take_a_write(const Pair *pair) {
    ask(pair->reader, "PUT /other", "", "");
    AWAIT(strstr(redis_say(pair->redis, "HGET corral:{log}:state writes"), "1"));
}

/* Makes every member look long gone, and returns once the reader has judged them. */
static void skip_ahead(const Pair *pair) {
    redis_say(pair->redis, "HSET corral:{log}:state judged 0");
    redis_say(pair->redis, "ZUNIONSTORE corral:{log}:roster 1 corral:{log}:roster WEIGHTS 0");
    AWAIT(strcmp(redis_say(pair->redis, "ZCOUNT corral:{log}:roster 0 0"), "0") == 0);
}

static char *epoch_of(const Pair *pair) {
    return redis_say(pair->redis, "HGET corral:{log}:state epoch");
}

TEST(a_stop_waits_until_the_backlog_is_sent) {
    Pair pair = pair_with("", RECHECK);
    write_during_a_blip(&pair);
    kill(pair.writer->pid, SIGTERM);
    AWAIT(strstr(instance_log(pair.writer), "drain"));
    pair.relay->state = LINK_UP;
    AWAIT(strcmp(get(pair.reader, "/item").body, "1:") != 0);
    AWAIT(strstr(instance_log(pair.writer), "stopped"));
    instance_kill(pair.writer);
    assert_lacks(instance_log(pair.writer), "never reached");
    ck_assert_int_eq(metric(pair.reader, "purge_gaps_total"), 0);
}

TEST_EACH(the_backlog_is_sent_after_a_restart, 2) {
    Pair pair = pair_with(NO_DRAIN "[cache]\nsnapshot = snapshot\n", "");
    write_during_a_blip(&pair);
    (which ? instance_stop : instance_kill)(pair.writer);
    pair.relay->state = LINK_UP;
    instance_resume(pair.writer);
    AWAIT(metric(pair.reader, "purges_total") >= 1);
    assert_body(get(pair.reader, "/item"), "3:");
    AWAIT(access("snapshot.unsent", F_OK) != 0);
    ck_assert_str_ne(get(pair.writer, "/item").body, "1:");
}

TEST_EACH(the_rest_revalidate_when_a_member_vanishes_with_a_purge, 2) {
    Pair pair = pair_with(NO_DRAIN, RECHECK);
    take_a_write(&pair);
    write_during_a_blip(&pair);
    (which ? instance_stop : instance_kill)(pair.writer);
    if (which)
        skip_ahead(&pair);
    AWAIT(metric(pair.reader, "purge_gaps_total") == 1);
    ck_assert_str_ne(get(instance_start(""), "/item").body, "1:");
    AWAIT(strcmp(get(pair.reader, "/item").body, "1:") != 0);
}

TEST_EACH(the_rest_revalidate_when_a_member_ends_with_a_write_at_the_origin, 2) {
    Pair pair = pair_with(NO_DRAIN, RECHECK);
    origin_hold(HOLD_HEAD);
    begin(pair.writer, "PUT /item", "", "");
    AWAIT(origin_count() == 2);
    AWAIT(strstr(redis_say(pair.redis, "HGET corral:{log}:state writes"), "1"));
    (which ? instance_stop : instance_kill)(pair.writer);
    origin_release();
    skip_ahead(&pair);
    AWAIT(strcmp(get(pair.reader, "/item").body, "1:") != 0);
}

TEST(a_vanished_member_causes_no_stampede) {
    Pair pair = pair_with("", "[redis]\ntimeout = 2s\nrecheck_within = 1h");
    take_a_write(&pair);
    for (int i = 0; i < 100; i++)
        get(pair.reader, format("/%d", i));
    instance_kill(pair.writer);
    skip_ahead(&pair);
    AWAIT(metric(pair.reader, "purge_gaps_total") == 1);
    for (int i = 0; i < 100; i++)
        assert_cache_status(get(pair.reader, format("/%d", i)), "hit");
    ck_assert_int_lt(origin_count(), 110);
}

TEST_EACH(a_clean_stop_or_a_crash_without_writes_causes_no_revalidation, 2) {
    Pair pair = pair_with("", RECHECK);
    const char *epoch = epoch_of(&pair);
    if (which) {
        take_a_write(&pair);
        ask(pair.writer, "PUT /other", "", "");
    }
    (which ? instance_stop : instance_kill)(pair.writer);
    skip_ahead(&pair);
    ck_assert_str_eq(epoch_of(&pair), epoch);
    assert_body(get(pair.reader, "/item"), "1:");
}

TEST(members_get_time_to_return_after_redis_itself_was_away) {
    Pair pair = pair_with("", RECHECK);
    take_a_write(&pair);
    const char *epoch = epoch_of(&pair);
    suspend(pair.writer->pid);
    redis_say(pair.redis, "EVAL redis.call('HSET',KEYS[1],'heard',0,'judged',0);"
                          "redis.call('ZUNIONSTORE',KEYS[2],1,KEYS[2],'WEIGHTS',0) "
                          "2 corral:{log}:state corral:{log}:roster");
    AWAIT(strcmp(redis_say(pair.redis, "ZCOUNT corral:{log}:roster 1 +inf"), "1") == 0);
    kill(pair.writer->pid, SIGCONT);
    AWAIT(strcmp(redis_say(pair.redis, "ZCOUNT corral:{log}:roster 1 +inf"), "2") == 0);
    ck_assert_str_eq(epoch_of(&pair), epoch);
}

static void flood(Instance *instance, const char *kind, int thousands) {
    for (int batch = 0; batch < thousands; batch++) {
        Buffer json = {0};
        for (int i = 0; i < 1000; i++)
            buffer_format(&json, "%s\"/%d-%d-\"", i ? "," : "", batch, i);
        assert_status(
            admin(instance, "/purge", format("{\"%s\": [%s]}", kind, buffer_string(&json))), 200);
        buffer_free(&json);
    }
}

/* The prefixes are enough to push the first of them into the archive. */
TEST_EACH(a_flood_of_purges_spares_other_entries_in_memory_in_redis_and_in_flight, 3) {
    RedisServer *redis = redis_start("");
    Instance **fleet = fleet_of(2, "[redis]\ntimeout = 10s\nlease = 1m");
    origin_answers(.headers = CACHEABLE "Surrogate-Key: kept\r\n");
    get(fleet[0], "/kept");
    origin_answers(.headers = CACHEABLE "Surrogate-Key: /0-0-\r\n");
    get(fleet[0], "/0-0-");
    redis_await_settled(redis);
    origin_answers(.headers = CACHEABLE "Surrogate-Key: kept\r\n");
    Herd flight = herd_gather(ALONE(fleet[0]), 1, "/flight", "");
    flood(fleet[1], which ? "prefixes" : "tags", which ? 140 : 70);
    AWAIT(metric(fleet[0], "purges_total") >= (which ? 140000 : 70000));
    herd_finish(flight);
    redis_await_settled(redis);
    ck_assert(!which || strcmp(redis_say(redis, "XLEN corral:{log}:archive"), "0") != 0);
    if (which == 2)
        redis_say(redis, "DEL corral:{log}:archive");
    Instance *later = instance_start("");
    AWAIT(metric(later, "redis_up") == 1);
    assert_body(get(later, "/0-0-"), "4:");
    for (int i = 0; i < 3; i++) {
        Instance *instance = i < 2 ? fleet[i] : later;
        bool cannot_know = instance == later && which == 2;
        assert_body(get(instance, "/kept"), cannot_know ? "5:" : "1:");
        assert_body(get(instance, "/flight"), cannot_know ? "6:" : "3:");
    }
}
