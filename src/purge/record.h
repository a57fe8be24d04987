/* One thing to purge, named by its hash. A list of them is a run of 12-byte records, the same in
 * memory, in Redis and in the snapshot's journal. A purge takes one record or two. */
#pragma once

#include "base/buffer.h"

enum { PURGE_SIZE = 12, PURGE_PREFIX_MAX = 2048 };

/* "Everything" is the empty prefix. */
typedef enum { PURGE_URL = 1, PURGE_TAG = 2, PURGE_PREFIX = 3, PURGE_KINDS } PurgeKind;

typedef enum {
    PURGE_HARD,  /* the entry is gone */
    PURGE_SOFT,  /* it is served while it is refreshed */
    PURGE_EXPIRE /* it is revalidated before its next use, but stays for stale-if-error */
} PurgeMode;

/* The purge state that PURGE_EXPIRE leaves. The others are in cache/entry.h. */
enum { PURGE_STATE_EXPIRED = 32 };

typedef struct {
    PurgeKind kind;
    PurgeMode mode;
    uint64_t name;
    /* A prefix's length. For a URL, its host's mark, or 0 for every host. */
    uint16_t detail;
    /* A weak hash, by which most entries see that the purge is not theirs without working out a
     * name. 0 if the purge came without one. */
    uint32_t hint;
} Purge;

/* A URL or prefix is a path, or a host and a path; see cache_request_add_url. */
Purge purge_of(PurgeKind kind, Text name, PurgeMode mode);
/* The path of such a URL. */
Text purge_path_of(Text url);

void purge_add(Buffer *list, Purge purge);
bool purge_next(Text *list, Purge *purge);
size_t purge_count(Text list);
/* As many whole purges from the front of `list` as fit in `size` bytes. */
Text purge_first(Text list, size_t size);

/* FNV-1a, which can go on from one prefix of a text to the next. Hints are stored, so it is fixed.
 */
#define HINT_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t hint_add(uint64_t state, Text text) {
    for (size_t i = 0; i < text.size; i++)
        state = (state ^ (uint8_t)text.at[i]) * UINT64_C(0x100000001b3);
    return state;
}

static inline uint32_t hint_of_prefix(uint64_t state) {
    return MAX(1, (uint32_t)((state * UINT64_C(0x9e3779b97f4a7c15)) >> 32));
}

static inline uint16_t hint_of_tag(Text tag) {
    return (uint16_t)(hint_of_prefix(hint_add(HINT_START, tag)) % UINT16_MAX + 1);
}
