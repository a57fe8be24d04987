/* The client connections of one thread. All calls belong on that thread, or before it starts. */
#pragma once

#include "base/loop.h"
#include "config/config.h"
#include "net/stream.h"
#include "net/tls.h"

enum { READ_SIZE = 64 * 1024 };

typedef struct {
    Loop *loop;
    Handler handler;
    void *context;
    /* Shared by the servers that max_connections limits together. */
    atomic_size_t *connection_count;
    bool is_counted; /* in the metrics */

    /* The rest is for this folder. */
    const ServerConfig *config;
    Tls *tls;
    size_t connection_limit;
    bool is_draining;
    List acceptors, connections, closed;
    Timer sweep;
    Task reaper;
    /* Scratch space, so that an idle connection holds none. */
    Buffer frames, sealed;
    char input[READ_SIZE], plain[READ_SIZE];
} Server;

/* Fill in the first five members, then call this. */
void server_start(Server *server);
/* Both stay the caller's, and must last until the next call. */
void server_configure(Server *server, const ServerConfig *config, Tls *tls,
                      size_t connection_limit);
/* Takes over a listening socket. */
bool server_listen(Server *server, int fd, bool secure);
/* Stops accepting, and closes each connection as soon as it is idle. */
void server_drain(Server *server);
void server_close_all(Server *server);
