/* One try of a request at one endpoint, on one transport's thread. It keeps the time-outs, and
 * never sends anything twice. */
#pragma once

#include "http/reason.h"
#include "origin/outgoing.h"
#include "origin/transport.h"

typedef struct {
    Reason failure;    /* REASON_NONE if the whole response came */
    const char *cause; /* for the log */
    Text trailers;     /* those that may be passed on */
    bool was_sent;     /* the origin may have seen the request */
} Ending;

/* on_end must free the transfer, and no other event may. The fields are the owner's to change. */
typedef struct {
    void (*on_interim)(void *owner, int status, Fields *fields);
    void (*on_head)(void *owner, int status, Fields *fields, int64_t length);
    void (*on_body)(void *owner, Text data);
    void (*on_upload_taken)(void *owner);
    void (*on_end)(void *owner, const Ending *ending);
} TransferEvents;

/* How far a transfer has come. */
typedef struct {
    bool was_reused; /* the connection came from the pool */
    bool was_sent;
    bool was_answered;      /* if only with the first byte of a head */
    bool has_other_address; /* the endpoint's name has several */
} TransferProgress;

typedef struct Transfer Transfer;

/* NULL without memory. `on_connected`, which may be NULL, tells of a new connection. */
Transfer *transfer_new(Transport *transport, const Endpoint *endpoint, const Outgoing *outgoing,
                       const TransferEvents *events, Action on_connected, void *owner);
/* on_upload_taken may come within this call and the next, but no other event. */
void transfer_start(Transfer *transfer, Time now);
/* The upload has grown or ended. */
void transfer_push(Transfer *transfer);
/* Stops on_body, after what has already been read. */
void transfer_pause(Transfer *transfer, bool is_paused);
TransferProgress transfer_progress(const Transfer *transfer);
/* Accepts NULL. */
void transfer_free(Transfer *transfer);
