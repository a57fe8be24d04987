/* The listening socket of the two bare programs. */
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

static inline int listen_at(const char *port) {
    struct sockaddr_in address = {
        AF_INET, htons((uint16_t)strtol(port, NULL, 10)), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || listen(fd, 65535) != 0)
        exit(EXIT_FAILURE);
    return fd;
}
