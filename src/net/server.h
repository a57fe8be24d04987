/* The client connections of one thread. All calls belong on that thread, or before it starts. */
#pragma once

#include "base/loop.h"
#include "config/config.h"
#include "net/stream.h"
#include "net/tls.h"

enum { READ_SIZE = 64 * 1024 };

/* How long a request may be on its way to a connection that is about to be closed. */
#define TRANSIT_TIME SECOND

typedef struct {
    Loop *loop;
    Handler handler;
    void *context;
    /* Shared by the servers that max_connections limits together. */
    atomic_size_t *connection_count;
    bool is_counted; /* it serves clients: it is in the metrics, and follows proxy_protocol */

    /* The rest is for this folder. */
    const ServerConfig *config;
    Tls *tls;
    size_t connection_limit;
    bool is_draining;
    Time closes_idle_at;
    List acceptors, arrivals, connections, closed;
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
/* Stops accepting. Each connection ends with its next response, or once it has had TRANSIT_TIME to
 * send a request. */
void server_drain(Server *server);
void server_close_all(Server *server);
