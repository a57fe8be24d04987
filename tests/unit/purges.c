/* Purge records, and what the ledger makes of them. */
#include "unit/fixtures.h"

#include "purge/index.h"

#define TAGGED "Cache-Control: max-age=600\r\nSurrogate-Key: red green\r\n"

enum { EPOCH = 7 };

static const char *const names[] = {
    [PURGE_URL] = "/a/b", [PURGE_TAG] = "red", [PURGE_PREFIX] = "/a"};
static const unsigned states[] = {[PURGE_HARD] = PURGE_STATE_VOID,
                                  [PURGE_SOFT] = PURGE_STATE_SOFT,
                                  [PURGE_EXPIRE] = PURGE_STATE_EXPIRED};

static Text list_of(Purge purge) {
    Buffer list = {
        .at = scratch(4 * (size_t)PURGE_SIZE), .room = 4 * (size_t)PURGE_SIZE, .on_stack = true};
    purge_add(&list, purge);
    return buffer_text(&list);
}

static Text named(PurgeKind kind, const char *name, PurgeMode mode) {
    return list_of(purge_of(kind, text_of(name), mode));
}

static Entry *entry_for(const char *url, const char *block) {
    return judge(request_of(config_with(""), url, ""), 200, block, 0).entry;
}

static Ledger *ledger_in_a_fleet(void) {
    Ledger *ledger = cache_of(1 << 20)->ledger;
    ledger_restart(ledger, EPOCH, 0);
    ledger_advance(ledger, (Position){EPOCH, 0, 0});
    return ledger;
}

static unsigned shared_state(Ledger *ledger, Entry *entry, uint64_t number) {
    ledger_admit_shared(ledger, entry, (Position){EPOCH, number, 0});
    return entry->purge_state;
}

static void purge_others(Ledger *ledger, PurgeKind kind, int count) {
    for (int i = 0; i < count; i++) {
        BUFFER_ON_STACK(list, 2 * (size_t)PURGE_SIZE);
        char name[32];
        snprintf(name, sizeof name, "/%x", (unsigned)i + 256);
        purge_add(&list, purge_of(kind, text_of(name), PURGE_HARD));
        ledger_apply(ledger, buffer_text(&list), ledger_highest_number(ledger) + 1);
    }
}

TEST(any_list_of_purges_reads_back_and_is_cut_between_purges) {
    Buffer list = {0};
    Purge written[500];
    for (size_t i = 0; i < COUNT(written); i++) {
        written[i] =
            purge_of((PurgeKind)(PURGE_URL + random_below(3)),
                     text_of(repeated("h/", (size_t)random_below(3))), (PurgeMode)random_below(3));
        purge_add(&list, written[i]);
    }
    size_t count = 0;
    Text rest = buffer_text(&list);
    for (Text part; (part = purge_first(rest, 24 + (size_t)random_below(99))).size;) {
        rest = text_after(rest, part.size);
        for (Purge read; purge_next(&part, &read); count++) {
            const Purge *expected = &written[count];
            ck_assert(read.kind == expected->kind && read.mode == expected->mode &&
                      read.name == expected->name && read.detail == expected->detail &&
                      read.hint == expected->hint);
        }
    }
    ck_assert_uint_eq(count, COUNT(written));
    ck_assert_uint_eq(purge_count(buffer_text(&list)), count);
    buffer_free(&list);
}

TEST(hints_never_change) {
    ck_assert_uint_eq(hint_add(HINT_START, TEXT("foobar")), 0x85944171f73967e8);
    ck_assert_uint_eq(purge_of(PURGE_PREFIX, TEXT("foobar"), PURGE_HARD).hint, 2263106021);
    ck_assert_uint_eq(purge_of(PURGE_TAG, TEXT("foobar"), PURGE_HARD).hint, 51402);
}

TEST_EACH(each_mode_leaves_its_own_state_here_in_flight_and_in_redis, 18) {
    PurgeKind kind = (PurgeKind)(PURGE_URL + which % 3);
    PurgeMode mode = (PurgeMode)(which / 3 % 3);
    Purge purge = purge_of(kind, text_of(names[kind]), mode);
    if (which >= 9)
        purge.hint = 0;
    Ledger *ledger = ledger_in_a_fleet();
    Entry *entry = entry_for("/a/b", TAGGED);
    ledger_apply(ledger, list_of(purge), 5);
    ck_assert_uint_eq(ledger_state(ledger, entry), states[mode]);
    ck_assert_uint_eq(
        ledger_state(ledger, entry_for("/b/a", "Cache-Control: max-age=9\r\nCache-Tag: re\r\n")),
        0);
    ck_assert_uint_eq(ledger_state_of_url(ledger, TEXT("/a/b"), 0),
                      kind == PURGE_TAG ? 0 : states[mode]);
    ck_assert_uint_eq(shared_state(ledger, entry, 4), states[mode]);
    ck_assert_uint_eq(shared_state(ledger, entry, 5), 0);
    ck_assert_uint_eq(ledger_last_number(ledger, TEXT("/a/b"), entry), mode == PURGE_SOFT ? 0 : 5);
}

TEST(a_purge_that_the_log_lacks_is_newer_than_anything_in_redis) {
    Ledger *ledger = ledger_in_a_fleet();
    Entry *entry = entry_for("/a/b", TAGGED);
    ledger_apply(ledger, named(PURGE_URL, "/other", PURGE_HARD), 3);
    ck_assert_uint_eq(ledger_highest_number(ledger), 3);
    ledger_apply(ledger, named(PURGE_TAG, "red", PURGE_HARD), NUMBER_PENDING);
    ledger_apply(ledger, named(PURGE_URL, "/other", PURGE_HARD), 4);
    ck_assert(ledger_highest_number(ledger) == NUMBER_PENDING);
    ck_assert_uint_eq(shared_state(ledger, entry, 1000), PURGE_STATE_VOID);
    ledger_apply(ledger, named(PURGE_TAG, "red", PURGE_HARD), 5);
    ledger_settle(ledger);
    ck_assert_uint_eq(ledger_highest_number(ledger), 5);
    ck_assert_uint_eq(shared_state(ledger, entry, 5), 0);
}

TEST(a_new_log_forgets_numbers_and_keeps_ticks) {
    Ledger *ledger = ledger_in_a_fleet();
    Entry *entry = entry_for("/a/b", TAGGED);
    ledger_apply(ledger, named(PURGE_TAG, "red", PURGE_HARD), 9);
    ledger_restart(ledger, EPOCH + 1, 0);
    ledger_advance(ledger, (Position){EPOCH + 1, 0, 0});
    ck_assert_uint_eq(ledger_highest_number(ledger), 0);
    ck_assert_uint_eq(ledger_state(ledger, entry), PURGE_STATE_VOID);
    ck_assert_uint_eq(shared_state(ledger, entry, 100), PURGE_STATE_UNPROVEN);
    ledger_admit_shared(ledger, entry, (Position){EPOCH + 1, 0, 0});
    ck_assert_uint_eq(entry->purge_state, 0);
}

/* That is eight minutes at 1,000 a second, with no sweep at all. */
TEST_EACH(half_a_million_purges_leave_unrelated_entries_alone, 2) {
    Ledger *ledger = ledger_in_a_fleet();
    purge_others(ledger, which ? PURGE_TAG : PURGE_PREFIX, 500000);
    for (int i = 0; i < 200; i++) {
        Entry *entry = entry_for(format("/z/%d", i), format(TAGGED "Cache-Tag: %d\r\n", i));
        ck_assert_uint_eq(ledger_state(ledger, entry), 0);
        ck_assert_uint_eq(shared_state(ledger, entry, 0), 0);
    }
    ck_assert_uint_eq(shared_state(ledger, entry_for("/100", TAGGED "Cache-Tag: /100\r\n"), 0),
                      PURGE_STATE_VOID);
}

TEST(an_entry_that_needs_forgotten_purges_is_unproven_and_others_are_not) {
    Ledger *ledger = ledger_in_a_fleet();
    Entry *tagged = entry_for("/z", TAGGED);
    Entry *plain = entry_for("/z", "Cache-Control: max-age=600\r\n");
    ledger_apply(ledger, named(PURGE_TAG, "red", PURGE_HARD), 1);
    purge_others(ledger, PURGE_TAG, INDEX_GROUP_GENERATIONS * HISTORY_NAMES + 100);
    ck_assert_uint_eq(ledger_state(ledger, tagged), PURGE_STATE_UNPROVEN);
    ck_assert_uint_eq(ledger_state(ledger, plain), 0);
    ck_assert_uint_eq(shared_state(ledger, tagged, 0), PURGE_STATE_UNPROVEN);
    ck_assert_uint_eq(shared_state(ledger, tagged, 2 * (uint64_t)HISTORY_NAMES), 0);
    ledger_raise_floor(ledger, PURGE_TAG, 1000000);
    ck_assert_uint_eq(shared_state(ledger, tagged, 999999), PURGE_STATE_UNPROVEN);
    ck_assert_uint_eq(shared_state(ledger, plain, 0), 0);
    ledger_raise_floor(ledger, PURGE_PREFIX, 1);
    ck_assert_uint_eq(shared_state(ledger, plain, 0), PURGE_STATE_UNPROVEN);
}

TEST(a_later_doubt_gives_no_entry_more_time) {
    Ledger *ledger = ledger_in_a_fleet();
    Entry *old = entry_for("/old", TAGGED);
    Entry *young = entry_for("/young", TAGGED);
    ledger_doubt(ledger, 100 * SECOND);
    ledger_doubt(ledger, 200 * SECOND);
    young->checked = ledger_tick(ledger);
    ledger_doubt(ledger, 300 * SECOND);
    ck_assert_uint_eq(ledger_state(ledger, old), PURGE_STATE_DOUBTED);
    ck_assert_uint_eq(ledger_state(ledger, young), PURGE_STATE_DOUBTED);
    ck_assert(old->trusted_until == 100 && young->trusted_until == 300);
    ledger_doubt(ledger, 0);
    ledger_state(ledger, young);
    ck_assert_uint_eq(young->trusted_until, 0);
}
