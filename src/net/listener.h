/* Opens listening sockets. */
#pragma once

#include "base/address.h"

/* Fills `fds` with one socket for each of `count` threads. False, with errno set, on failure; an
 * address that anyone else listens on is a failure. */
bool listener_open(const Address *address, int *fds, size_t count);
/* Removes a unix socket's file. */
void listener_remove(const Address *address);
