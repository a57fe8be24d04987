/* Mixed traffic over far more than fits, with reloads, purges and Redis restarts. RUN_FOR is the
 * length in seconds, and SCALE multiplies the keys and connections. */
#include "test.h"

#include "base/random.h"
#include "harness/instance.h"
#include "harness/redis.h"

#include <stdatomic.h>

enum { THREADS = 8, CONNECTIONS_EACH = 16, KEYS = 100000 };

/* The base that docs/limits.md states. */
static const int64_t base_memory = 40 << 20;

static struct {
    Instance *corral;
    int scale;
    atomic_int threads;
    _Atomic int64_t requests;
    atomic_bool must_stop;
} soak;

static size_t size_of(int key) {
    return (size_t)(key % 500 == 7 ? 1000000 : key % 20 == 3 ? 50000 : 300) + (size_t)key % 3001;
}

static bool answer(Exchange *exchange, Reply *reply) {
    int key = (int)strtol(exchange->target + 1, NULL, 10);
    reply->size = size_of(key);
    reply->is_chunked = key % 3 == 0;
    reply->headers = format("Cache-Control: %s\r\nSurrogate-Key: %d\r\nX-Key: %d\r\nETag: "
                            "\"%d\"\r\nContent-Type: text/plain\r\n%s",
                            key % 11 == 0 ? "no-store"
                            : key % 5     ? "max-age=600"
                                          : "max-age=2, stale-while-revalidate=5",
                            key % 1000, key, key, key % 7 ? "" : "Vary: X-Who\r\n");
    return true;
}

static void request_once(Wire *wire) {
    int key = random_below(1 + random_below(1 + random_below(KEYS * soak.scale)));
    int kind = random_below(100);
    send_request(wire, format("%s /%d", kind ? "GET" : "PUT", key),
                 kind > 90 ? "Accept-Encoding: gzip\r\n" : format("X-Who: %d\r\n", kind % 3), NULL);
    Message got = kind == 1 ? (Message){0} : wire_read(wire);
    if (kind == 1 || kind == 2) {
        wire_reset(wire);
        *wire = *wire_open(soak.corral->port);
        return;
    }
    assert_status(got, 200);
    REQUIRE(strtol(header(got, "X-Key"), NULL, 10) == key, "key %d got: %s", key, got.head);
    if (!*header(got, "Content-Encoding"))
        assert_pattern(got, size_of(key));
}

static void *keep_requesting(void *unused) {
    int count = CONNECTIONS_EACH * soak.scale;
    Wire *wires = calloc((size_t)count, sizeof *wires);
    for (int i = 0; i < count; i++)
        wires[i] = *wire_open(soak.corral->port);
    for (int i = 0; !soak.must_stop; i++) {
        request_once(&wires[i % count]);
        scratch_reset();
        soak.requests++;
    }
    for (int i = 0; i < count; i++)
        wire_close(&wires[i]);
    free(wires);
    soak.threads--;
    return NULL;
}

TEST(memory_and_descriptors_stay_flat_under_mixed_traffic) {
    int64_t seconds = setting_from_environment("RUN_FOR", 4);
    int64_t memory = seconds > 60 ? 256 << 20 : 16 << 20;
    const char *conf =
        format("[cache]\nmemory = %lldB\nsnapshot = snapshot\nsnapshot_interval = 20s\n",
               (long long)memory);
    origin_answers(.script = answer);
    RedisServer *redis = redis_start("maxmemory 200mb\nmaxmemory-policy allkeys-lru");
    soak.corral = instance_start(conf);
    soak.scale = (int)setting_from_environment("SCALE", 1);
    for (soak.threads = 0; soak.threads < THREADS; soak.threads++)
        in_background(keep_requesting, NULL);
    int most_descriptors[2] = {0};
    for (int64_t second = 1; second <= seconds; second++) {
        sleep(1);
        int descriptors = instance_descriptors(soak.corral);
        most_descriptors[second > seconds / 2] =
            MAX(most_descriptors[second > seconds / 2], descriptors);
        admin(soak.corral, "/purge",
              format("{\"tags\": [\"%d\"], \"soft\": %s}", random_below(1000),
                     second % 2 ? "true" : "false"));
        if (second % 5 == 2)
            instance_reload(soak.corral, conf);
        if (second % 120 == 3) {
            redis_kill(redis);
            redis_resume(redis);
        }
    }
    soak.must_stop = true;
    AWAIT(soak.threads == 0);
    int64_t peak = instance_memory(soak.corral, "VmHWM");
    printf("soak: %lld requests, %lld evictions, peak memory %lld MB for %lld MB, descriptors %d "
           "then %d\n",
           (long long)soak.requests, (long long)metric(soak.corral, "cache_evictions_total"),
           (long long)peak >> 20, (long long)memory >> 20, most_descriptors[0],
           most_descriptors[1]);
    fflush(stdout);
    ck_assert(IS_SANITIZED || peak <= memory * 115 / 100 + base_memory);
    ck_assert_int_le(most_descriptors[1], most_descriptors[0] + 40);
    AWAIT(metric(soak.corral, "client_connections ") == 0 &&
          metric(soak.corral, "upstream_active_requests") == 0);
}
