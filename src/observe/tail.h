/* Live requests for `corral tail`. Each worker fills a small buffer of its own for each reader, and
 * skips lines when that is full, so no reader can slow it. */
#pragma once

#include "observe/observation.h"

enum { TAIL_READERS_MAX = 4, TAIL_PATH_SIZE = 256 };

typedef struct {
    char path[TAIL_PATH_SIZE]; /* the start of the path */
    bool skips_outcome[OUTCOME_COUNT];
    bool skips_reason[REASON_COUNT];
} TailFilter;

typedef struct Tail Tail;

/* These are for the main thread. */
Tail *tail_new(size_t worker_count);
/* Returns the reader's number, or -1 if there are too many. */
int tail_open(Tail *tail, const TailFilter *filter);
/* Adds the access log's JSON lines that have gathered. Returns how many were skipped. */
size_t tail_read(Tail *tail, int reader, Buffer *out);
void tail_close(Tail *tail, int reader);

/* For a worker. It costs one load while nobody reads. */
void tail_add(Tail *tail, size_t worker, Observation *observation, Time now);
