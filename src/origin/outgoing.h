/* A request on its way to an origin, and its form on the wire. */
#pragma once

#include "config/config.h"
#include "http/message.h"

/* A request's body on its way. The owner adds to it, and the transfer takes from it. */
typedef struct {
    Buffer bytes;
    Buffer trailers; /* a block, as the client sent it */
    size_t taken;    /* from the front of `bytes` */
    bool has_ended;
    bool has_started; /* some of it is gone from `bytes`, so it cannot be sent again */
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

/* An outbound proxy is handed a plain request as it is. For any other, it is asked to CONNECT. */
bool outgoing_is_for_proxy(const Outgoing *outgoing, const Endpoint *endpoint);
void outgoing_add_head(Buffer *out, const Outgoing *outgoing, const Endpoint *endpoint);
/* The end of a chunked body, with the trailers that may pass. */
void outgoing_add_last_chunk(Buffer *out, const Upload *upload);
