/* A hash table whose nodes live inside its members. It grows one bucket at a time (linear
 * hashing), so no insertion pauses to rehash.
 *
 * Writers need the owner's lock. table_find may also run without it, if removed nodes stay readable
 * meanwhile (see epoch.h); it may then miss a node that a writer is moving. */
#pragma once

#include "base/digest.h"

#include <stdatomic.h>

typedef struct TableNode {
    _Atomic(struct TableNode *) next;
    Key key;
} TableNode;

enum { TABLE_SEGMENT_SIZE = 1 << 15, TABLE_SEGMENTS = 1 << 12 };

typedef struct {
    uint64_t secret;
    atomic_size_t buckets;
    size_t count;
    _Atomic(TableNode *) *segments[TABLE_SEGMENTS];
} Table;

bool table_init(Table *table);
void table_free(Table *table);
TableNode *table_find(const Table *table, Key key);
/* A newer node hides an older one with the same key. */
void table_add(Table *table, TableNode *node);
void table_remove(Table *table, TableNode *node);
/* For a walk in steps: growth only moves nodes to later buckets, so the walk misses none. */
TableNode *table_bucket(const Table *table, size_t index);
