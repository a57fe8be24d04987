/* What the cache holds for a request, and whether it may be used. The time is an argument. */
#pragma once

#include "cache/cache.h"

/* With any of these, an entry is too old for a request that arrives now. */
enum { PURGE_STATES_UNUSABLE = PURGE_STATE_VOID | PURGE_STATE_UNPROVEN | PURGE_STATE_EXPIRED };

typedef enum {
    USE_NONE,
    USE_FRESH,
    USE_FRESH_AND_RECHECK, /* fresh, but Redis or the origin should vouch for it */
    USE_STALE_AND_REFRESH,
    USE_AFTER_REVALIDATION,
} Use;

/* Its pointers last until the caller's epoch_leave. */
typedef struct {
    Key key;         /* where this request's answer is or belongs */
    Entry *occupant; /* whatever is stored there */
    Entry *entry;    /* the entry that this request may see, if any */
    Use use;
    Life life;
    bool has_variants;
    bool may_be_purged; /* this variant is missing, and there has been a purge since one was stored
                         */
    bool is_personal;
    bool is_for_others; /* there is an entry, but not for a request with these credentials */
} Lookup;

Lookup cache_lookup(Cache *cache, const CacheRequest *request, Time now, Time recheck_within);
/* True if all that is due is to ask the fleet whether it has a newer entry. */
static inline bool lookup_is_unconfirmed(const Lookup *lookup) {
    return lookup->use == USE_FRESH_AND_RECHECK &&
           lookup->entry->purge_state == PURGE_STATE_UNCONFIRMED;
}

bool cache_entry_is_variant(const Entry *entry, const CacheRequest *request);
/* False if the request's credentials rule the entry out. */
bool cache_entry_allows(const Entry *entry, const CacheRequest *request);
/* True if the entry may stand in for an answer that failed. */
bool cache_may_serve_stale(Cache *cache, Entry *entry, const Route *route, Time now);
