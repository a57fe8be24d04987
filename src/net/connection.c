#include "net/connection.h"

#include "base/metrics.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { SEALED_AT_ONCE = 128 * 1024 };

static const Time linger_time = 2 * SECOND;

static void update_interest(Connection *connection) {
    bool reads = (connection->is_reading || connection->is_closing) && !connection->input_ended;
    short interest = (short)((reads ? EV_READ : 0) | (connection->is_blocked ? EV_WRITE : 0));
    if (!connection->is_closed && !socket_watch(&connection->socket, interest))
        connection_abort(connection, true);
}

void connection_set_reading(Connection *connection, bool is_reading) {
    if (connection->is_reading != is_reading) {
        connection->is_reading = is_reading;
        update_interest(connection);
    }
}

void connection_wake(Connection *connection) {
    if (!connection->is_closed)
        socket_wake(&connection->socket);
}

void connection_abort(Connection *connection, bool reset) {
    if (connection->is_closed)
        return;
    connection->is_closed = true;
    socket_forget(&connection->socket);
    if (reset)
        setsockopt(connection->socket.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    close(connection->socket.fd);
    list_remove(&connection->link);
    list_append(&connection->server->closed, &connection->link);
    task_post(&connection->server->reaper);
}

void connection_free(Connection *connection) {
    Server *server = connection->server;
    connection->events->free(connection->codec);
    tls_session_free(connection->tls);
    buffer_free(&connection->socket.unsent);
    free(connection);
    --*server->connection_count;
    metric_add(METRIC_CONNECTIONS, -server->is_counted);
}

static void become_blocked(Connection *connection) {
    connection->is_blocked = true;
    connection->stalled_until = clock_now() + connection->server->config->stall_timeout;
    connection->queued = 0;
    update_interest(connection);
}

static size_t send_raw(Connection *connection, Text before, Text body, Text after) {
    size_t sent;
    SendResult result = socket_send(
        &connection->socket,
        &(Sending){before, body, after, connection->is_blocked, connection->closes_next}, &sent);
    if (result == SEND_BROKEN || result == SEND_NO_MEMORY)
        connection_abort(connection, result == SEND_NO_MEMORY);
    else if (result == SEND_BLOCKED && !connection->is_blocked)
        become_blocked(connection);
    return sent;
}

static void send_sealed(Connection *connection) {
    Buffer *sealed = &connection->server->sealed;
    if (sealed->failed)
        connection_abort(connection, true);
    else if (sealed->size && !connection->is_closed)
        send_raw(connection, buffer_text(sealed), TEXT(""), TEXT(""));
    buffer_clear(sealed);
}

/* Sealed bytes cannot be taken back, so only a little is sealed ahead of a slow client. */
static size_t send_secure(Connection *connection, Text before, Text body, Text after) {
    size_t sent = 0;
    do {
        Text piece =
            text_first(text_after(body, sent), connection->is_blocked ? 0 : SEALED_AT_ONCE);
        sent += piece.size;
        if (!tls_seal(connection->tls,
                      (Text[]){before, piece, sent == body.size ? after : TEXT("")}, 3))
            connection_abort(connection, true);
        send_sealed(connection);
        before = TEXT("");
    } while (sent < body.size && !connection->is_blocked && !connection->is_closed);
    return sent;
}

size_t connection_send(Connection *connection, Text before, Text body, Text after) {
    if (connection->is_closed || connection->is_closing)
        return 0;
    return (connection->tls ? send_secure : send_raw)(connection, before, body, after);
}

static void finish_closing(Connection *connection) {
    if (connection->must_linger && !connection->input_ended) {
        shutdown(connection->socket.fd, SHUT_WR);
        connection->deadline = clock_now() + linger_time;
        update_interest(connection);
    } else {
        connection_abort(connection, false);
    }
}

void connection_close(Connection *connection, bool linger) {
    if (connection->is_closed || connection->is_closing)
        return;
    if (connection->tls) {
        tls_say_goodbye(connection->tls);
        send_sealed(connection);
    }
    connection->is_closing = true;
    connection->must_linger = linger;
    connection->deadline = NEVER;
    if (!connection->is_blocked && !connection->is_closed)
        finish_closing(connection);
}

static bool is_open(const Connection *connection) {
    return !connection->is_closed && !connection->is_closing;
}

static void end_input(Connection *connection) {
    connection->input_ended = true;
    update_interest(connection);
    if (is_open(connection))
        connection->events->on_input_ended(connection->codec);
    else if (!connection->is_blocked)
        connection_abort(connection, false);
}

static void refuse_plain_http(Connection *connection) {
    send_raw(connection,
             TEXT("HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\nThis port takes https.\n"),
             TEXT(""), TEXT(""));
    connection_close(connection, true);
}

static void receive_secure(Connection *connection, Text input) {
    char *plain = connection->server->plain;
    for (int size = 1; size > 0 && is_open(connection);) {
        size = tls_unseal(connection->tls, &input, plain, READ_SIZE);
        send_sealed(connection);
        if (size > 0 && is_open(connection))
            connection->events->on_data(connection->codec, (Text){plain, (size_t)size});
        else if (size == TLS_ENDED)
            end_input(connection);
        else if (size == TLS_PLAIN_HTTP)
            refuse_plain_http(connection);
        else if (size == TLS_BROKEN)
            connection_abort(connection, false);
    }
}

static void receive(Connection *connection) {
    char *input = connection->server->input;
    __builtin_prefetch(connection->codec);
    __builtin_prefetch((char *)connection->codec + 3 * (size_t)CACHE_LINE);
    ssize_t size = socket_receive(&connection->socket, input, READ_SIZE);
    if (size == 0)
        end_input(connection);
    else if (size < 0 && errno != EAGAIN && errno != EINTR)
        connection_abort(connection, false);
    else if (size > 0 && !connection->is_closing && connection->tls)
        receive_secure(connection, (Text){input, (size_t)size});
    else if (size > 0 && !connection->is_closing)
        connection->events->on_data(connection->codec, (Text){input, (size_t)size});
}

static void flush(Connection *connection) {
    size_t unsent = connection->socket.unsent.size;
    SendResult result = socket_flush(&connection->socket);
    if (result == SEND_BROKEN)
        connection_abort(connection, false);
    else if (connection->socket.unsent.size < unsent)
        become_blocked(connection);
    if (result != SEND_WHOLE)
        return;
    bool was_blocked = connection->is_blocked;
    connection->is_blocked = false;
    if (!connection->is_closing)
        connection->events->on_writable(connection->codec);
    else if (was_blocked)
        finish_closing(connection);
}

static void on_event(evutil_socket_t fd, short what, void *context) {
    Connection *connection = context;
    if (what & EV_WRITE)
        flush(connection);
    if ((what & EV_READ) && !connection->is_closed)
        receive(connection);
    update_interest(connection);
}

bool connection_open(Server *server, int fd, Ip peer, bool secure, CodecStart start_codec) {
    Connection *connection = malloc(sizeof *connection);
    if (!connection)
        return false;
    *connection = (Connection){.server = server, .peer = peer, .is_reading = true};
    if ((secure && !(connection->tls = tls_open(server->tls, &server->sealed))) ||
        !start_codec(connection)) {
        tls_session_free(connection->tls);
        free(connection);
        return false;
    }
    ++*server->connection_count;
    metric_add(METRIC_CONNECTIONS, server->is_counted);
    list_append(&server->connections, &connection->link);
    socket_init(&connection->socket, server->loop, fd, on_event, connection);
    /* The request has often arrived already, and may be over before epoll needs to know of it. */
    on_event(fd, EV_READ, connection);
    return true;
}

void connection_check_reset(Connection *connection) {
    int error = 0;
    socklen_t size = sizeof error;
    if (!connection->is_closed &&
        getsockopt(connection->socket.fd, SOL_SOCKET, SO_ERROR, &error, &size) == 0 && error)
        connection_abort(connection, false);
}

/* The kernel reports room only once much of its buffer is free, so a slow reader looks stalled. */
static void check_stall(Connection *connection, Time now) {
    int queued = 0;
    ioctl(connection->socket.fd, SIOCOUTQ, &queued);
    if (connection->queued && queued != connection->queued)
        connection->stalled_until = now + connection->server->config->stall_timeout;
    connection->queued = queued;
    if (now >= connection->stalled_until)
        connection_abort(connection, true);
}

void connection_check(Connection *connection, Time now) {
    /* A socket that is not being read reports nothing by itself. */
    if (!(connection->socket.interest & EV_READ))
        connection_check_reset(connection);
    if (connection->is_blocked && !connection->is_closed)
        check_stall(connection, now);
    if (now < connection->deadline || connection->is_closed)
        return;
    if (connection->is_closing)
        connection_abort(connection, false);
    else
        connection->events->on_deadline(connection->codec, now);
}

void connection_drain(Connection *connection) {
    /* A request may be waiting in the kernel. */
    if (connection->socket.interest & EV_READ)
        on_event(connection->socket.fd, EV_READ, connection);
    if (is_open(connection))
        connection->events->on_drain(connection->codec);
}
