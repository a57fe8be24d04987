/* The cache in a file, for a warm start. docs/architecture.md gives the layout. Both calls block on
 * the disk, so neither belongs on a worker; requests go on meanwhile. */
#pragma once

#include "persist/journal.h"

enum { SNAPSHOT_VERSION = 1 };

typedef struct {
    Time now, wall;
} Moment;

typedef struct {
    const char *fault; /* NULL on success, and when there is no file */
    size_t entries;
    Position position; /* where the fleet's log stood at the save */
} SnapshotResult;

/* Needs cache->journal. The old file stays whole until the new one is complete. */
SnapshotResult snapshot_save(Cache *cache, const char *path, Moment moment);
/* Stores every entry of the file or, if any part of it is damaged, none. */
SnapshotResult snapshot_load(Cache *cache, const char *path, Moment moment);
