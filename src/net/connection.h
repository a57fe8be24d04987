/* A client's socket, with TLS if it has it, under a codec. For this folder only.
 *
 * No call frees a connection: one that closes is freed by a later task, and until then calls on it
 * do nothing. */
#pragma once

#include "net/server.h"
#include "net/socket.h"

typedef struct {
    void (*on_data)(void *codec, Text data);
    /* Whatever was unsent has gone, or connection_wake was called. */
    void (*on_writable)(void *codec);
    void (*on_input_ended)(void *codec);
    void (*on_deadline)(void *codec, Time now);
    void (*on_drain)(void *codec);
    void (*free)(void *codec);
} CodecEvents;

typedef struct {
    List link;
    Server *server;
    const CodecEvents *events;
    void *codec;
    TlsSession *tls;
    Time deadline;      /* the codec's */
    Time stalled_until; /* while blocked */
    Ip peer;
    int queued; /* what the kernel held when the stall was last looked at */
    bool is_reading, is_blocked, input_ended, is_closing, must_linger, is_closed;
    bool closes_next; /* set by the codec, so that its last bytes share a packet with the close */
    Socket socket;
} Connection;

/* Sets `events` and `codec`. False without memory. */
typedef bool (*CodecStart)(Connection *connection);

/* For the server. On failure the descriptor stays the caller's. */
bool connection_open(Server *server, int fd, Ip peer, bool secure, CodecStart start_codec);
void connection_check(Connection *connection, Time now);
void connection_drain(Connection *connection);
void connection_free(Connection *connection);

/* Sends at once, and returns how much of `body` went. `before` is always taken, by copying if need
 * be, and so is `after` once all of the body has gone. */
size_t connection_send(Connection *connection, Text before, Text body, Text after);
void connection_set_reading(Connection *connection, bool is_reading);
/* Brings on_writable later in this turn of the loop, unless the connection is blocked. */
void connection_wake(Connection *connection);
/* Closes once everything is sent. With `linger`, it first reads off what the client still sends,
 * which would otherwise turn the close into a reset. */
void connection_close(Connection *connection, bool linger);
/* Closes now. With `reset`, the client sees an error and not an end. */
void connection_abort(Connection *connection, bool reset);
/* After a byte has been sent: aborts if the client turns out to have closed, not half-closed. */
void connection_check_reset(Connection *connection);
