#include "cache/store.h"

#include "base/epoch.h"
#include "base/metrics.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>

enum { USES_MAX = 3, SMALL_SHARE = 10, WALK_BATCH = 256, PASSES_MAX = 1000 };
/* The store keeps an eighth of the limit, whatever slow readers hold. */
enum { LEAST_SHARE = 8, RESERVE_FACTOR = 32 };

typedef enum { PLACE_NONE, PLACE_SMALL, PLACE_MAIN, PLACE_COUNT } Place;

struct Store {
    Table table;
    pthread_mutex_t lock;
    size_t limit;
    /* Newcomers wait in the small queue, and reach the main one only by being used. */
    List queues[PLACE_COUNT];
    size_t bytes[PLACE_COUNT]; /* PLACE_NONE: removed, and not yet released */
    List expiring;             /* removed before `stamp` was taken */
    uint64_t stamp;
    /* Marks of keys that left the small queue unused; one that returns has earned the main one. */
    uint16_t *ghosts;
    size_t ghost_count;
};

Store *store_new(size_t limit) {
    Store *store = calloc(1, sizeof *store);
    if (!store || !table_init(&store->table)) {
        free(store);
        return NULL;
    }
    pthread_mutex_init(&store->lock, NULL);
    store->limit = limit;
    for (Place place = 0; place < PLACE_COUNT; place++)
        list_init(&store->queues[place]);
    list_init(&store->expiring);
    return store;
}

static Entry *entry_of(TableNode *node) {
    return node ? OWNER_OF(node, Entry, node) : NULL;
}

static void enqueue(Store *store, Entry *entry, Place place) {
    entry->place = (uint8_t)place;
    list_append(&store->queues[place], &entry->queue);
    store->bytes[place] += entry_cost(entry);
}

static void dequeue(Store *store, Entry *entry) {
    list_remove(&entry->queue);
    store->bytes[entry->place] -= entry_cost(entry);
}

static void retire(Store *store, Entry *entry) {
    table_remove(&store->table, &entry->node);
    dequeue(store, entry);
    metric_add(METRIC_STORE_ENTRIES, -1);
    metric_add(METRIC_STORE_BYTES, -(int64_t)entry_cost(entry));
    enqueue(store, entry, PLACE_NONE);
}

static void release_expiring(Store *store) {
    for (List *link; (link = list_take(&store->expiring));) {
        Entry *entry = OWNER_OF(link, Entry, queue);
        dequeue(store, entry);
        entry_release(entry);
    }
}

static void collect(Store *store) {
    if (!list_is_empty(&store->expiring) && epoch_has_passed(store->stamp))
        release_expiring(store);
    if (list_is_empty(&store->expiring) && !list_is_empty(&store->queues[PLACE_NONE])) {
        list_move_all(&store->expiring, &store->queues[PLACE_NONE]);
        store->stamp = epoch_stamp();
    }
}

static uint16_t ghost_mark(Key key) {
    return (uint16_t)(key.high >> 48 | 1);
}

static void remember_ghost(Store *store, Key key) {
    if (store->ghost_count < store->table.count) {
        free(store->ghosts);
        store->ghosts = calloc(2 * store->table.count, sizeof *store->ghosts);
        store->ghost_count = store->ghosts ? 2 * store->table.count : 0;
    }
    if (store->ghost_count)
        store->ghosts[key.low % store->ghost_count] = ghost_mark(key);
}

static bool is_ghost(const Store *store, Key key) {
    return store->ghost_count && store->ghosts[key.low % store->ghost_count] == ghost_mark(key);
}

static size_t stored_bytes(const Store *store) {
    return store->bytes[PLACE_SMALL] + store->bytes[PLACE_MAIN];
}

/* The passes are bounded so that a cache full of used entries does not hold the lock for long. */
static void evict_one(Store *store) {
    for (int pass = 0;; pass++) {
        Place place = store->bytes[PLACE_SMALL] > stored_bytes(store) / SMALL_SHARE ? PLACE_SMALL
                                                                                    : PLACE_MAIN;
        Entry *oldest = OWNER_OF(store->queues[place].next, Entry, queue);
        uint8_t uses = oldest->uses;
        if (!uses || pass == PASSES_MAX) {
            if (place == PLACE_SMALL)
                remember_ghost(store, oldest->node.key);
            retire(store, oldest);
            metric_add(METRIC_EVICTIONS, 1);
            return;
        }
        oldest->uses = (uint8_t)(place == PLACE_SMALL ? 0 : uses - 1);
        dequeue(store, oldest);
        enqueue(store, oldest, PLACE_MAIN);
    }
}

/* `reserve` is how much of the limit must stay clear of bodies outside the store. */
static bool make_room(Store *store, size_t size, size_t reserve) {
    collect(store);
    size_t total = counted_total();
    /* A body that two entries share is counted twice in the store, and once in the total. */
    size_t outside = total - MIN(total, stored_bytes(store));
    bool fits = outside + size + reserve <= store->limit;
    size_t wanted = MIN(fits ? outside + size : outside, store->limit - store->limit / LEAST_SHARE);
    while (stored_bytes(store) + wanted > store->limit)
        evict_one(store);
    collect(store);
    return fits;
}

static bool make_room_locked(Store *store, size_t size, size_t body_size, bool is_spare) {
    pthread_mutex_lock(&store->lock);
    size_t limit = store->limit;
    bool fits = make_room(
        store, size, is_spare ? limit - limit / 4 : MIN(limit / 2, RESERVE_FACTOR * body_size));
    pthread_mutex_unlock(&store->lock);
    return fits;
}

bool store_make_room(Store *store, size_t size) {
    return make_room_locked(store, size, size, false);
}

bool store_make_spare_room(Store *store, size_t size) {
    return make_room_locked(store, size, size, true);
}

bool store_can_keep(Store *store, size_t size) {
    return make_room_locked(store, 0, size, false);
}

void store_collect(Store *store) {
    store_make_room(store, 0);
}

void store_set_limit(Store *store, size_t limit) {
    pthread_mutex_lock(&store->lock);
    store->limit = limit;
    make_room(store, 0, 0);
    pthread_mutex_unlock(&store->lock);
}

static void prefetch(const void *memory, size_t size) {
    for (size_t offset = 0; offset < size; offset += CACHE_LINE)
        __builtin_prefetch((const char *)memory + offset);
}

Entry *store_find(Store *store, Key key) {
    TableNode *node = table_find(&store->table, key);
    if (!node) {
        /* A writer may have been moving it. */
        pthread_mutex_lock(&store->lock);
        node = table_find(&store->table, key);
        pthread_mutex_unlock(&store->lock);
    }
    Entry *entry = entry_of(node);
    /* Most of a hit's own time is spent waiting for memory, so all of it is asked for at once. */
    if (entry) {
        prefetch(entry, 8 * (size_t)CACHE_LINE);
        prefetch(entry->body, entry->body ? 16 * (size_t)CACHE_LINE : 0);
    }
    return entry;
}

void store_touch(Entry *entry) {
    uint8_t uses = entry->uses;
    if (uses < USES_MAX)
        atomic_store_explicit(&entry->uses, (uint8_t)(uses + 1), memory_order_relaxed);
}

static void inherit(Entry *entry, const Entry *old) {
    entry->uses = old->uses;
    entry->has_refresh_timer = old->has_refresh_timer;
    if (old->request_count) {
        entry->request_count = old->request_count;
        entry->requested_at = old->requested_at;
        entry->request_gap = old->request_gap;
    }
}

void store_put(Store *store, Entry *entry) {
    pthread_mutex_lock(&store->lock);
    Entry *old = entry_of(table_find(&store->table, entry->node.key));
    Place place = old ? old->place : is_ghost(store, entry->node.key) ? PLACE_MAIN : PLACE_SMALL;
    if (old)
        inherit(entry, old);
    table_add(&store->table, &entry_hold(entry)->node);
    enqueue(store, entry, place);
    metric_add(METRIC_STORE_ENTRIES, 1);
    metric_add(METRIC_STORE_BYTES, (int64_t)entry_cost(entry));
    if (old)
        retire(store, old);
    make_room(store, 0, 0);
    pthread_mutex_unlock(&store->lock);
}

void store_remove(Store *store, Entry *entry) {
    pthread_mutex_lock(&store->lock);
    if (entry->place != PLACE_NONE)
        retire(store, entry);
    collect(store);
    pthread_mutex_unlock(&store->lock);
}

void store_attach_encoded(Store *store, Entry *entry, Blob *encoded) {
    pthread_mutex_lock(&store->lock);
    /* A worker and the compressor may both have made one. */
    if (entry->encoding_state >= ENCODING_READY) {
        pthread_mutex_unlock(&store->lock);
        blob_release(encoded);
        return;
    }
    entry->encoded = encoded;
    entry->encoding_state = encoded ? ENCODING_READY : ENCODING_IMPOSSIBLE;
    if (list_is_linked(&entry->queue))
        store->bytes[entry->place] += blob_cost(encoded);
    if (entry->place != PLACE_NONE)
        metric_add(METRIC_STORE_BYTES, (int64_t)blob_cost(encoded));
    make_room(store, 0, 0);
    pthread_mutex_unlock(&store->lock);
}

bool store_walk(Store *store, size_t *cursor, void (*visit)(Entry *, void *), void *context) {
    Entry *batch[2 * WALK_BATCH];
    size_t count = 0;
    pthread_mutex_lock(&store->lock);
    size_t end = MIN(*cursor + 4 * (size_t)WALK_BATCH, store->table.buckets);
    for (; *cursor < end && count < WALK_BATCH; ++*cursor)
        for (TableNode *node = table_bucket(&store->table, *cursor); node && count < COUNT(batch);
             node = node->next)
            batch[count++] = entry_hold(entry_of(node));
    bool has_more = *cursor < store->table.buckets;
    pthread_mutex_unlock(&store->lock);
    for (size_t i = 0; i < count; i++) {
        visit(batch[i], context);
        entry_release(batch[i]);
    }
    return has_more;
}

void store_free(Store *store) {
    for (Place place = PLACE_SMALL; place < PLACE_COUNT; place++)
        LIST_EACH (link, &store->queues[place])
            retire(store, OWNER_OF(link, Entry, queue));
    list_move_all(&store->expiring, &store->queues[PLACE_NONE]);
    release_expiring(store);
    table_free(&store->table);
    free(store->ghosts);
    free(store);
}
