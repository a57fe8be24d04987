/* A body that grows at its end and may be dropped from its start, in blobs that never move. It has
 * one owner, takes no lock, and must itself stay where spool_init found it. */
#pragma once

#include "base/blob.h"
#include "base/buffer.h"

typedef struct {
    Slice slice;
    int64_t offset;
} Chunk;

typedef struct {
    Buffer chunks;
    int64_t start, end; /* offsets in the body */
    bool lasts;         /* set by the owner, for a body that will be sent many times */
    Chunk first;        /* the buffer's first room, since most bodies need no more */
} Spool;

void spool_init(Spool *spool);
void spool_free(Spool *spool);
/* How many more bytes fit without a new blob. */
size_t spool_room(const Spool *spool);
/* What does not fit goes into a new blob of at least `capacity`. False without memory. */
bool spool_append(Spool *spool, Text data, size_t capacity);
/* Makes the blob, which may be NULL, all that the spool holds. */
void spool_replace(Spool *spool, Blob *blob);
/* The bytes from `position` to the end of its chunk, or none. They are the spool's. */
Slice spool_at(const Spool *spool, int64_t position);
void spool_drop_first(Spool *spool);
/* Everything in one blob of its exact size, for the caller to release. NULL if it is empty, and
 * without memory. */
Blob *spool_join(const Spool *spool);
