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
