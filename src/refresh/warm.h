/* Fetches a list of URLs at a steady pace, on the first worker. The calls are the main thread's. */
#pragma once

#include "worker/worker.h"

typedef struct Warmer Warmer;

typedef struct {
    int64_t total, done, failed; /* since the list was last empty; `done` includes `failed` */
} WarmProgress;

Warmer *warmer_new(Worker *worker);
/* `lines` has a URL on each line; empty ones and comments are skipped. Returns 0, or the number of
 * the first line that is no cacheable URL, or -1 if too much is queued. It then adds nothing. */
int64_t warmer_add(Warmer *warmer, const Config *config, Text lines);
/* The same check, adding nothing. */
int64_t warmer_check(const Config *config, Text lines);
WarmProgress warmer_progress(Warmer *warmer);
