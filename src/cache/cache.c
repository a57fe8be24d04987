#include "cache/cache.h"

#include "base/grace.h"
#include "cache/key.h"
#include "cache/languages.h"

#include <stdlib.h>

/* An expired entry with a validator can still save the origin a body. */
static const Time kept_for_revalidation = 10 * MINUTE;

/* Only purges matter here, so no entry is old enough to drop. */
static void sweep_whole(void *cache) {
    Sweep sweep = {0};
    while (cache_sweep(cache, &sweep, INT64_MIN))
        continue;
}

Cache *cache_new(size_t limit) {
    Cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    *cache = (Cache){store_new(limit), purges_new(sweep_whole, cache), notes_new(), NULL};
    if (cache->store && cache->purges && cache->notes)
        return cache;
    cache_free(cache);
    return NULL;
}

void cache_free(Cache *cache) {
    if (cache->store)
        store_free(cache->store);
    purges_free(cache->purges);
    notes_free(cache->notes);
    free(cache);
}

static bool credentials_allow(const Entry *entry, const Ask *ask) {
    return (entry->flags & ENTRY_IS_PUBLIC) || !ask_is_personal(ask, entry_part(entry, PART_VARY));
}

bool cache_entry_suits(const Entry *entry, const Ask *ask) {
    return key_equal(entry->node.key, ask_variant_key(ask, entry_part(entry, PART_VARY))) &&
           credentials_allow(entry, ask);
}

static bool is_unproven(const Entry *entry, unsigned standing, Time now) {
    return (standing & STANDING_UNPROVEN) ||
           ((standing & STANDING_DOUBTED) && now >= entry->trusted_until * SECOND);
}

/* Each doubted entry has its own moment, the same on every instance, in the first four fifths of
 * the time allowed. That spreads the fetches out. */
static bool is_due_for_recheck(const Entry *entry, unsigned standing, Time now, Time within) {
    if (!(standing & STANDING_DOUBTED))
        return standing & STANDING_UNCONFIRMED;
    double share = 0.2 + 0.8 * (double)(entry->node.key.high % 1024) / 1024;
    return now >= entry->trusted_until * SECOND - time_scaled(within, share);
}

static Use use_of(const Lookup *lookup, unsigned standing, Time now, Time recheck_within) {
    if (is_unproven(lookup->entry, standing, now) || now >= lookup->life.while_revalidating)
        return USE_AFTER_REVALIDATION;
    if (now >= lookup->life.expires || (standing & STANDING_SOFT))
        return USE_STALE_AND_REFRESH;
    return is_due_for_recheck(lookup->entry, standing, now, recheck_within) ? USE_FRESH_AND_RECHECK
                                                                            : USE_FRESH;
}

Lookup cache_lookup(Cache *cache, const Ask *ask, Time now, Time recheck_within) {
    Lookup lookup = {.key = ask->key, .occupant = store_find(cache->store, ask->key)};
    Text vary = TEXT("");
    if (lookup.occupant && (lookup.occupant->flags & ENTRY_IS_SIGNPOST)) {
        store_touch(lookup.occupant);
        vary = entry_part(lookup.occupant, PART_VARY);
        lookup.has_variants = true;
        lookup.key = ask_variant_key(ask, vary);
        lookup.occupant = store_find(cache->store, lookup.key);
    }
    lookup.is_personal = ask_is_personal(ask, vary);
    Entry *entry = lookup.occupant;
    if (!entry && vary.size)
        entry = languages_find(cache->store, ask, vary);
    if (!entry || (entry->flags & ENTRY_IS_SIGNPOST))
        return lookup;
    unsigned standing = purges_standing(cache->purges, entry);
    lookup.is_for_others = !credentials_allow(entry, ask);
    if ((standing & STANDING_VOID) || lookup.is_for_others)
        return lookup;
    Lookup found = lookup;
    found.entry = entry;
    found.life = entry_life(entry, ask->route);
    found.use = use_of(&found, standing, now, recheck_within);
    /* Another request's variant is only borrowed, and is not this one's to revalidate. */
    return entry == lookup.occupant || found.use == USE_FRESH ? found : lookup;
}

bool cache_may_serve_stale(Cache *cache, Entry *entry, const Route *route, Time now) {
    if (!entry)
        return false;
    unsigned standing = purges_standing(cache->purges, entry);
    return !(standing & STANDING_VOID) && !is_unproven(entry, standing, now) &&
           now < entry_life(entry, route).if_error;
}

void cache_list_vary(Cache *cache, const Ask *ask, const Entry *variant) {
    Text vary = entry_part(variant, PART_VARY);
    if (!vary.size)
        return;
    languages_note(cache->store, ask, variant);
    grace_enter();
    const Entry *old = store_find(cache->store, ask->key);
    bool is_covered = old && (old->flags & ENTRY_IS_SIGNPOST) &&
                      text_equal(entry_part(old, PART_VARY), vary) &&
                      old->expires >= entry_useful_until(variant);
    grace_leave();
    Entry *list = is_covered ? NULL : entry_new_signpost(ask->key, vary, variant);
    if (list)
        store_put(cache->store, list);
    entry_release(list);
}

bool cache_put(Cache *cache, Entry *entry) {
    if (purges_standing(cache->purges, entry) & STANDING_VOID)
        return false;
    store_put(cache->store, entry);
    return true;
}

void cache_purge(Cache *cache, Text list, uint64_t number) {
    if (cache->journal)
        journal_begin(cache->journal, list);
    purges_apply(cache->purges, list, number);
    if (cache->journal)
        journal_end(cache->journal);
}

typedef struct {
    Cache *cache;
    Time now;
} Visit;

/* An entry outlasts its use a little, so that its successor inherits its popularity. */
static void sweep_entry(Entry *entry, void *context) {
    const Visit *visit = context;
    Time kept = entry->flags & ENTRY_HAS_VALIDATOR ? kept_for_revalidation : 10 * SECOND;
    if ((purges_standing(visit->cache->purges, entry) & STANDING_VOID) ||
        visit->now >= entry_useful_until(entry) + kept)
        store_remove(visit->cache->store, entry);
}

bool cache_sweep(Cache *cache, Sweep *sweep, Time now) {
    if (!sweep->cursor)
        sweep->tick = purges_tick(cache->purges);
    if (store_walk(cache->store, &sweep->cursor, sweep_entry, &(Visit){cache, now}))
        return true;
    purges_swept(cache->purges, sweep->tick);
    sweep->cursor = 0;
    return false;
}
