#include "net/arrival.h"

#include "base/log.h"
#include "net/http1.h"
#include "net/proxy_header.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    List link;
    Server *server;
    struct event event;
    Time deadline;
    Ip peer;
    bool secure;
    size_t size;
    char header[PROXY_HEADER_SIZE_MAX];
} Arrival;

static void finish(Arrival *arrival, bool is_admitted) {
    int fd = event_get_fd(&arrival->event);
    event_del(&arrival->event);
    list_remove(&arrival->link);
    if (!is_admitted ||
        !connection_open(arrival->server, fd, arrival->peer, arrival->secure, http1_start))
        close(fd);
    --*arrival->server->connection_count;
    free(arrival);
}

static void refuse(Arrival *arrival) {
    static _Atomic Time gate;
    char peer[IP_TEXT_SIZE];
    if (log_is_due(&gate))
        log_warning("%.*s sent no valid PROXY header, which proxy_protocol requires of "
                    "trusted_proxies",
                    TEXT_ARGS(ip_print(arrival->peer, peer)));
    finish(arrival, false);
}

/* Only the header is taken from the socket, so the connection finds its first request there. */
static void on_readable(evutil_socket_t fd, short what, void *context) {
    Arrival *arrival = context;
    char *end = arrival->header + arrival->size;
    ssize_t seen = recv(fd, end, sizeof arrival->header - arrival->size, MSG_PEEK);
    if (seen <= 0) {
        if (seen == 0 || (errno != EAGAIN && errno != EINTR))
            finish(arrival, false);
        return;
    }
    Text data = {arrival->header, arrival->size + (size_t)seen};
    size_t size = 0;
    ProxyHeaderResult result = proxy_header_read(data, &size, &arrival->peer);
    size_t taken = (result == PROXY_HEADER_READ ? size : data.size) - arrival->size;
    arrival->size += taken;
    if (recv(fd, end, taken, 0) != (ssize_t)taken || result == PROXY_HEADER_INVALID)
        refuse(arrival);
    else if (result == PROXY_HEADER_READ)
        finish(arrival, true);
}

bool arrival_open(Server *server, int fd, Ip balancer, bool secure) {
    Arrival *arrival = malloc(sizeof *arrival);
    if (!arrival)
        return false;
    *arrival = (Arrival){.server = server,
                         .deadline = clock_now() + server->config->header_timeout,
                         .peer = balancer,
                         .secure = secure};
    event_assign(&arrival->event, loop_events(server->loop), fd, EV_READ | EV_PERSIST, on_readable,
                 arrival);
    if (event_add(&arrival->event, NULL) != 0) {
        free(arrival);
        return false;
    }
    ++*server->connection_count;
    list_append(&server->arrivals, &arrival->link);
    return true;
}

void arrivals_expire(Server *server, Time now) {
    LIST_EACH (link, &server->arrivals) {
        Arrival *arrival = OWNER_OF(link, Arrival, link);
        if (now >= arrival->deadline)
            finish(arrival, false);
    }
}
