/* What the cache holds for a request, and whether it may be used. The time is an argument. */
#pragma once

#include "cache/cache.h"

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
    bool is_personal;
    bool is_for_others; /* there is an entry, but not for a request with these credentials */
} Lookup;

Lookup cache_lookup(Cache *cache, const CacheRequest *request, Time now, Time recheck_within);
/* True if the entry is this request's variant, and its credentials do not rule it out. */
bool cache_entry_suits(const Entry *entry, const CacheRequest *request);
/* True if the entry may stand in for an answer that failed. */
bool cache_may_serve_stale(Cache *cache, Entry *entry, const Route *route, Time now);
