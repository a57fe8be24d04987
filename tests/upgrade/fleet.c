/* A fleet that holds both releases, as it does during a rolling upgrade. */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"
#include "upgrade/previous.h"

enum { OLD, NEW };

static RedisServer *redis;

static Instance **mixed_fleet(void) {
    static Instance *fleet[3];
    const char *conf = "[redis]\ntimeout = 5s";
    redis = redis_start("");
    fleet[OLD] = instance_with(.conf = conf, .binary = previous_binary());
    fleet[NEW] = instance_start(conf);
    AWAIT(fleet_metric(fleet, "redis_up") == 2);
    return fleet;
}

TEST_EACH(entries_of_the_previous_release_give_hits, 2) {
    size_t size = which ? 3 << 20 : 100;
    origin_answers(.headers = CACHEABLE, .size = size);
    Instance **fleet = mixed_fleet();
    get(fleet[OLD], "/");
    redis_await_settled(redis);
    assert_pattern(get(fleet[NEW], "/"), size);
    assert_fetches(1);
}

TEST_EACH(the_previous_release_takes_our_entries_for_misses, 3) {
    size_t size = which == 1 ? 3 << 20 : 100;
    origin_answers(.headers = which == 2 ? CACHEABLE "Vary: X-Who\r\n" : CACHEABLE, .size = size);
    Instance **fleet = mixed_fleet();
    get(fleet[NEW], "/");
    redis_await_settled(redis);
    assert_pattern(get(fleet[OLD], "/"), size);
    assert_fetches(2);
    redis_await_settled(redis);
    assert_pattern(get(instance_start(""), "/"), size);
    assert_fetches(2);
}

TEST_EACH(each_release_waits_on_the_others_lease, 2) {
    origin_answers(.headers = CACHEABLE);
    Instance **fleet = mixed_fleet();
    origin_hold(HOLD_HEAD);
    Wire *first = begin_get(fleet[which], "/");
    AWAIT(origin_count() == 1);
    Wire *second = begin_get(fleet[!which], "/");
    AWAIT(metric(fleet[!which], "leases_awaited_total") == 1);
    origin_release();
    assert_body(wire_finish(first), "1:");
    assert_body(wire_finish(second), which == OLD ? "1:" : "2:");
}

static const char *const purges[] = {"{\"urls\": [\"/a/b\"]}", "{\"tags\": [\"red\"]}",
                                     "{\"prefixes\": [\"/a/\"]}", "{\"all\": true}"};

/* The purge must reach each release's memory, and the entry that either has left in Redis. */
TEST_EACH(purges_cross_both_ways, 4 * COUNT(purges)) {
    Instance **fleet = mixed_fleet();
    Instance *purger = fleet[which & 1];
    int first = which >> 1 & 1;
    origin_answers(.headers = CACHEABLE "Surrogate-Key: red\r\n", .body = "before");
    for (int i = 0; i < 2; i++) {
        get(fleet[first ^ i], "/a/b");
        redis_await_settled(redis);
    }
    origin_answers(.headers = CACHEABLE, .body = "after");
    assert_status(admin(purger, "/purge", purges[which / 4]), 200);
    for (int i = 0; i < 2; i++) {
        AWAIT(metric(fleet[i], "purges_total") > 0);
        assert_body(get(fleet[i], "/a/b"), "after");
    }
}
