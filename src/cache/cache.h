/* The store, the purges and the markers together: what this instance knows, and what it may do with
 * it. Any thread may call these. The time is always an argument. */
#pragma once

#include "cache/ledger.h"
#include "cache/markers.h"
#include "cache/request.h"
#include "cache/store.h"

/* Whatever keeps purges across a restart; see persist/journal.h. */
typedef struct Journal Journal;
struct Journal {
    /* Between these two the purges are applied, so that a save never sees one without the other. */
    void (*begin)(Journal *journal, Text list);
    void (*end)(Journal *journal);
    /* A list of the purges that the fleet may lack, which outlasts saves. For one thread. */
    void (*add_unsent)(Journal *journal, Text list);
    void (*read_unsent)(Journal *journal, Buffer *list);
    void (*clear_unsent)(Journal *journal);
};

typedef struct {
    Store *store;
    Ledger *ledger;
    Markers *markers;
    _Atomic(Journal *) journal; /* NULL without a snapshot, and until a predecessor lets go of it */
    /* If set, before other threads start, it gets every purge and must call cache_purge_here. */
    void (*route_purge)(void *router, Text list, uint64_t number);
    void *router;
} Cache;

Cache *cache_new(size_t limit);
void cache_free(Cache *cache);

/* Lists the names that `variant` varies on under the request's own key, if there are any. */
void cache_put_vary_index(Cache *cache, const CacheRequest *request, const Entry *variant);
bool cache_has_coding_variants(Cache *cache, const CacheRequest *request);
/* Stores an entry unless it has been purged. */
bool cache_put(Cache *cache, Entry *entry);
/* Applies a list of purges, after writing it to the journal. See ledger_apply. */
void cache_purge(Cache *cache, Text list, uint64_t number);
/* The same, without `route_purge`. */
void cache_purge_here(Cache *cache, Text list, uint64_t number);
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
