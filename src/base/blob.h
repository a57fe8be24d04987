/* Reference-counted body bytes, and the count of all memory that `[cache] memory` limits.
 *
 * Any thread may hold and release a blob. Its creator may write bytes that it has not yet shown to
 * anyone; bytes that have been shown never change. */
#pragma once

#include "base/text.h"

#include <stdatomic.h>

typedef struct {
    atomic_uint holders;
    uint32_t size;
    char bytes[];
} Blob;

/* Some bytes of a blob. With no blob they last only until the call that got them returns. */
typedef struct {
    Blob *blob;
    Text text;
} Slice;

/* A large one costs more to make than a brief one, and less to send; see arena.h. */
Blob *blob_new(size_t size);
Blob *blob_new_brief(size_t size);
Blob *blob_of(Text text);
/* Both accept NULL. */
Blob *blob_hold(Blob *blob);
void blob_release(Blob *blob);
size_t blob_cost(const Blob *blob);

static inline Slice blob_slice(Blob *blob) {
    return (Slice){blob, blob ? (Text){blob->bytes, blob->size} : TEXT("")};
}

/* Makes a slice outlast the call, by holding its blob or copying it into one. */
bool slice_keep(Slice *slice);
void slice_release(Slice *slice);

/* malloc and free for memory that counts against the limit. */
void *counted_alloc(size_t size);
void counted_free(void *memory);
size_t counted_cost(const void *memory);
size_t counted_total(void);
