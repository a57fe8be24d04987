/* Makes an entry's encoded body, its other coding, once. Small bodies are done on the spot, and
 * large ones as a job, so that no worker stalls. */
#pragma once

#include "worker/worker.h"

/* True if the stored body is gzip, and the client cannot take it. */
static inline bool entry_needs_decoding(const Entry *entry, const CacheRequest *request) {
    return (entry->flags & ENTRY_CONVERTS_TO_PLAIN) && !request->accepts_gzip;
}

/* The encoded body if it exists or is quick to make. Otherwise NULL, and a compression is begun if
 * the helper is keeping up. */
Blob *encoder_get(Worker *worker, Entry *entry);

typedef struct Encoding Encoding;

/* Posts `done` once the encoded body exists, has proved impossible or has found no room, and then
 * sets `*handle` to NULL. False without memory. */
bool encoder_await(Worker *worker, Entry *entry, Task *done, Encoding **handle);
/* Accepts NULL. */
void encoder_cancel(Encoding *encoding);
