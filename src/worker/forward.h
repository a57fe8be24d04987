/* A client's request on its way to the origin, on its worker's thread. */
#pragma once

#include "origin/fetch.h"
#include "worker/worker.h"

typedef enum {
    FORWARD_PAST_CACHE, /* as it was sent */
    FORWARD_AS_SENT,    /* the same, but for the route's query options */
    FORWARD_WHOLE, /* for the whole body in a coding that we know, since others will have it too */
} Manner;

typedef struct {
    const CacheRequest *request; /* it must outlast the forward */
    Manner manner;
    bool asks_for_gzip;  /* where we pick the coding */
    const Entry *base;   /* to revalidate, or NULL */
    uint64_t request_id; /* for the origin's log, or 0 */
    const FetchEvents *events;
    void *owner;
    bool is_urgent, is_early; /* see Fetch */
} ForwardOrder;

/* It lives in its owner, and starts zeroed. */
typedef struct {
    Fetch fetch;
    Upload upload;
    Buffer text;            /* the target, and then the block */
    size_t conditions_size; /* of those for `base`, which end the block */
} Forward;

/* Makes the fetch ready for fetch_start. False without memory. */
bool forward_prepare(Forward *forward, Worker *worker, const ForwardOrder *order);
/* For on_start: the base is no longer to be revalidated. */
void forward_drop_conditions(Forward *forward);
/* For on_head. Makes the head's URLs lead back through us; the new values are kept in `storage`. */
void forward_take_head(Forward *forward, int status, Fields *fields, Buffer *storage);
/* Stops the fetch, and leaves the forward zeroed. It counts as a call of fetch_stop. */
void forward_free(Forward *forward);
