/* A connection from a balancer, until its PROXY header has come. For the server only. */
#pragma once

#include "net/server.h"

/* Opens a connection for the client that the header names, or closes the socket. On failure the
 * descriptor stays the caller's. */
bool arrival_open(Server *server, int fd, Ip balancer, bool secure);
/* Closes those that have waited for `header_timeout` at `now`. */
void arrivals_expire(Server *server, Time now);
