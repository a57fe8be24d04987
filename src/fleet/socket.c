#include "fleet/socket.h"

#include "net/resolver.h"

#include <assert.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <unistd.h>

typedef enum { SOCKET_RESOLVING, SOCKET_CONNECTING, SOCKET_SECURING, SOCKET_OPEN } SocketState;

struct RedisSocket {
    SocketState state;
    const LinkContext *context;
    const RedisSocketEvents *events;
    void *owner;
    ServerNames names;
    Task resolved;
    NameQuery query;
    NameAnswer answer;
    size_t first_address, tries;
    int fd;
    SSL *ssl;
    struct event readable, writable;
    char text[];
};

static void move(RedisSocket *self, SocketState to) {
    assert(to > self->state);
    self->state = to;
}

static void fail(RedisSocket *self, const char *cause) {
    self->events->on_failure(self->owner, cause);
}

static void close_socket(RedisSocket *self) {
    if (self->fd < 0)
        return;
    event_del(&self->readable);
    event_del(&self->writable);
    close(self->fd);
    self->fd = -1;
}

/* NULL if the call that gave `result`, and moved nothing, only has to wait. */
static const char *fault_of(RedisSocket *self, int result) {
    int error = result < 0 ? errno : 0;
    if (self->ssl) {
        int want = SSL_get_error(self->ssl, result);
        if (want == SSL_ERROR_WANT_WRITE)
            event_add(&self->writable, NULL);
        if (want == SSL_ERROR_WANT_READ || want == SSL_ERROR_WANT_WRITE)
            return NULL;
        const char *fault = redis_tls_fault(self->ssl);
        ERR_clear_error();
        if (fault)
            return fault;
    } else if (error == EAGAIN || error == EINTR) {
        return NULL;
    }
    return error ? strerror(error) : "the connection was closed";
}

static void become_open(RedisSocket *self) {
    move(self, SOCKET_OPEN);
    redis_socket_wake(self);
}

static void secure(RedisSocket *self) {
    ERR_clear_error();
    int result = SSL_connect(self->ssl);
    const char *fault = result == 1 ? NULL : fault_of(self, result);
    if (fault)
        fail(self, fault);
    else if (result == 1 && !redis_tls_is_for(self->ssl, &self->names))
        fail(self, "hostname mismatch: the certificate is for none of this server's names");
    else if (result == 1)
        become_open(self);
}

static void on_connected(RedisSocket *self) {
    SSL_CTX *tls = self->context->tls;
    setsockopt(self->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (event_add(&self->readable, NULL) != 0 ||
        (tls && !(self->ssl = redis_tls_start(tls, self->fd, &self->names)))) {
        fail(self, "out of memory");
    } else if (tls) {
        move(self, SOCKET_SECURING);
        secure(self);
    } else {
        become_open(self);
    }
}

static void on_event(evutil_socket_t fd, short what, void *owner);

static bool connect_to(RedisSocket *self, const Address *address) {
    struct event_base *events = loop_events(self->context->loop);
    self->fd = socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (self->fd < 0)
        return false;
    event_assign(&self->readable, events, self->fd, EV_READ | EV_PERSIST, on_event, self);
    event_assign(&self->writable, events, self->fd, EV_WRITE, on_event, self);
    return (connect(self->fd, (const struct sockaddr *)&address->storage, address->size) == 0 ||
            errno == EINPROGRESS) &&
           event_add(&self->writable, NULL) == 0;
}

/* `cause` is why the last address was of no use. */
static void try_next_address(RedisSocket *self, const char *cause) {
    const NameAnswer *answer = &self->answer;
    for (close_socket(self); self->tries < answer->count; close_socket(self)) {
        size_t index = (self->first_address + self->tries++) % answer->count;
        if (connect_to(self, &answer->addresses[index]))
            return;
        cause = strerror(errno);
    }
    fail(self, cause);
}

static void on_event(evutil_socket_t fd, short what, void *owner) {
    RedisSocket *self = owner;
    int error = 0;
    if (self->state == SOCKET_OPEN)
        (what & EV_READ ? self->events->on_readable : self->events->on_writable)(self->owner);
    else if (self->state == SOCKET_SECURING)
        secure(self);
    else if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) || error)
        try_next_address(self, strerror(error ? error : errno));
    else
        on_connected(self);
}

static void on_resolved(void *owner) {
    RedisSocket *self = owner;
    if (self->query.name)
        resolver_read(&self->query, &self->answer);
    move(self, SOCKET_CONNECTING);
    try_next_address(self, self->answer.fault);
}

/* A name is looked up for each connection, since a failover may have moved it. */
static void resolve(RedisSocket *self) {
    Text address = self->names.address;
    Text host = TEXT("");
    int port = 0;
    Ip ip;
    host_split(address, &host, &port);
    self->answer.fault = "its address cannot be looked up";
    if (text_starts(address, TEXT("unix:")) || ip_parse(host, &ip)) {
        self->answer.count = address_parse(address, self->answer.addresses);
    } else if (resolver_open(&self->query, host, port, &self->resolved)) {
        resolver_ask(&self->query, clock_now());
        return;
    }
    task_post(&self->resolved);
}

RedisSocket *redis_socket_open(const LinkContext *context, const Destination *destination,
                               const RedisSocketEvents *events, void *owner) {
    RedisSocket *self = malloc(sizeof *self + destination->address.size + destination->name.size);
    if (!self)
        return NULL;
    *self = (RedisSocket){.context = context,
                          .events = events,
                          .owner = owner,
                          .names.seeds = &context->config->seeds,
                          .first_address = destination->attempt,
                          .fd = -1};
    char *cursor = self->text;
    self->names.address = text_place(&cursor, destination->address);
    self->names.name = text_place(&cursor, destination->name);
    task_init(&self->resolved, context->loop, on_resolved, self);
    resolve(self);
    return self;
}

void redis_socket_close(RedisSocket *self) {
    if (!self)
        return;
    resolver_close(&self->query);
    task_cancel(&self->resolved);
    SSL_free(self->ssl);
    close_socket(self);
    free(self);
}

void redis_socket_wake(RedisSocket *self) {
    if (self->state == SOCKET_OPEN)
        event_active(&self->writable, EV_WRITE, 0);
}

size_t redis_socket_read(RedisSocket *self, char *bytes, size_t room, const char **fault) {
    if (self->state != SOCKET_OPEN)
        return 0;
    int size =
        self->ssl ? SSL_read(self->ssl, bytes, (int)room) : (int)recv(self->fd, bytes, room, 0);
    if (size <= 0)
        *fault = fault_of(self, size);
    return (size_t)MAX(size, 0);
}

size_t redis_socket_write(RedisSocket *self, Text bytes, const char **fault) {
    if (self->state != SOCKET_OPEN || !bytes.size)
        return 0;
    int size = self->ssl ? SSL_write(self->ssl, bytes.at, (int)bytes.size)
                         : (int)send(self->fd, bytes.at, bytes.size, MSG_NOSIGNAL);
    if (size <= 0)
        *fault = fault_of(self, size);
    if (size < (int)bytes.size)
        event_add(&self->writable, NULL);
    return (size_t)MAX(size, 0);
}
