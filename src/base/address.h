/* Socket addresses and networks, as plain values. Nothing here resolves a name. */
#pragma once

#include "base/text.h"

#include <netinet/in.h>
#include <sys/socket.h>

typedef struct {
    struct sockaddr_storage storage;
    socklen_t size;
} Address;

/* IPv4 is held in its IPv6-mapped form. A unix socket's peer is all zeroes. */
typedef struct in6_addr Ip;

typedef struct {
    Ip ip;
    int bits;
} Network;

enum { IP_TEXT_SIZE = INET6_ADDRSTRLEN };

/* "127.0.0.1:80", "[::1]:80", "localhost:80", "80" (loopback), ":80" (all) or "unix:PATH". */
bool address_parse(Text text, Address *address);
Ip address_ip(const Address *address);
/* True if only this host can reach it. */
bool address_is_local(const Address *address);
/* True if a connection to `address` would come to a socket that listens on `listening`. */
bool address_reaches(const Address *address, const Address *listening);

/* Splits "host", "host:port" or "[::1]:port". The port is 0 if absent; brackets are dropped. */
bool host_split(Text authority, Text *host, int *port);
/* "localhost", or a loopback address. */
bool host_is_loopback(Text host);

bool ip_parse(Text text, Ip *ip);
/* Loopback, or a unix socket. */
bool ip_is_local(Ip ip);
Text ip_print(Ip ip, char text[IP_TEXT_SIZE]);

/* "10.0.0.0/8", "::1" or "unix". */
bool network_parse(Text text, Network *network);
bool network_contains(const Network *network, Ip ip);
