#include "cache/lookup.h"

#include "cache/key.h"
#include "cache/languages.h"

bool cache_entry_allows(const Entry *entry, const CacheRequest *request) {
    return (entry->flags & ENTRY_IS_PUBLIC) ||
           !cache_request_is_personal(request, entry_part(entry, PART_VARY));
}

bool cache_entry_is_variant(const Entry *entry, const CacheRequest *request) {
    return key_equal(entry->node.key,
                     cache_request_variant_key(request, entry_part(entry, PART_VARY)));
}

static bool is_unproven(const Entry *entry, unsigned purge_state, Time now) {
    return (purge_state & PURGE_STATE_UNPROVEN) ||
           ((purge_state & PURGE_STATE_DOUBTED) && now >= entry->trusted_until * SECOND);
}

/* Each doubted entry has its own moment, the same on every instance, in the first four fifths of
 * the time allowed. That spreads the fetches out. */
static bool is_due_for_recheck(const Entry *entry, unsigned purge_state, Time now, Time within) {
    if (!(purge_state & PURGE_STATE_DOUBTED))
        return purge_state & PURGE_STATE_UNCONFIRMED;
    double part = 0.2 + 0.8 * (double)(entry->node.key.high % 1024) / 1024;
    return now >= entry->trusted_until * SECOND - time_scaled(within, part);
}

static Use use_of(const Lookup *lookup, unsigned purge_state, Time now, Time recheck_within) {
    if (is_unproven(lookup->entry, purge_state, now) || (purge_state & PURGE_STATE_EXPIRED) ||
        now >= lookup->life.while_revalidating)
        return USE_AFTER_REVALIDATION;
    if (now >= lookup->life.expires || (purge_state & PURGE_STATE_SOFT))
        return USE_STALE_AND_REFRESH;
    return is_due_for_recheck(lookup->entry, purge_state, now, recheck_within)
               ? USE_FRESH_AND_RECHECK
               : USE_FRESH;
}

Lookup cache_lookup(Cache *cache, const CacheRequest *request, Time now, Time recheck_within) {
    Lookup lookup = {.key = request->key, .occupant = store_find(cache->store, request->key)};
    Text vary = TEXT("");
    if (lookup.occupant && (lookup.occupant->flags & ENTRY_IS_VARY_INDEX)) {
        store_touch(lookup.occupant);
        vary = entry_part(lookup.occupant, PART_VARY);
        lookup.has_variants = true;
        lookup.may_be_purged = lookup.occupant->checked != ledger_tick(cache->ledger);
        lookup.key = cache_request_variant_key(request, vary);
        lookup.occupant = store_find(cache->store, lookup.key);
    }
    lookup.is_personal = cache_request_is_personal(request, vary);
    Entry *entry = lookup.occupant;
    if (!entry && vary.size)
        entry = languages_find(cache->store, request, vary);
    if (!entry || (entry->flags & ENTRY_IS_VARY_INDEX))
        return lookup;
    unsigned purge_state = ledger_state(cache->ledger, entry);
    lookup.is_for_others = !cache_entry_allows(entry, request);
    if ((purge_state & PURGE_STATE_VOID) || lookup.is_for_others)
        return lookup;
    Lookup found = lookup;
    found.entry = entry;
    found.life = entry_life(entry, request->route);
    found.use = use_of(&found, purge_state, now, recheck_within);
    /* Another request's variant is only borrowed, and is not this one's to revalidate. */
    return entry == lookup.occupant || found.use == USE_FRESH ? found : lookup;
}

bool cache_may_serve_stale(Cache *cache, Entry *entry, const Route *route, Time now) {
    if (!entry)
        return false;
    unsigned purge_state = ledger_state(cache->ledger, entry);
    return !(purge_state & PURGE_STATE_VOID) && !is_unproven(entry, purge_state, now) &&
           now < entry_life(entry, route).if_error;
}
