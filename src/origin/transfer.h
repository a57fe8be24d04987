/* One request to one address of an origin, on one transport's thread. */
#pragma once

#include "config/config.h"
#include "http/message.h"
#include "http/reason.h"
#include "origin/transport.h"

/* A request's body on its way. The owner adds to it, and the transfer takes from it. */
typedef struct {
    Buffer bytes, trailers;
    size_t taken; /* from the front of `bytes` */
    bool has_ended;
    bool has_started; /* some of it has gone, so it cannot be sent again */
} Upload;

/* What it points to must outlast the transfer. */
typedef struct {
    const UpstreamConfig *upstream;
    Text method, target;
    Text block;        /* without framing; Host is the origin's own unless it is here */
    int64_t body_size; /* or LENGTH_UNKNOWN */
    Upload *upload;
    bool is_tunnel; /* a WebSocket handshake; after a 101, both bodies are raw bytes */
} Outgoing;

typedef struct {
    Reason failure;    /* REASON_NONE if the whole response came */
    const char *cause; /* for the log */
    Text trailers;
    bool was_sent; /* the origin may have seen the request */
} Ending;

/* Only on_end may free the transfer. The fields are the owner's to change. */
typedef struct {
    void (*on_interim)(void *owner, int status, Fields *fields);
    void (*on_head)(void *owner, int status, Fields *fields, int64_t length);
    void (*on_body)(void *owner, Text data);
    void (*on_upload_taken)(void *owner);
    void (*on_end)(void *owner, const Ending *ending);
} TransferEvents;

typedef struct Transfer Transfer;

/* No event comes within this call. NULL without memory. */
Transfer *transfer_start(Transport *transport, const Endpoint *endpoint, const Outgoing *outgoing,
                         const TransferEvents *events, void *owner);
/* The upload has grown or ended. Events may come within this call, but not on_end. */
void transfer_push(Transfer *transfer);
/* Stops on_body, after what is already on its way. Resuming is like transfer_push. */
void transfer_pause(Transfer *transfer, bool is_paused);
/* How many times the origin may have seen the request. */
int transfer_sends(const Transfer *transfer);
void transfer_free(Transfer *transfer);
