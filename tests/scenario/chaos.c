/* Five instances under reads, writes and purges, while instances and Redis are killed, paused and
 * cut off. The seed picks the traffic and the faults; RUN_FOR is the length in seconds. */
#include "test.h"

#include "base/random.h"
#include "harness/history.h"
#include "harness/instance.h"
#include "harness/redis.h"

#include <stdatomic.h>

enum { READERS = 10, PADDING = 20000 };

static struct {
    Instance *instances[CHAOS_INSTANCES];
    Relay *relays[CHAOS_INSTANCES];
    RedisServer *redis;
    atomic_int versions[CHAOS_KEYS], threads, seeds;
    atomic_bool must_stop, may_change;
} world;

static char *body_for(int key, int version, const char *user) {
    return format("%d %d %s %s", version, key, user, repeated(format("%x", version % 16), PADDING));
}

/* A write bumps the version. Keys from CHAOS_KEYS up are private. */
static bool answer(Exchange *exchange, Reply *reply) {
    int key = (int)strtol(exchange->target + 1, NULL, 10);
    bool is_private = key >= CHAOS_KEYS;
    bool is_write = exchange->request.head[0] == 'P';
    Time began = clock_now();
    int version = is_private ? 0 : atomic_fetch_add(&world.versions[key], is_write) + is_write;
    reply->body = body_for(key, version, is_private ? header(exchange->request, "X-Who") : "all");
    reply->headers =
        is_private ? "Cache-Control: private\r\n" : format(CACHEABLE "Surrogate-Key: %d\r\n", key);
    reply->is_chunked = key % 2;
    usleep(is_write || is_private ? 0 : 150000);
    if (!is_write && !is_private)
        history_add_event((Event){EVENT_FETCH, began, clock_now(), .key = key});
    return true;
}

static Message try_request(int port, const char *line, const char *headers, const char *body) {
    Wire *wire = wire_try(port);
    if (!wire)
        return (Message){0};
    send_request(wire, line, headers, body);
    return wire_finish(wire);
}

static void read_once(void) {
    Event event = {EVENT_READ, clock_now(), .instance = random_below(CHAOS_INSTANCES),
                   .key = random_below(CHAOS_KEYS + 2)};
    const char *user = format("user-%d", random_below(1000));
    Message got = try_request(world.instances[event.instance]->port, format("GET /%d/", event.key),
                              format("X-Who: %s\r\n", user), NULL);
    event.end = clock_now();
    event.has_failed = got.status != 200 || !got.is_whole;
    if (!event.has_failed) {
        event.version = (int)strtol(got.body, NULL, 10);
        event.is_wrong = strcmp(got.body, body_for(event.key, event.version,
                                                   event.key < CHAOS_KEYS ? "all" : user)) != 0;
    }
    history_add_event(event);
    usleep(10000);
}

static void change_once(void) {
    static const char *const purges[] = {"{\"urls\": [\"/%d/\"]}", "{\"tags\": [\"%d\"]}",
                                         "{\"prefixes\": [\"/%d/\"]}"};
    usleep(150000);
    if (!world.may_change)
        return;
    Event event = {EVENT_PURGE, clock_now(), .instance = random_below(CHAOS_INSTANCES),
                   .key = random_below(CHAOS_KEYS)};
    const Instance *instance = world.instances[event.instance];
    int way = random_below(4);
    event.version = way == 3 ? world.versions[event.key] + 1 : ++world.versions[event.key];
    Message got =
        way == 3 ? try_request(instance->port, format("PUT /%d/", event.key), "", "")
                 : try_request(instance->admin, "POST /purge", "Content-Type: application/json\r\n",
                               format(purges[way], event.key));
    event.end = clock_now();
    event.has_failed = got.status / 100 != 2;
    history_add_event(event);
}

static void *repeat(void *is_reader) {
    random_seed((uint64_t)setting_from_environment("SEED", 1) * 100 + (uint64_t)world.seeds++);
    for (; !world.must_stop; scratch_reset())
        (is_reader ? read_once : change_once)();
    world.threads--;
    return NULL;
}

static void cause_fault(Fault fault) {
    int index = random_below(CHAOS_INSTANCES);
    Instance *instance = world.instances[index];
    Event event = {EVENT_FAULT, clock_now(), .instance = fault >= FAULT_KILL_REDIS ? -1 : index,
                   .fault = fault};
    pid_t pid = fault >= FAULT_KILL_REDIS ? world.redis->pid : instance->pid;
    if (fault == FAULT_KILL || fault == FAULT_KILL_REDIS)
        reap(pid, SIGKILL);
    else if (fault == FAULT_PAUSE || fault == FAULT_PAUSE_REDIS)
        suspend(pid);
    else
        world.relays[index]->state = fault == FAULT_CUT ? LINK_CUT : LINK_SILENT;
    usleep((useconds_t)(300 + random_below(1500)) * 1000);
    world.relays[index]->state = LINK_UP;
    if (fault == FAULT_KILL)
        instance_resume(instance);
    else if (fault == FAULT_KILL_REDIS)
        redis_resume(world.redis);
    else
        kill(pid, SIGCONT);
    event.end = clock_now();
    history_add_event(event);
}

TEST(the_promises_hold_through_chaos) {
    origin_answers(.script = answer);
    world.redis = redis_start("");
    for (int i = 0; i < CHAOS_INSTANCES; i++) {
        world.relays[i] = relay_start(world.redis);
        world.instances[i] =
            instance_with(.conf = "[redis]\ntimeout = 500ms\nlease = 1s\nrecheck_within = 1s",
                          .redis = world.relays[i]->url);
    }
    for (world.threads = 0; world.threads <= READERS;)
        in_background(repeat, world.threads++ ? &world : NULL);
    /* The calm before the faults is where the bounds are tightest. */
    Time end = clock_now() + setting_from_environment("RUN_FOR", 20) * SECOND;
    sleep(1);
    world.may_change = true;
    sleep(5);
    for (int i = 0; i < FAULT_COUNT || clock_now() < end; i++) {
        cause_fault((Fault)(i < FAULT_COUNT ? i : random_below(FAULT_COUNT)));
        usleep((useconds_t)random_below(i % 4 == 3 ? 9000 : 1000) * 1000);
    }
    usleep((useconds_t)(CHAOS_RECOVERY + SECOND));
    world.must_stop = true;
    AWAIT(world.threads == 0);
    history_check();
}
