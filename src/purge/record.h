/* One thing to purge, named by its hash. A list of them is a run of 12-byte records, the same in
 * memory, in Redis and in the snapshot's journal. */
#pragma once

#include "base/buffer.h"

enum { PURGE_SIZE = 12, PURGE_PREFIX_MAX = 2048 };

/* "Everything" is the empty prefix. */
typedef enum { PURGE_URL = 1, PURGE_TAG = 2, PURGE_PREFIX = 3 } PurgeKind;

typedef struct {
    PurgeKind kind;
    bool is_soft;
    uint64_t name;
    /* A prefix's length. For a URL, its host's mark, or 0 for every host. */
    uint16_t detail;
} Purge;

/* A URL or prefix is a path, or a host and a path; see cache_request_add_url. */
Purge purge_of(PurgeKind kind, Text name, bool is_soft);
/* The path of such a URL. */
Text purge_path_of(Text url);

void purge_add(Buffer *list, Purge purge);
bool purge_next(Text *list, Purge *purge);
