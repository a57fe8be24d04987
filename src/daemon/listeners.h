/* Every listening socket: inherited from systemd or a predecessor, or else opened, before anything
 * else so that an address in use stops the start. They are kept here for a successor, and workers
 * get duplicates. For the main thread. */
#pragma once

#include "admin/admin.h"

/* It starts zeroed. */
typedef struct {
    Buffer sockets;
    size_t workers;
} Listeners;

/* Takes over a socket, which is ignored unless it listens. */
void listeners_inherit(Listeners *listeners, int fd, bool is_systemds);
/* Takes those that LISTEN_FDS counts. Before any thread starts. */
void listeners_inherit_from_systemd(Listeners *listeners);
/* Gives each address of the conf its inherited sockets, or new ones. False after adding a line to
 * `errors`. */
bool listeners_open(Listeners *listeners, const Config *config, size_t workers, Buffer *errors);
/* Clients are served from then on. */
bool listeners_serve(Listeners *listeners, Proxy *proxy, Admin *admin);
void listeners_each_socket(const Listeners *listeners,
                           void (*visit)(void *context, int fd, bool is_systemds), void *context);
/* How much longer the clients' sockets must stay open, for connections that the kernel has made
 * but does not show yet. */
Time listeners_prepare_to_close(Listeners *listeners);
/* Closes the admin's sockets or the clients', and removes the files of unix ones. Call it while the
 * duplicates still listen: afterwards, a file may be another instance's. */
void listeners_close(Listeners *listeners, bool of_admin);
/* Closes every socket, and leaves the files to the successor. */
void listeners_give_up(Listeners *listeners);
