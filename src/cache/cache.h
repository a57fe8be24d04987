/* The store, the purges and the markers together: what this instance knows, and what it may do with
 * it. Any thread may call these. The time is always an argument. */
#pragma once

#include "cache/journal.h"
#include "cache/ledger.h"
#include "cache/markers.h"
#include "cache/request.h"
#include "cache/store.h"

typedef struct {
    Store *store;
    Ledger *ledger;
    Markers *markers;
    Journal *journal; /* NULL without a snapshot; set before other threads start */
} Cache;

Cache *cache_new(size_t limit);
void cache_free(Cache *cache);

/* Lists the names that `variant` varies on under the request's own key, if there are any. */
void cache_put_vary_index(Cache *cache, const CacheRequest *request, const Entry *variant);
/* Stores an entry unless it has been purged. */
bool cache_put(Cache *cache, Entry *entry);
/* Applies a list of purges, after writing it to the journal. See ledger_apply. */
void cache_purge(Cache *cache, Text list, uint64_t number);
/* Applies a journal of any length to what a snapshot held. It may sweep the store many times, so it
 * is for the start alone. */
void cache_replay(Cache *cache, Text list);

/* A pass that drops what is purged or past use. It starts zeroed. */
typedef struct {
    size_t cursor;
    uint64_t tick;
} Sweep;

/* Takes one short step. False once the pass is complete. */
bool cache_sweep(Cache *cache, Sweep *sweep, Time now);
