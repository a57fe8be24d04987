#include "net/server.h"

#include "base/log.h"
#include "base/metrics.h"
#include "net/arrival.h"
#include "net/http1.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { ACCEPTS_PER_TURN = 32 };

static const Time sweep_interval = 250 * MILLISECOND;

typedef struct {
    List link;
    Server *server;
    struct event event;
    bool secure;
} Acceptor;

static void turn_away(const Acceptor *acceptor, int fd) {
    static _Atomic Time gate;
    Text refusal = TEXT("HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\n"
                        "Cache-Status: corral; fwd=bypass; detail=overloaded\r\n"
                        "Connection: close\r\nContent-Length: 0\r\n\r\n");
    /* Closing on an unread request would reset the connection, and lose the answer. */
    recv(fd, acceptor->server->input, READ_SIZE, 0);
    if (!acceptor->secure)
        send(fd, refusal.at, refusal.size, MSG_NOSIGNAL);
    close(fd);
    metric_add(METRIC_CONNECTIONS_REFUSED, 1);
    if (log_is_due(&gate))
        log_warning("turning clients away at %zu connections; raise max_connections or the "
                    "descriptor limit",
                    (size_t)*acceptor->server->connection_count);
}

static bool admit(const Acceptor *acceptor, int fd, Ip peer) {
    Server *server = acceptor->server;
    const ServerConfig *config = server->config;
    bool is_relayed = config->proxy_protocol && server->is_counted && server_trusts(config, peer);
    return *server->connection_count < server->connection_limit &&
           (is_relayed ? arrival_open(server, fd, peer, acceptor->secure)
                       : connection_open(server, fd, peer, acceptor->secure, http1_start));
}

static bool accept_one(Acceptor *acceptor) {
    static _Atomic Time gate;
    Address peer = {.size = sizeof peer.storage};
    int fd = accept4(event_get_fd(&acceptor->event), (struct sockaddr *)&peer.storage, &peer.size,
                     SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        if (!admit(acceptor, fd, address_ip(&peer)))
            turn_away(acceptor, fd);
        return true;
    }
    if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        /* The listener stays readable, so it rests until the next sweep. */
        event_del(&acceptor->event);
        if (log_is_due(&gate))
            log_warning("cannot accept connections: %s", strerror(errno));
    }
    return false;
}

static void on_acceptable(evutil_socket_t fd, short what, void *acceptor) {
    for (int i = 0; i < ACCEPTS_PER_TURN && accept_one(acceptor); i++)
        continue;
}

/* One pass a few times a second costs less than moving a timer for each request. */
static void sweep(void *owner) {
    Server *server = owner;
    Time now = clock_now();
    LIST_EACH (link, &server->acceptors)
        event_add(&OWNER_OF(link, Acceptor, link)->event, NULL);
    LIST_EACH (link, &server->connections)
        connection_check(OWNER_OF(link, Connection, link), now);
    arrivals_expire(server, now);
    if (server->is_draining && now >= server->closes_idle_at) {
        server->closes_idle_at = NEVER; /* from here on, each response sets its own deadline */
        LIST_EACH (link, &server->connections)
            connection_drain(OWNER_OF(link, Connection, link));
    }
    timer_set(&server->sweep, sweep_interval);
}

static void reap(void *owner) {
    Server *server = owner;
    for (List *link; (link = list_take(&server->closed));)
        connection_free(OWNER_OF(link, Connection, link));
}

void server_start(Server *server) {
    list_init(&server->acceptors);
    list_init(&server->arrivals);
    list_init(&server->connections);
    list_init(&server->closed);
    task_init(&server->reaper, server->loop, reap, server);
    timer_init(&server->sweep, server->loop, sweep, server);
    timer_set(&server->sweep, sweep_interval);
}

void server_configure(Server *server, const ServerConfig *config, Tls *tls,
                      size_t connection_limit) {
    server->config = config;
    server->tls = tls;
    server->connection_limit = connection_limit;
}

bool server_listen(Server *server, int fd, bool secure) {
    Acceptor *acceptor = malloc(sizeof *acceptor);
    if (!acceptor)
        return false;
    *acceptor = (Acceptor){.server = server, .secure = secure};
    list_append(&server->acceptors, &acceptor->link);
    event_assign(&acceptor->event, loop_events(server->loop), fd, EV_READ | EV_PERSIST,
                 on_acceptable, acceptor);
    return event_add(&acceptor->event, NULL) == 0;
}

void server_drain(Server *server) {
    server->is_draining = true;
    server->closes_idle_at = clock_now() + TRANSIT_TIME;
    for (List *link; (link = list_take(&server->acceptors));) {
        Acceptor *acceptor = OWNER_OF(link, Acceptor, link);
        /* Closing would reset the clients that the kernel has already let in. */
        for (int i = 0; i < SOMAXCONN && accept_one(acceptor); i++)
            continue;
        event_del(&acceptor->event);
        close(event_get_fd(&acceptor->event));
        free(acceptor);
    }
    sweep(server);
}

void server_close_all(Server *server) {
    arrivals_expire(server, NEVER);
    LIST_EACH (link, &server->connections)
        connection_abort(OWNER_OF(link, Connection, link), true);
    reap(server);
}
