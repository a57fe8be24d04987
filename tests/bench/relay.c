/* Usage: relay PORT ORIGIN_PORT
 * The least that passing a request can cost: each client has a connection to the origin, and
 * whatever is read from one is written to the other, unparsed. */
#include "bench/listen.h"

#include <signal.h>
#include <sys/epoll.h>
#include <unistd.h>

static int partners[1 << 16];

static void pair(int poller, int client, const char *origin_port) {
    struct sockaddr_in address = loopback_at(origin_port);
    int origin = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(origin, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (client < 0 || connect(origin, (struct sockaddr *)&address, sizeof address) != 0)
        exit(EXIT_FAILURE);
    partners[client] = origin;
    partners[origin] = client;
    watch(poller, client);
    watch(poller, origin);
}

static void forward(int fd) {
    static char bytes[1 << 18];
    ssize_t size = partners[fd] ? recv(fd, bytes, sizeof bytes, MSG_DONTWAIT) : -1;
    if (!partners[fd] || (size > 0 && send(partners[fd], bytes, (size_t)size, 0) > 0))
        return;
    partners[partners[fd]] = 0;
    close(partners[fd]);
    partners[fd] = 0;
    close(fd);
}

int main(int count, char **arguments) {
    int listener = listen_at(arguments[1]);
    int poller = epoll_create1(0);
    signal(SIGPIPE, SIG_IGN);
    watch(poller, listener);
    for (;;) {
        struct epoll_event events[512];
        int ready = epoll_wait(poller, events, 512, -1);
        for (int i = 0; i < ready; i++) {
            if (events[i].data.fd == listener)
                pair(poller, accept(listener, NULL, NULL), arguments[2]);
            else
                forward(events[i].data.fd);
        }
    }
}
