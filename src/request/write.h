/* The purges of one write, on its worker's thread.
 *
 * An origin may commit before its head, or only as its body ends. So the head is held back until
 * the write has been purged, and if the body was still to come, its end is held for a second purge.
 */
#pragma once

#include "request/mutation.h"
#include "worker/worker.h"

typedef enum {
    WRITE_SETTLED, /* there is nothing more to purge, or the request is no write */
    WRITE_OPEN,
    WRITE_READING,  /* a GraphQL body may show that more needs purging, or less */
    WRITE_ANSWERED, /* a short body is given a moment, so that one purge will do */
    WRITE_PURGING_HEAD,
    WRITE_RELAYING,
    WRITE_ENDED, /* while the first purge is still under way */
    WRITE_PURGING_END,
    WRITE_STATE_COUNT
} WriteState;

/* It lives in its owner, starts zeroed, and must stay until it is settled. */
typedef struct {
    WriteState state;
    Worker *worker;
    const CacheRequest *request;
    Task *wake; /* posted when the response is no longer held */
    int status;
    Buffer purges;
    Mutation *mutation; /* while it is reading */
    PurgeOrder order;
    Timer timer;
} Write;

void write_open(Write *write, Worker *worker, const CacheRequest *request, Task *wake);
/* `status` is 0 if it does not tell what became of the write. */
void write_take_head(Write *write, int status, const Fields *fields);
void write_take_body(Write *write, Text data);
/* Once, however the fetch ended. */
void write_take_end(Write *write, bool was_sent, bool is_whole);

static inline bool write_holds_response(const Write *write) {
    return write->state != WRITE_SETTLED && write->state != WRITE_RELAYING;
}
