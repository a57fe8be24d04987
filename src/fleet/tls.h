/* TLS towards Redis. */
#pragma once

#include "base/buffer.h"
#include "config/config.h"

#include <openssl/ssl.h>

/* NULL after adding a line to `errors`. */
SSL_CTX *redis_tls_new(const RedisConfig *config, Buffer *errors);

/* A Cluster or a Sentinel usually gives a server's IP address, while its certificate bears a name.
 * So the certificate may be for that address, for the name that the server announces, which may be
 * empty, or for any host of the URL. */
typedef struct {
    Text address, name;
    const Words *seeds;
} ServerNames;

/* NULL without memory. The handshake verifies the chain alone. */
SSL *redis_tls_start(SSL_CTX *context, int fd, const ServerNames *names);
/* After the handshake, and before anything is sent. */
bool redis_tls_is_for(SSL *ssl, const ServerNames *names);
/* Why the last call on `ssl` failed, if TLS knows. */
const char *redis_tls_fault(SSL *ssl);
