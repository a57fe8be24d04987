/* The bytes of one connection to Redis, on the fleet's thread: it finds an address that answers,
 * and sets up TLS. libevent's bufferevent would do that, but reads only 4 KB at a time and spends
 * three more system calls on each write.
 *
 * No callback comes within a call on it, and any callback may close it. */
#pragma once

#include "base/loop.h"
#include "fleet/tls.h"

typedef struct {
    Loop *loop;
    const RedisConfig *config;
    SSL_CTX *tls;          /* NULL for none */
    Time *bodies_moved_at; /* when a link for bodies last moved any bytes */
} LinkContext;

typedef struct {
    Text address;     /* "host:port" or "unix:PATH" */
    Text name;        /* that a Cluster announces for it, if any */
    unsigned attempt; /* chooses which of the host's addresses is tried first */
} Destination;

typedef struct {
    Action on_readable, on_writable;
    void (*on_failure)(void *owner, const char *cause); /* only before it is open */
} RedisSocketEvents;

typedef struct RedisSocket RedisSocket;

/* `on_writable` comes once it is open. The destination is copied. NULL without memory. */
RedisSocket *redis_socket_open(const LinkContext *context, const Destination *destination,
                               const RedisSocketEvents *events, void *owner);
/* Accepts NULL. */
void redis_socket_close(RedisSocket *self);
/* If it is open, `on_writable` comes once the rest of this turn of the loop has run. */
void redis_socket_wake(RedisSocket *self);

/* Both give how many bytes have moved, or set `fault`. If a write is short, `on_writable` follows,
 * and the next write must start with the rest. A read needs room for a TLS record, 16 KB. */
size_t redis_socket_read(RedisSocket *self, char *bytes, size_t room, const char **fault);
size_t redis_socket_write(RedisSocket *self, Text bytes, const char **fault);
