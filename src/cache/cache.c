#include "cache/cache.h"

#include "base/epoch.h"
#include "cache/key.h"
#include "cache/languages.h"

#include <stdlib.h>

/* An expired entry with a validator can still save the origin a body. */
static const Time kept_for_revalidation = 10 * MINUTE;

Cache *cache_new(size_t limit) {
    Cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    *cache = (Cache){.store = store_new(limit), .ledger = ledger_new(), .markers = markers_new()};
    if (cache->store && cache->ledger && cache->markers)
        return cache;
    cache_free(cache);
    return NULL;
}

void cache_free(Cache *cache) {
    if (cache->store)
        store_free(cache->store);
    ledger_free(cache->ledger);
    markers_free(cache->markers);
    free(cache);
}

void cache_put_vary_index(Cache *cache, const CacheRequest *request, const Entry *variant) {
    Text vary = entry_part(variant, PART_VARY);
    if (!vary.size)
        return;
    languages_note(cache->store, request, variant);
    epoch_enter();
    const Entry *old = store_find(cache->store, request->key);
    bool is_covered = old && (old->flags & ENTRY_IS_VARY_INDEX) &&
                      text_equal(entry_part(old, PART_VARY), vary) &&
                      old->expires >= entry_useful_until(variant);
    epoch_leave();
    Entry *list = is_covered ? NULL : entry_new_vary_index(request->key, vary, variant);
    if (list) {
        list->checked = ledger_tick(cache->ledger);
        store_put(cache->store, list);
    }
    entry_release(list);
}

bool cache_has_coding_variants(Cache *cache, const CacheRequest *request) {
    epoch_enter();
    const Entry *list = store_find(cache->store, request->key);
    bool has_them = list && (list->flags & ENTRY_IS_VARY_INDEX) &&
                    list_has_item(entry_part(list, PART_VARY), TEXT("accept-encoding"));
    epoch_leave();
    return has_them;
}

bool cache_put(Cache *cache, Entry *entry) {
    if (ledger_state(cache->ledger, entry) & PURGE_STATE_VOID)
        return false;
    store_put(cache->store, entry);
    return true;
}

void cache_purge_here(Cache *cache, Text list, uint64_t number) {
    Journal *journal = cache->journal;
    if (journal)
        journal->begin(journal, list);
    ledger_apply(cache->ledger, list, number);
    if (journal)
        journal->end(journal);
}

void cache_purge(Cache *cache, Text list, uint64_t number) {
    if (cache->route_purge)
        cache->route_purge(cache->router, list, number);
    else
        cache_purge_here(cache, list, number);
}

typedef struct {
    Cache *cache;
    Time now;
} Visit;

/* An entry outlasts its use a little, so that its successor inherits its popularity. */
static void sweep_entry(Entry *entry, void *context) {
    const Visit *visit = context;
    Time kept = entry->flags & ENTRY_HAS_VALIDATOR ? kept_for_revalidation : 10 * SECOND;
    if ((ledger_state(visit->cache->ledger, entry) & PURGE_STATE_VOID) ||
        visit->now >= entry_useful_until(entry) + kept)
        store_remove(visit->cache->store, entry);
}

bool cache_sweep(Cache *cache, Sweep *sweep, Time now) {
    if (!sweep->cursor)
        sweep->tick = ledger_tick(cache->ledger);
    if (store_walk(cache->store, &sweep->cursor, sweep_entry, &(Visit){cache, now}))
        return true;
    ledger_swept(cache->ledger, sweep->tick);
    sweep->cursor = 0;
    return false;
}

void cache_replay(Cache *cache, Text list) {
    for (Text part; (part = purge_first(list, (size_t)HISTORY_NAMES * PURGE_SIZE)).size;) {
        ledger_apply(cache->ledger, part, 0);
        list = text_after(list, part.size);
        /* Only purges matter here, so no entry is old enough to drop. */
        for (Sweep sweep = {0}; list.size && cache_sweep(cache, &sweep, INT64_MIN);)
            continue;
    }
}
