#include "net/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { BACKLOG = 65535 };

static int close_failed(int fd) {
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

static int open_bound(const Address *address, bool shares_port) {
    int family = address->storage.ss_family;
    int on = 1;
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (family != AF_UNIX) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
        /* A connection then comes with its request, which saves a turn of the loop. */
        setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &on, sizeof on);
    }
    if (family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
    if (shares_port)
        setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
    return bind(fd, (const struct sockaddr *)&address->storage, address->size) == 0
               ? fd
               : close_failed(fd);
}

static int open_listening(const Address *address, bool shares_port) {
    int fd = open_bound(address, shares_port);
    return fd < 0 || listen(fd, BACKLOG) == 0 ? fd : close_failed(fd);
}

static const char *path_of(const Address *address) {
    return ((const struct sockaddr_un *)&address->storage)->sun_path;
}

void listener_remove(const Address *address) {
    if (address->storage.ss_family == AF_UNIX)
        unlink(path_of(address));
}

/* A crash leaves the socket's file behind, with nobody listening. */
static void remove_if_dead(const Address *address) {
    struct stat status;
    if (lstat(path_of(address), &status) != 0 || !S_ISSOCK(status.st_mode))
        return;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(fd, (const struct sockaddr *)&address->storage, address->size) != 0 &&
        errno == ECONNREFUSED)
        listener_remove(address);
    close(fd);
}

bool listener_open(const Address *address, int *fds, size_t count) {
    bool is_unix = address->storage.ss_family == AF_UNIX;
    bool shares_port = !is_unix && count > 1;
    if (is_unix)
        remove_if_dead(address);
    if (shares_port) {
        /* SO_REUSEPORT would silently share the port with another daemon, so ask without it first.
         */
        int probe = open_bound(address, false);
        if (probe < 0)
            return false;
        close(probe);
    }
    for (size_t i = 0; i < count; i++) {
        fds[i] =
            i && is_unix ? fcntl(fds[0], F_DUPFD_CLOEXEC, 0) : open_listening(address, shares_port);
        if (fds[i] < 0)
            return false;
    }
    return true;
}

static int option_of(int fd, int name) {
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

bool listener_adopt(int fd, Address *address) {
    *address = (Address){.size = sizeof address->storage};
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 && option_of(fd, SO_ACCEPTCONN) &&
           option_of(fd, SO_TYPE) == SOCK_STREAM && fcntl(fd, F_SETFL, O_NONBLOCK) == 0 &&
           getsockname(fd, (struct sockaddr *)&address->storage, &address->size) == 0;
}

/* It lies at the same place in both families. */
static int port_of(const Address *address) {
    return ntohs(((const struct sockaddr_in *)&address->storage)->sin_port);
}

static bool is_unix_address(const Address *address) {
    return address->storage.ss_family == AF_UNIX;
}

static bool has_handshakes(const Address *address) {
    struct {
        struct nlmsghdr head;
        struct inet_diag_req_v2 body;
    } query = {{sizeof query, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP},
               {.sdiag_family = (uint8_t)address->storage.ss_family,
                .sdiag_protocol = IPPROTO_TCP,
                .idiag_states = 1 << TCP_SYN_RECV,
                .id.idiag_sport = htons((uint16_t)port_of(address))}};
    struct nlmsghdr first = {0};
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0)
        return false;
    if (send(fd, &query, sizeof query, 0) > 0)
        recv(fd, &first, sizeof first, MSG_DONTWAIT);
    close(fd);
    return first.nlmsg_type == SOCK_DIAG_BY_FAMILY;
}

bool listener_stop_deferring(int fd, const Address *address) {
    return setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){0}, sizeof(int)) == 0 &&
           has_handshakes(address);
}

bool listener_has_port_of(const Address *bound, const Address *address) {
    if (is_unix_address(bound) != is_unix_address(address))
        return false;
    return is_unix_address(bound) ? strcmp(path_of(bound), path_of(address)) == 0
                                  : port_of(bound) == port_of(address);
}

bool listener_is_at(const Address *bound, const Address *address) {
    Ip first = address_ip(bound);
    Ip second = address_ip(address);
    return listener_has_port_of(bound, address) && IN6_ARE_ADDR_EQUAL(&first, &second);
}

void listener_add_name(Buffer *out, const Address *address) {
    char storage[IP_TEXT_SIZE];
    Ip bound = address_ip(address);
    Text ip = IN6_IS_ADDR_UNSPECIFIED(&bound) ? TEXT("::") : ip_print(bound, storage);
    if (is_unix_address(address))
        buffer_format(out, "unix:%s", path_of(address));
    else if (address->storage.ss_family == AF_INET)
        buffer_format(out, "%.*s:%d", TEXT_ARGS(ip), port_of(address));
    else
        buffer_format(out, "[%.*s]:%d", TEXT_ARGS(ip), port_of(address));
}
