/* Opens listening sockets. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"
#include "base/clock.h"

/* The kernel hides a new connection until its first byte comes, or for about a second. */
#define DEFERRAL_TIME_MAX (1250 * MILLISECOND)

/* Fills `fds` with one socket for each of `count` threads. False, with errno set, on failure; an
 * address that anyone else listens on is a failure. */
bool listener_open(const Address *address, int *fds, size_t count);
/* Removes a unix socket's file. */
void listener_remove(const Address *address);
/* Readies a socket that another process opened, and tells its address. False unless it listens. */
bool listener_adopt(int fd, Address *address);
/* Shows later connections at once. True if some are still hidden, which closing would reset. */
bool listener_stop_deferring(int fd, const Address *address);

bool listener_is_at(const Address *bound, const Address *address);
/* The same TCP port, or the same unix path. */
bool listener_has_port_of(const Address *bound, const Address *address);
/* As a conf file would write it. */
void listener_add_name(Buffer *out, const Address *address);
