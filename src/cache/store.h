/* The entries in memory, shared by all threads, and evicted by S3-FIFO (Yang and others, SOSP
 * 2023).
 *
 * Readers take no lock: between epoch_enter and epoch_leave they may use any entry that they find,
 * and must hold it to keep it longer. Writers share one lock, which only misses take. */
#pragma once

#include "cache/entry.h"

typedef struct Store Store;

Store *store_new(size_t limit);
void store_free(Store *store);
void store_set_limit(Store *store, size_t limit);

Entry *store_find(Store *store, Key key);
/* Tells eviction that the entry was of use. */
void store_touch(Entry *entry);

/* Holds the entry in place of any other with its key, whose popularity it inherits. */
void store_put(Store *store, Entry *entry);
/* Does nothing if the entry has already gone. */
void store_remove(Store *store, Entry *entry);
/* Gives the entry its encoded body, or NULL if it can have none. It takes the blob over. */
void store_attach_encoded(Store *store, Entry *entry, Blob *encoded);

/* Evicts so that `size` more bytes fit. False if bodies outside the store already take too much of
 * the limit: half of it for a large body, and nearly all for a small one. So slow readers of large
 * bodies neither push out the whole cache, nor keep small entries out of it. */
bool store_make_room(Store *store, size_t size);
/* The same for bytes that only make things faster, which may take a quarter of the limit. */
bool store_make_spare_room(Store *store, size_t size);
/* The same for a body that is already in memory. */
bool store_can_keep(Store *store, size_t size);
/* Frees removed entries that no reader can still see. Writers do so too; call it when idle. */
void store_collect(Store *store);

/* Visits some entries without the lock, and moves `cursor`, which starts at 0. False at the end. */
bool store_walk(Store *store, size_t *cursor, void (*visit)(Entry *, void *), void *context);
