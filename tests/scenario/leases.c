/* Leases through their own interface, with a real Redis. Each stands for one instance. */
#include "test.h"

#include "fleet/lease.h"
#include "harness/redis.h"
#include "purge/record.h"

static RedisServer *redis;
static Fleet *fleet;
static Cache *cache;
static const Key key = {1, 2};

static void start(Time lease) {
    static RedisConfig config;
    static Text seed;
    redis = redis_start("");
    seed = text_of(format("127.0.0.1:%d", redis->port));
    config = (RedisConfig){.prefix = TEXT("corral"),
                           .timeout = 10 * SECOND,
                           .lease = lease,
                           .seeds = {.items = &seed, .count = 1}};
    cache = cache_new(64 << 20);
    REQUIRE(freopen("log", "w", stderr), "cannot open a log");
    fleet = fleet_start(&config, cache, TEXT("test"), &(Buffer){0});
    AWAIT(fleet_is_sharing(fleet));
}

static Lease *ask(uint64_t since) {
    LeaseOrder order = {.key = key, .primary_key = key, .url = TEXT("/a"), .since = since};
    return lease_start(fleet, &order, NULL);
}

static Answer expect(Lease *lease, AnswerKind kind) {
    Answer answer;
    AWAIT((answer = lease_take_answer(lease)).kind);
    ck_assert_int_eq(answer.kind, kind);
    return answer;
}

static Lease *take(void) {
    Lease *lease = ask(0);
    expect(lease, ANSWER_LEASE);
    return lease;
}

static Lease *wait_since(uint64_t since) {
    Lease *lease = ask(since);
    AWAIT(lease_has_waited(lease));
    return lease;
}

/* A purge, and a newer fetch that takes the lease because of it, with no waiter looking between. */
static void overtake(void) {
    AWAIT(*redis_say(redis, "PUBSUB CHANNELS *lease*"));
    redis_say(redis, "EVAL %s 0",
              "local new = string.format('%016x', redis.call('INCR', 'purges')) "
              "redis.call('SET', redis.call('KEYS', '*:generation')[1], new, 'PX', 60000) "
              "redis.call('SET', redis.call('KEYS', '*:lease:*')[1], "
              "string.rep(new, 3) .. string.rep('0', 16), 'PX', 60000)");
}

/* Gives the id of an entry whose fetch began at `number`. */
static uint64_t settle(Lease *lease, uint64_t number, size_t size, bool is_purged,
                       AnswerKind outcome) {
    Entry *entry = entry_new((Text[PART_COUNT]){0});
    uint64_t id = entry->id;
    entry->node.key = key;
    entry->status = 200;
    entry->born = clock_now();
    entry->expires = entry->born + HOUR;
    entry->body = blob_of(text_of(repeated("x", size)));
    Position position = {ledger_position(cache->ledger).epoch, number};
    lease_settle(lease,
                 &(Settlement){.entry = entry, .position = position, .is_purged = is_purged});
    entry_release(entry);
    expect(lease, outcome);
    lease_release(lease);
    return id;
}

static void expect_handover(Lease *lease, uint64_t id, uint64_t number, size_t size) {
    Answer answer = expect(lease, ANSWER_ENTRY);
    ck_assert(answer.is_handed_over);
    ck_assert_uint_eq(answer.entry->id, id);
    ck_assert_uint_eq(answer.position.number, number);
    ck_assert_uint_eq(answer.entry->body->size, size);
    ck_assert_int_lt(clock_now() - answer.entry->born, MINUTE);
    ck_assert_str_eq(redis_say(redis, "KEYS *:entry:*"), "");
    entry_release(answer.entry);
}

static void stop(Lease *lease) {
    lease_release(lease);
    fleet_stop(fleet);
}

TEST_EACH(a_purged_entry_goes_to_those_who_waited, 6) {
    size_t size = which % 2 ? 1 << 20 : 10;
    bool is_overtaken = which / 2 > 0;
    bool knows_of_purge = which / 2 < 2;
    start(MINUTE);
    Lease *holder = take();
    Lease *waiter = wait_since(7);
    if (is_overtaken)
        overtake();
    uint64_t id =
        settle(holder, 7, size, knows_of_purge, is_overtaken ? ANSWER_LOST : ANSWER_SETTLED);
    expect_handover(waiter, id, 7, size);
    stop(waiter);
}

TEST(a_purged_entry_is_of_no_use_if_it_began_before_the_wait) {
    start(MINUTE);
    Lease *holder = take();
    Lease *waiter = wait_since(8);
    settle(holder, 7, 10, true, ANSWER_SETTLED);
    expect(waiter, ANSWER_LEASE);
    stop(waiter);
}

TEST(a_purged_entry_is_kept_from_those_who_come_later) {
    start(MINUTE);
    settle(take(), 7, 10, true, ANSWER_SETTLED);
    Lease *holder = take();
    Lease *waiter = wait_since(0);
    lease_release(holder);
    expect(waiter, ANSWER_LEASE);
    stop(waiter);
}

TEST(a_handover_can_be_looked_past) {
    start(MINUTE);
    Lease *holder = take();
    Lease *waiter = wait_since(0);
    expect_handover(waiter, settle(holder, 7, 10, true, ANSWER_SETTLED), 7, 10);
    lease_look_past_entry(waiter);
    expect(waiter, ANSWER_LEASE);
    stop(waiter);
}

TEST_EACH(a_holder_that_a_purge_overtook_still_tells_what_the_key_varies_on, 2) {
    bool learns_of_loss = which;
    start(learns_of_loss ? 6 * SECOND : MINUTE);
    Lease *holder = take();
    Lease *waiter = wait_since(0);
    overtake();
    AWAIT(!learns_of_loss || lease_is_lost(holder));
    Entry *variant = entry_new((Text[PART_COUNT]){[PART_VARY] = TEXT("x-who")});
    variant->node.key = (Key){3, 4};
    variant->expires = variant->born = clock_now();
    lease_move(holder, variant);
    Answer answer = expect(waiter, ANSWER_ENTRY);
    ck_assert(answer.entry->flags & ENTRY_IS_VARY_INDEX);
    AWAIT(lease_is_lost(holder));
    ck_assert_int_eq(count_of(redis_say(redis, "KEYS *:lease:*"), "lease"), 1);
    entry_release(answer.entry);
    entry_release(variant);
    lease_release(holder);
    stop(waiter);
}

enum { MANY = 100 };

static Lease *many[MANY];
static Loop *test_loop;

static Lease *ask_for(uint64_t number) {
    Key its_key = {number, number};
    LeaseOrder order = {.key = its_key, .primary_key = its_key, .url = TEXT("/a")};
    return lease_start(fleet, &order, NULL);
}

/* Orders from one turn of a loop reach the fleet's thread together. */
static void in_one_turn(Action action) {
    test_loop = loop_new();
    REQUIRE(test_loop && loop_start(test_loop, "test"), "cannot start a loop");
    loop_call(test_loop, action, NULL);
}

static void ask_for_each_key_twice(void *unused) {
    for (uint64_t i = 0; i < MANY; i++)
        many[i] = ask_for(i / 2);
}

TEST(each_call_of_a_batch_gets_its_own_answer) {
    start(MINUTE);
    in_one_turn(ask_for_each_key_twice);
    for (size_t i = 0; i < MANY; i += 2) {
        expect(many[i], ANSWER_LEASE);
        AWAIT(lease_has_waited(many[i + 1]));
    }
    ck_assert_int_eq(count_of(redis_say(redis, "KEYS *:lease:*"), "lease"), MANY / 2);
}

static void release_one_and_ask_again(void *unused) {
    lease_release(many[0]);
    ask_for_each_key_twice(NULL);
}

TEST(a_release_early_in_a_batch_does_not_open_a_full_redis_to_the_rest) {
    start(MINUTE);
    many[0] = take();
    redis_say(redis, "CONFIG SET maxmemory 1");
    in_one_turn(release_one_and_ask_again);
    for (size_t i = 0; i < MANY; i++)
        expect(many[i], ANSWER_ALONE);
    ck_assert_str_eq(redis_say(redis, "KEYS *:lease:*"), "");
}

static PurgeOrder orders[MANY];
static atomic_int logged_orders;

static void count_logged(void *order) {
    logged_orders += ((PurgeOrder *)order)->is_logged;
}

static void purge_many(void *unused) {
    static Buffer lists[MANY];
    for (int i = 0; i < MANY; i++) {
        purge_add(&lists[i], purge_of(i ? PURGE_URL : PURGE_TAG, text_of(format("/%d", i)), 0));
        orders[i].list = buffer_text(&lists[i]);
        task_init(&orders[i].done, test_loop, count_logged, &orders[i]);
        fleet_purge(fleet, &orders[i]);
    }
}

TEST(the_writes_of_one_turn_share_records_and_none_is_lost) {
    start(MINUTE);
    uint64_t before = ledger_tick(cache->ledger);
    in_one_turn(purge_many);
    AWAIT(logged_orders == MANY);
    for (int i = 1; i < MANY; i++)
        ck_assert(ledger_state_of_url(cache->ledger, text_of(format("/%d", i)), before));
    ck_assert_int_lt(strtol(redis_say(redis, "XLEN corral:{log}:purges"), NULL, 10), MANY / 2);
    ck_assert_str_eq(redis_say(redis, "XLEN corral:{log}:groups"), "1");
}
