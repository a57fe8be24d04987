/* Purges cross both ways between this release and the previous one. */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"
#include "upgrade/previous.h"

#define TAGGED CACHEABLE "Surrogate-Key: red\r\n"

static const char *const purges[] = {
    "\"urls\": [\"/a/b\"]",
    "\"tags\": [\"red\"]",
    "\"prefixes\": [\"/a/\"]",
};

static Instance *start_release(bool is_previous) {
    Instance *instance = instance_with(.conf = "[redis]\ntimeout = 10s",
                                       .binary = is_previous ? previous_binary() : NULL);
    AWAIT(metric(instance, "redis_up") == 1);
    return instance;
}

static void fill(Instance *instance, const RedisServer *redis) {
    origin_answers(.headers = CACHEABLE "Surrogate-Key: green\r\n");
    get(instance, "/other");
    origin_answers(.headers = TAGGED);
    get(instance, "/a/b");
    redis_await_settled(redis);
}

TEST_EACH(a_purge_reaches_the_other_release, 4 * COUNT(purges)) {
    bool is_from_previous = which & 1;
    bool is_soft = which & 2;
    RedisServer *redis = redis_start("");
    Instance *purger = start_release(is_from_previous);
    Instance *reader = start_release(!is_from_previous);
    fill(reader, redis);
    const char *body = format("{%s, \"soft\": %s}", purges[which / 4], is_soft ? "true" : "false");
    assert_status(admin(purger, "/purge", body), 200);
    AWAIT(strcmp(get(reader, "/a/b").body, "3:") == 0);
    assert_body(get(reader, "/other"), "1:");
    ck_assert_int_eq(metric(reader, "purge_gaps_total"), 0);
}

TEST_EACH(a_later_instance_knows_the_other_releases_purges, 2 * COUNT(purges)) {
    bool is_from_previous = which & 1;
    RedisServer *redis = redis_start("");
    fill(start_release(true), redis);
    const char *body = format("{%s}", purges[which / 2]);
    assert_status(admin(start_release(is_from_previous), "/purge", body), 200);
    Instance *later = start_release(!is_from_previous);
    assert_body(get(later, "/a/b"), "3:");
    assert_body(get(later, "/other"), "1:");
}

/* This release keeps such an entry for stale-if-error; the previous one drops it. */
TEST(the_previous_release_serves_nothing_from_before_a_failed_write) {
    RedisServer *redis = redis_start("");
    Instance *reader = start_release(true);
    fill(reader, redis);
    origin_answers(.status = 500);
    ask(start_release(false), "PUT /a/b", "", "");
    AWAIT(metric(reader, "purges_total") >= 2);
    origin_answers(.headers = TAGGED);
    assert_body(get(reader, "/a/b"), "4:");
    assert_body(get(reader, "/other"), "1:");
}
