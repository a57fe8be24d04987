/* The cache in a file, for a warm start. docs/architecture.md gives the layout. Every call blocks,
 * so none belongs on a worker; requests go on meanwhile. */
#pragma once

#include "persist/journal.h"

#include <stdio.h>

enum { SNAPSHOT_VERSION = 1 };

typedef struct {
    Time now, wall;
} Moment;

static inline Moment this_moment(void) {
    return (Moment){clock_now(), clock_wall()};
}

typedef struct {
    const char *fault; /* NULL on success, and when there is no file */
    size_t entries;
    Position position; /* where the fleet's log stood at the save */
} SnapshotResult;

/* Needs cache->journal. The old file stays whole until the new one is complete. An entry whose URL
 * holds a secret is left out. */
SnapshotResult snapshot_save(Cache *cache, const char *path, Moment moment);
/* Stores every entry of the file or, if any part of it is damaged, none. */
SnapshotResult snapshot_load(Cache *cache, const char *path, Moment moment);

/* The same format from one process to another, with every entry. Each purge that the receiving
 * cache has ever had applies to what it receives. */
SnapshotResult snapshot_send(Cache *cache, FILE *stream);
SnapshotResult snapshot_receive(Cache *cache, FILE *stream);
