/* TLS as a filter between buffers. It never touches a socket, so no call has to be retried. */
#pragma once

#include "config/config.h"

/* The certificates of one configuration. Any thread may open sessions on it. */
typedef struct Tls Tls;
/* One connection's state, used on its thread. It may outlive its Tls. */
typedef struct TlsSession TlsSession;

/* NULL after adding a line to `errors`. */
Tls *tls_new(const ServerConfig *config, Buffer *errors);
void tls_free(Tls *tls);

/* Everything that the session has to send is added to `sealed`. */
TlsSession *tls_open(Tls *tls, Buffer *sealed);
void tls_session_free(TlsSession *session);

enum { TLS_ENDED = -1, TLS_BROKEN = -2, TLS_PLAIN_HTTP = -3 };

/* Takes from `input` until it has plain bytes. Returns their count, 0 once `input` is used up, or
 * one of the two values above. */
int tls_unseal(TlsSession *session, Text *input, char *plain, size_t room);
/* Seals the parts as one run of bytes. */
bool tls_seal(TlsSession *session, const Text *parts, size_t count);
void tls_say_goodbye(TlsSession *session);
