/* libcurl as a layer on a socket that we have connected: it asks a proxy for a tunnel, shakes hands
 * and checks the certificate, and then carries bytes. It speaks no HTTP with the origin, so
 * framing, pooling and resending are the same with and without it. All is used on one loop's
 * thread. */
#pragma once

#include "config/config.h"
#include "net/socket.h"

/* What the sessions to one endpoint share: the parsed CA file, and tickets to resume with. */
typedef struct CurlContext CurlContext;
typedef struct CurlSession CurlSession;

/* Once, before any thread starts. */
bool libcurl_prepare(void);
CurlContext *libcurl_context_new(Loop *loop);
/* After its last session. Accepts NULL. */
void libcurl_context_free(CurlContext *context);

/* `fault` is NULL if the session is open. It may be freed in this call. */
typedef void (*OnHandshake)(void *owner, const char *fault);

/* Takes over the descriptor, and says what to watch it for until the handshake ends, which is never
 * within this call. NULL without memory. */
CurlSession *libcurl_start(CurlContext *context, Socket *socket, const UpstreamConfig *upstream,
                           const Endpoint *endpoint, OnHandshake on_handshake, void *owner);
/* The socket has had an event during the handshake. */
void libcurl_shake(CurlSession *session);
/* As socket_send and socket_flush. Nothing more may be sent while it is blocked. */
SendResult libcurl_send(CurlSession *session, const Sending *sending, size_t *body_sent);
SendResult libcurl_flush(CurlSession *session);
/* As recv. It says whether it may hold more than the socket will announce. */
ssize_t libcurl_receive(CurlSession *session, char *bytes, size_t room, bool *may_hold_more);
/* Why it broke. */
const char *libcurl_fault(const CurlSession *session);
/* Closes the descriptor too. */
void libcurl_end(CurlSession *session);
