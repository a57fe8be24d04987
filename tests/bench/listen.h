/* The sockets of the two bare programs. */
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>

static inline struct sockaddr_in loopback_at(const char *port) {
    return (struct sockaddr_in){
        AF_INET, htons((uint16_t)strtol(port, NULL, 10)), {htonl(INADDR_LOOPBACK)}};
}

static inline void watch(int poller, int fd) {
    epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
}

static inline int listen_at(const char *port) {
    struct sockaddr_in address = loopback_at(port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || listen(fd, 65535) != 0)
        exit(EXIT_FAILURE);
    return fd;
}
