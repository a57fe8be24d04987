/* Eviction, purges and the stored formats. */
#include "unit/fixtures.h"

#include "base/metrics.h"
#include "base/random.h"
#include "persist/record.h"
#include "persist/snapshot.h"
#include "purge/index.h"

#define LONG_LIVED "Cache-Control: max-age=600\r\n"

TEST(a_scan_does_not_push_out_what_is_in_use) {
    Cache *cache = cache_of(1 << 20);
    const Config *config = config_with("");
    const CacheRequest *hot[100];
    for (int i = 0; i < 100; i++) {
        put(cache, hot[i] = request_of(config, format("/hot/%d", i), ""), LONG_LIVED, 4000);
        use_at(cache, hot[i], NOW);
    }
    for (int i = 0; i < 5000; i++) {
        put(cache, request_of(config, format("/scan/%d", i), ""), LONG_LIVED, 4000);
        ck_assert_int_le(metric_read(METRIC_STORE_BYTES), 1 << 20);
    }
    for (int i = 0; i < 100; i++)
        ck_assert_int_eq(use_at(cache, hot[i], NOW), USE_FRESH);
}

TEST(any_run_of_puts_and_purges_agrees_with_a_plain_list) {
    enum { URLS = 100 };
    Cache *cache = cache_of(16 << 20);
    const Config *config = config_with("");
    const CacheRequest *request_count[URLS];
    Use expected[URLS] = {0};
    for (int i = 0; i < URLS; i++)
        request_count[i] = request_of(config, format("/%d/%d", i / 10, i % 10), "");
    for (int step = 0; step < 20000; step++) {
        int url = random_below(URLS);
        int action = random_below(20);
        bool is_soft = random_below(2);
        if (action > 10) {
            ck_assert_int_eq(use_at(cache, request_count[url], NOW), expected[url]);
        } else if (action > 2) {
            put(cache, request_count[url], format(LONG_LIVED "Surrogate-Key: x %d\r\n", url % 7),
                1);
            expected[url] = USE_FRESH;
        } else {
            const char *names[] = {string_of(request_count[url]->target), format("%d", url % 7),
                                   format("/%d/", url / 10)};
            purge_now(cache, (PurgeKind)(PURGE_URL + action), names[action], is_soft);
            for (int i = 0; i < URLS; i++)
                if ((bool[]){i == url, i % 7 == url % 7, i / 10 == url / 10}[action] && expected[i])
                    expected[i] = is_soft ? USE_STALE_AND_REFRESH : USE_NONE;
        }
    }
}

TEST_EACH(a_purge_outlasts_the_history_that_held_it, 2) {
    PurgeKind kind = which ? PURGE_TAG : PURGE_URL;
    Cache *cache = cache_of(1 << 20);
    const CacheRequest *purged = request_of(config_with(""), "/purged", "");
    const CacheRequest *spared = request_of(config_with(""), "/spared", "");
    put(cache, purged, LONG_LIVED "Cache-Tag: /purged\r\n", 1);
    put(cache, spared, LONG_LIVED "Cache-Tag: spared\r\n", 1);
    purge_now(cache, kind, "/purged", false);
    Buffer list = {0};
    for (int i = 0; i <= (which ? INDEX_GROUP_GENERATIONS : INDEX_URL_GENERATIONS) * HISTORY_NAMES;
         i++)
        purge_add(&list, (Purge){kind, PURGE_HARD, random_number(), 0, (uint16_t)i});
    cache_replay(cache, buffer_text(&list));
    buffer_free(&list);
    ck_assert_int_eq(use_at(cache, purged, NOW), USE_NONE);
    ck_assert_int_eq(use_at(cache, spared, NOW), USE_FRESH);
}

TEST(doubted_entries_are_rechecked_at_an_even_pace_and_then_distrusted) {
    enum { URLS = 1000 };
    Cache *cache = cache_of(16 << 20);
    const Config *config = config_with("");
    const CacheRequest *request_count[URLS];
    for (int i = 0; i < URLS; i++)
        put(cache, request_count[i] = request_of(config, format("/%d", i), ""), LONG_LIVED, 1);
    ledger_doubt(cache->ledger, NOW + 30 * SECOND);
    for (int seconds = 0; seconds <= 24; seconds += 6) {
        int due = 0;
        for (int i = 0; i < URLS; i++)
            due += use_at(cache, request_count[i], NOW + seconds * SECOND) == USE_FRESH_AND_RECHECK;
        ck_assert_int_le(abs(due - URLS * seconds / 24), 60);
    }
    ck_assert_int_eq(use_at(cache, request_count[0], NOW + 30 * SECOND), USE_AFTER_REVALIDATION);
}

TEST(a_record_holds_ages_and_any_damage_makes_it_a_miss) {
    const Entry *entry =
        put(cache_of(1 << 20), request_of(config_with(""), "/a", ""), LONG_LIVED "Age: 8\r\n", 50);
    Buffer record = {0};
    record_add(&record, entry, NOW + SECOND, true);
    Entry *copy = record_read(buffer_text(&record), 5 * DAY, TEXT(""));
    ck_assert_int_eq(5 * DAY - copy->born, 9 * SECOND);
    ck_assert_int_eq(copy->expires - copy->born, entry->expires - entry->born);
    ck_assert(text_equal(entry_parts(copy, 0, PART_VARY), entry_parts(entry, 0, PART_VARY)));
    entry_release(copy);
    for (size_t i = 0; i < record.size; i++) {
        ck_assert(!record_read(text_first(buffer_text(&record), i), NOW, TEXT("")));
        record.at[i] ^= 1;
        ck_assert(!record_read(buffer_text(&record), NOW, TEXT("")));
        record.at[i] ^= 1;
    }
    buffer_free(&record);
}

/* The file was written by release 0.1.0, at NOW and WALL. Every later release must open it. */
TEST(a_version_1_snapshot_opens_with_true_ages) {
    Cache *cache = cache_of(1 << 20);
    const CacheRequest *request = request_of(config_with(""), "/a?b", "X-Who: ann\r\n");
    SnapshotResult result =
        snapshot_load(cache, format("%s/tests/unit/version-1.snapshot", project),
                      (Moment){DAY, WALL + 100 * SECOND});
    ck_assert(!result.fault && result.entries == 2);
    ck_assert_int_eq(use_at(cache, request, DAY + 499 * SECOND), USE_FRESH);
    ck_assert_int_eq(use_at(cache, request, DAY + 500 * SECOND), USE_AFTER_REVALIDATION);
    purge_now(cache, PURGE_TAG, "red", false);
    ck_assert_int_eq(use_at(cache, request, DAY), USE_NONE);
}

TEST(a_snapshot_cut_anywhere_loads_nothing) {
    Cache *cache = cache_of(1 << 20);
    Buffer purges = {0};
    bool is_complete;
    cache->journal = journal_open("snapshot", &purges, &is_complete);
    put(cache, request_of(config_with("jitter = 0"), "/a?b", "X-Who: ann\r\n"),
        LONG_LIVED "Vary: X-Who\r\nSurrogate-Key: red\r\n", 10);
    ck_assert(!snapshot_save(cache, "snapshot", (Moment){NOW, WALL}).fault);
    Cache *empty = cache_of(1 << 20);
    FILE *file = fopen("snapshot", "ae");
    for (long size = ftell(file) - 1; size >= 0; size--) {
        ck_assert_int_eq(ftruncate(fileno(file), size), 0);
        ck_assert(snapshot_load(empty, "snapshot", (Moment){NOW, WALL}).fault);
        ck_assert_int_eq(metric_read(METRIC_STORE_ENTRIES), 2);
    }
    fclose(file);
    buffer_free(&purges);
}
