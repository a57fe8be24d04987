/* Every listening socket, opened before anything else so that an address in use stops the start. */
#pragma once

#include "admin/admin.h"

/* It starts zeroed. */
typedef struct {
    struct Listener *items;
    size_t count;
} Listeners;

/* False after adding a line to `errors`. */
bool listeners_open(Listeners *listeners, const Config *config, size_t workers, Buffer *errors);
/* Gives the sockets away, and clients are served from then on. */
bool listeners_hand_over(const Listeners *listeners, Proxy *proxy, Admin *admin);
/* Removes the files of the admin's unix sockets, or of the clients'. Call it while they still
 * listen: afterwards, a file may be a successor's. */
void listeners_remove(const Listeners *listeners, bool of_admin);
