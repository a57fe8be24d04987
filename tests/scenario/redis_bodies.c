/* Large bodies in Redis cost one fetch, and harm nothing else. */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

#define KB 1024L
#define MB (1024 * KB)

static void assert_nobody_lost_redis(Instance **fleet) {
    for (; *fleet; fleet++)
        assert_lacks(instance_log(*fleet), "is lost");
}

static const struct {
    int instances;
    size_t size;
    Time delay;
    int64_t megabits;
} herds[] = {
    {8, 15 * MB},
    {16, 15 * MB},
    {8, 15 * MB, 20 * MILLISECOND, 1000},
    {16, 15 * MB, 20 * MILLISECOND, 1000},
    {2, 8 * MB, 0, 100},
};

TEST_EACH(a_herd_on_a_large_entry_makes_one_fetch, COUNT(herds)) {
    int count = herds[which].instances;
    origin_answers(.headers = CACHEABLE, .size = herds[which].size);
    RedisServer *redis = redis_start("");
    if (herds[which].megabits) {
        Relay *relay = relay_start(redis);
        relay->delay = herds[which].delay;
        relay->megabits = herds[which].megabits;
        shared_redis_url = relay->url;
    }
    Instance **fleet = fleet_of(count, "[redis]\ntimeout = 2s\nlease = 10s");
    AWAIT(fleet_metric(fleet, "redis_up") == count);
    Herd herd = herd_gather(fleet, count, "/", "");
    AWAIT(fleet_metric(fleet, "leases_awaited_total") == count - 1);
    Message *answers = herd_finish(herd);
    for (int i = 0; i < count; i++)
        assert_pattern(answers[i], herds[which].size);
    assert_fetches(1);
    assert_nobody_lost_redis(fleet);
}

static const size_t sizes[] = {64 * KB, 64 * KB + 1, 128 * KB, 128 * KB + 1, 3 * MB};

TEST_EACH(a_body_goes_in_pieces_only_if_it_is_large, COUNT(sizes)) {
    origin_answers(.headers = CACHEABLE, .size = sizes[which]);
    RedisServer *redis = redis_start("");
    shared_redis_url = format("%s/3", shared_redis_url);
    Instance **fleet = fleet_of(2, "");
    get(fleet[0], "/");
    AWAIT(*redis_say(redis, "EVAL %s 0",
                     "redis.call('SELECT', 3) return redis.call('KEYS', '*:entry:*')"));
    assert_pattern(get(fleet[1], "/"), sizes[which]);
    assert_fetches(1);
    size_t pieces = which ? (sizes[which] - 1) / (128 * KB) + 1 : 0;
    ck_assert_int_eq(redis_figure(redis, "cmdstat_rpushx:calls="), (int64_t)pieces);
}

static bool answer_by_size(Exchange *exchange, Reply *reply) {
    reply->size = strcmp(exchange->target, "/large") == 0 ? 4 * MB : 0;
    return true;
}

TEST_EACH(leases_and_purges_pass_a_body_that_is_stuck, 2) {
    bool is_download = which;
    origin_answers(.headers = CACHEABLE, .script = answer_by_size);
    RedisServer *redis = redis_start("");
    Relay *relay = relay_start(redis);
    Instance *far = instance_with(.conf = "[redis]\ntimeout = 20s", .redis = relay->url);
    Instance *near = instance_start("");
    Instance *fleet[] = {far, near, NULL};
    relay->stalls_after = MB;
    assert_pattern(get(is_download ? near : far, "/large"), 4 * MB);
    Wire *waiter = begin_get(is_download ? far : near, "/large");
    AWAIT(relay->stalled);

    assert_body(get(far, "/small"), "2:");
    assert_body(get(near, "/small"), "2:");
    purge_everywhere(far, fleet, "{\"urls\": [\"/small\"]}");
    assert_body(get(near, "/small"), "3:");
    assert_body(get(far, "/small"), "3:");
    relay->stalls_after = 0;
    assert_pattern(wire_finish(waiter), 4 * MB);
    assert_fetches(3);
    assert_nobody_lost_redis(fleet);
}

static const char *const damages[] = {
    "redis.call('DEL', key)",
    "redis.call('RPOP', key)",
    "redis.call('LSET', key, -1, string.rep('x', 131072))",
    "redis.call('SET', key, 'other')",
};

TEST_EACH(a_body_that_changes_while_it_is_read_is_a_miss, COUNT(damages)) {
    origin_answers(.headers = CACHEABLE, .size = 8 * MB);
    RedisServer *redis = redis_start("");
    Relay *relay = relay_start(redis);
    Instance *far = instance_with(.redis = relay->url);
    get(instance_start(""), "/");
    redis_await_settled(redis);
    relay->stalls_after = MB;
    Wire *waiter = begin_get(far, "/");
    AWAIT(relay->stalled);
    redis_say(redis, "EVAL %s 0",
              format("local key = redis.call('KEYS', '*:entry:*')[1] %s", damages[which]));
    relay->stalls_after = 0;
    assert_pattern(wire_finish(waiter), 8 * MB);
    assert_fetches(2);
}

TEST_EACH(an_upload_that_fails_leaves_nothing_behind, 3) {
    origin_answers(.headers = CACHEABLE, .size = 8 * MB);
    RedisServer *redis = redis_start("maxmemory-policy noeviction");
    Relay *relay = relay_start(redis);
    Instance *far = instance_with(.conf = "[redis]\ntimeout = 5s\nlease = 1s", .redis = relay->url);
    relay->stalls_after = MB;
    get(far, "/");
    AWAIT(relay->stalled);
    if (which == 0)
        instance_kill(far);
    else if (which == 1)
        redis_say(redis, "DEL %s", redis_say(redis, "KEYS *:upload:*"));
    else
        redis_say(redis, "CONFIG SET maxmemory 1");
    relay->stalls_after = 0;
    redis_await_settled(redis);
    AWAIT(!*redis_say(redis, "KEYS *:upload:*"));
    ck_assert_str_eq(redis_say(redis, "KEYS *:entry:*"), "");
    assert_pattern(get(instance_start(""), "/"), 8 * MB);
}

/* docs/limits.md allows 1.15 times `memory`, and 40 MB. */
TEST_EACH(bodies_on_their_way_count_against_memory, 2) {
    enum { CLIENTS = 8, MEMORY = 128 * MB };
    size_t size = which ? 8 * MB : MB;
    origin_answers(.headers = CACHEABLE, .size = size);
    redis_start("maxmemory 200mb\nmaxmemory-policy allkeys-lru");
    Instance **fleet = fleet_of(2, "[cache]\nmemory = 128MB");
    for (size_t round = 0; round * CLIENTS * size < (IS_SANITIZED ? 1 : 3 * MEMORY / 2); round++) {
        Wire *wires[CLIENTS];
        for (int i = 0; i < 2 * CLIENTS; i++) {
            if (i >= CLIENTS)
                assert_pattern(wire_finish(wires[i - CLIENTS]), size);
            wires[i % CLIENTS] =
                begin_get(fleet[i / CLIENTS], format("/%zu/%d", round, i % CLIENTS));
        }
        for (int i = 0; i < CLIENTS; i++)
            assert_pattern(wire_finish(wires[i]), size);
    }
    for (int i = 0; i < 2 && !IS_SANITIZED; i++)
        ck_assert_int_le(instance_memory(fleet[i], "VmHWM"), MEMORY / 100 * 115L + 40 * MB);
}

TEST(a_redis_that_is_slow_while_it_sends_a_body_is_not_lost) {
    origin_answers(.headers = CACHEABLE, .size = 4 * MB);
    RedisServer *redis = redis_start("");
    get(instance_start("[redis]\ntimeout = 10s"), "/");
    redis_await_settled(redis);
    Relay *relay = relay_start(redis);
    relay->megabits = 16;
    Instance *reader = instance_with(.conf = "[redis]\ntimeout = 2s", .redis = relay->url);
    AWAIT(metric(reader, "redis_up"));
    Wire *wire = begin_get(reader, "/");
    AWAIT(redis_figure(redis, "total_net_output_bytes:") > 2 * MB);
    ck_assert_str_eq(redis_say(redis, "CLIENT PAUSE 3500 ALL"), "OK");
    assert_pattern(wire_finish(wire), 4 * MB);
    redis_say(redis, "PING");
    assert_nobody_lost_redis(ALONE(reader));
    assert_fetches(1);
}
