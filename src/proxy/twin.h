/* Makes an entry's body in its other coding, once. Small bodies are done on the spot; large ones go
 * to a thread of their own, so that no worker stalls. Called on a worker's thread. */
#pragma once

#include "proxy/proxy.h"

static inline bool twin_is_needed(const Entry *entry, const CacheRequest *request) {
    return (entry->flags & ENTRY_CONVERTS_TO_PLAIN) && !request->accepts_gzip && entry->body;
}

/* The encoded body if it exists or is quick to make. Otherwise NULL, and a gzip encoded body is
 * begun. */
Blob *twin_get(Worker *worker, Entry *entry);

typedef struct TwinJob TwinJob;

/* Runs `done` on this worker once the encoded body exists or has proved impossible. NULL without
 * memory. */
TwinJob *twin_await(Worker *worker, Entry *entry, Action done, void *owner);
/* Before `done` has run. Accepts NULL. */
void twin_cancel(TwinJob *job);
