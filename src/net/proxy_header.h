/* The header of the PROXY protocol, versions 1 and 2, in which a TCP balancer names its client. */
#pragma once

#include "base/address.h"

enum { PROXY_HEADER_SIZE_MAX = 4096 };

typedef enum { PROXY_HEADER_INCOMPLETE, PROXY_HEADER_READ, PROXY_HEADER_INVALID } ProxyHeaderResult;

/* Reads the header at the start of `data`, and gives its `size`. `client` is left alone if the
 * header names none, as in a balancer's own health check. */
ProxyHeaderResult proxy_header_read(Text data, size_t *size, Ip *client);
