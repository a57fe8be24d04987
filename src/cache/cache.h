/* The store, the purges and the notes together: what this instance knows, and what it may do with
 * it. Any thread may call these. The time is always an argument. */
#pragma once

#include "cache/ask.h"
#include "cache/journal.h"
#include "cache/notes.h"
#include "cache/purges.h"
#include "cache/store.h"

typedef struct {
    Store *store;
    Purges *purges;
    Notes *notes;
    Journal *journal; /* NULL without a snapshot; set before other threads start */
} Cache;

Cache *cache_new(size_t limit);
void cache_free(Cache *cache);

typedef enum {
    USE_NONE,
    USE_FRESH,
    USE_FRESH_AND_RECHECK, /* fresh, but Redis or the origin should vouch for it */
    USE_STALE_AND_REFRESH,
    USE_AFTER_REVALIDATION,
} Use;

/* Its pointers last until the caller's grace_leave. */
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

Lookup cache_lookup(Cache *cache, const Ask *ask, Time now, Time recheck_within);
/* True if the entry is this request's variant, and its credentials do not rule it out. */
bool cache_entry_suits(const Entry *entry, const Ask *ask);
/* True if the entry may stand in for an answer that failed. */
bool cache_may_serve_stale(Cache *cache, Entry *entry, const Route *route, Time now);

/* Lists the names that `variant` varies on under the ask's own key, if there are any. */
void cache_list_vary(Cache *cache, const Ask *ask, const Entry *variant);
/* Stores an entry unless it has been purged. */
bool cache_put(Cache *cache, Entry *entry);
/* Applies a list of purges, after writing it to the journal. See purges_apply. */
void cache_purge(Cache *cache, Text list, uint64_t number);

/* A pass that drops what is purged or past use. It starts zeroed. */
typedef struct {
    size_t cursor;
    uint64_t tick;
} Sweep;

/* Takes one short step. False once the pass is complete. */
bool cache_sweep(Cache *cache, Sweep *sweep, Time now);
