#include "daemon/listeners.h"

#include "base/log.h"
#include "net/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { SYSTEMD_FIRST_FD = 3 };

typedef enum { FOR_CLIENTS, FOR_TLS, FOR_ADMIN, FOR_NOTHING } Purpose;
/* A unix socket's file is its owner's to remove. */
typedef enum { OWNED_HERE, OWNED_BY_PREDECESSOR, OWNED_BY_SYSTEMD } Owner;

/* Those of one address lie side by side. */
typedef struct {
    int fd;
    Purpose purpose;
    Owner owner;
    Address address;
} Socket;

static Socket *first_of(const Listeners *listeners) {
    return (Socket *)(void *)listeners->sockets.at;
}

static size_t count_of(const Listeners *listeners) {
    return listeners->sockets.size / sizeof(Socket);
}

static void add(Listeners *listeners, Socket socket) {
    buffer_add(&listeners->sockets, (Text){(const char *)&socket, sizeof socket});
}

void listeners_inherit(Listeners *listeners, int fd, bool is_systemds) {
    Socket socket = {fd, FOR_NOTHING, is_systemds ? OWNED_BY_SYSTEMD : OWNED_BY_PREDECESSOR};
    if (listener_adopt(fd, &socket.address))
        add(listeners, socket);
    else
        log_warning("the inherited descriptor %d is not a listening stream socket", fd);
}

void listeners_inherit_from_systemd(Listeners *listeners) {
    int64_t pid;
    int64_t count;
    if (!text_to_number(text_of(getenv("LISTEN_PID")), &pid) || pid != getpid() ||
        !text_to_number(text_of(getenv("LISTEN_FDS")), &count))
        return;
    for (int i = 0; i < MIN(count, 1024); i++)
        listeners_inherit(listeners, SYSTEMD_FIRST_FD + i, true);
    unsetenv("LISTEN_PID");
    unsetenv("LISTEN_FDS");
}

/* systemd's `ListenStream=80` is one socket for every address, so the port alone decides. */
static bool claim(Listeners *listeners, const Address *address, Purpose purpose) {
    bool is_found = false;
    for (size_t i = 0; i < count_of(listeners); i++) {
        Socket *socket = first_of(listeners) + i;
        bool matches = socket->owner == OWNED_BY_SYSTEMD
                           ? listener_has_port_of(&socket->address, address)
                           : listener_is_at(&socket->address, address);
        if (matches && (socket->purpose == FOR_NOTHING ||
                        (socket->purpose == purpose && socket->owner == OWNED_BY_SYSTEMD))) {
            socket->purpose = purpose;
            is_found = true;
        }
    }
    return is_found;
}

static const char *remedy_for(const Listeners *listeners, const Address *address, Purpose purpose) {
    static const char *const remedies[] = {"choose another address with --listen",
                                           "choose another address with listen_tls",
                                           "choose another address with --admin"};
    for (size_t i = 0; i < count_of(listeners); i++) {
        const Socket *socket = first_of(listeners) + i;
        if (socket->owner == OWNED_BY_PREDECESSOR && socket->purpose == FOR_NOTHING &&
            listener_has_port_of(&socket->address, address))
            return "the old process has that port on another IP address, so stop corral and start "
                   "it again";
    }
    return remedies[purpose];
}

static bool open_one(Listeners *listeners, Text name, Purpose purpose, Buffer *errors) {
    Address address;
    int fds[WORKERS_MAX];
    address_parse(name, &address);
    if (claim(listeners, &address, purpose))
        return true;
    size_t count =
        purpose == FOR_ADMIN || address.storage.ss_family == AF_UNIX ? 1 : listeners->workers;
    if (!listener_open(&address, fds, count)) {
        buffer_format(errors, "cannot listen on %s: %s; %s\n", name.at, strerror(errno),
                      remedy_for(listeners, &address, purpose));
        return false;
    }
    for (size_t i = 0; i < count; i++)
        add(listeners, (Socket){fds[i], purpose, OWNED_HERE, address});
    return true;
}

static bool open_all(Listeners *listeners, const Words *names, Purpose purpose, Buffer *errors) {
    for (size_t i = 0; i < names->count; i++)
        if (!open_one(listeners, names->items[i], purpose, errors))
            return false;
    return true;
}

static bool is_spare(const Socket *socket) {
    return socket->owner == OWNED_BY_SYSTEMD && socket->purpose == FOR_NOTHING;
}

/* systemd's other sockets serve clients, and take the place of the default address. */
bool listeners_open(Listeners *listeners, const Config *config, size_t workers, Buffer *errors) {
    const ServerConfig *server = &config->server;
    listeners->workers = workers;
    if (!open_all(listeners, &server->listen_tls, FOR_TLS, errors) ||
        !open_all(listeners, &config->admin.listen, FOR_ADMIN, errors))
        return false;
    bool has_spare = false;
    for (size_t i = 0; i < count_of(listeners); i++)
        has_spare |= is_spare(first_of(listeners) + i);
    if (!(has_spare && server->has_default_listen) &&
        !open_all(listeners, &server->listen, FOR_CLIENTS, errors))
        return false;
    for (size_t i = 0; i < count_of(listeners); i++)
        if (is_spare(first_of(listeners) + i))
            first_of(listeners)[i].purpose = FOR_CLIENTS;
    return !listeners->sockets.failed;
}

static void close_socket(Socket *socket, bool removes_file) {
    if (socket->fd < 0)
        return;
    if (removes_file && socket->owner == OWNED_HERE)
        listener_remove(&socket->address);
    close(socket->fd);
    socket->fd = -1;
}

/* A predecessor may have had more workers or fewer. Every socket needs a worker, since the kernel
 * has queued connections on it, and every worker needs a socket. */
static bool share_out(const Socket *sockets, size_t count, size_t workers, Proxy *proxy) {
    for (size_t first = 0; first < count; first += workers) {
        int fds[WORKERS_MAX];
        for (size_t i = 0; i < workers; i++)
            if ((fds[i] = fcntl(sockets[(first + i) % count].fd, F_DUPFD_CLOEXEC, 0)) < 0)
                return false;
        if (!proxy_listen(proxy, fds, sockets->purpose == FOR_TLS))
            return false;
    }
    return true;
}

static bool serve_admin(const Socket *sockets, size_t count, Admin *admin) {
    for (size_t i = 0; i < count; i++) {
        int fd = fcntl(sockets[i].fd, F_DUPFD_CLOEXEC, 0);
        if (fd < 0 || !admin_listen(admin, fd, &sockets[i].address))
            return false;
    }
    return true;
}

static bool serve(const Socket *sockets, size_t count, size_t workers, Proxy *proxy, Admin *admin) {
    static const char *const services[] = {"clients", "clients with TLS", "status and metrics"};
    if (!(sockets->purpose == FOR_ADMIN ? serve_admin(sockets, count, admin)
                                        : share_out(sockets, count, workers, proxy)))
        return false;
    BUFFER_ON_STACK(name, 128);
    listener_add_name(&name, &sockets->address);
    log_info("serving %s on %s", services[sockets->purpose], buffer_string(&name));
    buffer_free(&name);
    return true;
}

bool listeners_serve(Listeners *listeners, Proxy *proxy, Admin *admin) {
    Socket *sockets = first_of(listeners);
    for (size_t i = 0; i < count_of(listeners); i++) {
        if (sockets[i].owner == OWNED_BY_PREDECESSOR)
            sockets[i].owner = OWNED_HERE;
        if (sockets[i].purpose == FOR_NOTHING)
            close_socket(&sockets[i], true);
    }
    for (size_t first = 0, end = 0; first < count_of(listeners); first = end) {
        while (end < count_of(listeners) &&
               listener_is_at(&sockets[end].address, &sockets[first].address))
            end++;
        if (sockets[first].fd >= 0 &&
            !serve(sockets + first, end - first, listeners->workers, proxy, admin))
            return false;
    }
    return true;
}

void listeners_each_socket(const Listeners *listeners,
                           void (*visit)(void *context, int fd, bool is_systemds), void *context) {
    const Socket *sockets = first_of(listeners);
    for (size_t i = 0; i < count_of(listeners); i++)
        if (sockets[i].fd >= 0)
            visit(context, sockets[i].fd, sockets[i].owner == OWNED_BY_SYSTEMD);
}

Time listeners_prepare_to_close(Listeners *listeners) {
    bool must_wait = false;
    for (size_t i = 0; i < count_of(listeners); i++) {
        const Socket *socket = first_of(listeners) + i;
        if (socket->owner == OWNED_HERE && socket->purpose != FOR_ADMIN)
            must_wait |= listener_stop_deferring(socket->fd, &socket->address);
    }
    return must_wait ? DEFERRAL_TIME_MAX : 0;
}

void listeners_close(Listeners *listeners, bool of_admin) {
    for (size_t i = 0; i < count_of(listeners); i++)
        if ((first_of(listeners)[i].purpose == FOR_ADMIN) == of_admin)
            close_socket(first_of(listeners) + i, true);
}

void listeners_give_up(Listeners *listeners) {
    for (size_t i = 0; i < count_of(listeners); i++)
        close_socket(first_of(listeners) + i, false);
}
