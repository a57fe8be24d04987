#include "origin/channel.h"

#include "base/machine.h"

#include <assert.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum { KEEPALIVE_SECONDS = 60 };

/* A socket that cannot be watched is left to its owner's deadline. */
static void watch(Channel *channel) {
    bool writes = channel->state == CHANNEL_CONNECTING || channel->state == CHANNEL_BLOCKED;
    bool reads = channel->state >= CHANNEL_OPEN && channel->is_reading;
    socket_watch(&channel->socket, (short)((reads ? EV_READ : 0) | (writes ? EV_WRITE : 0)));
}

static void move(Channel *channel, ChannelState state) {
    static const unsigned legal[] = {
        [CHANNEL_CONNECTING] = STATE(CHANNEL_OPEN),
        [CHANNEL_SHAKING_HANDS] = STATE(CHANNEL_OPEN),
        [CHANNEL_OPEN] =
            STATE(CHANNEL_SHAKING_HANDS) | STATE(CHANNEL_BLOCKED) | STATE(CHANNEL_MUTE),
        [CHANNEL_BLOCKED] = STATE(CHANNEL_OPEN) | STATE(CHANNEL_MUTE),
        [CHANNEL_MUTE] = 0,
    };
    MACHINE_MOVE(channel->state, state, legal);
    watch(channel);
}

static SendResult note_result(Channel *channel, SendResult result) {
    ChannelState state = result == SEND_WHOLE     ? CHANNEL_OPEN
                         : result == SEND_BLOCKED ? CHANNEL_BLOCKED
                                                  : CHANNEL_MUTE;
    if (state != channel->state)
        move(channel, state);
    return result;
}

static void on_step(void *owner, const char *fault) {
    Channel *channel = owner;
    if (!fault)
        move(channel, CHANNEL_OPEN);
    channel->events->on_step(channel->owner, fault);
}

static void on_event(evutil_socket_t fd, short what, void *context) {
    Channel *channel = context;
    if (channel->state == CHANNEL_CONNECTING) {
        int error = 0;
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
        on_step(channel, error ? strerror(error) : NULL);
        return;
    }
    if (channel->state == CHANNEL_SHAKING_HANDS) {
        libcurl_shake(channel->session);
        return;
    }
    if (channel->state == CHANNEL_BLOCKED && (what & EV_WRITE))
        note_result(channel, channel->session ? libcurl_flush(channel->session)
                                              : socket_flush(&channel->socket));
    /* Most pauses end before more has come, and then epoll need never hear of them. */
    if (!channel->is_reading)
        watch(channel);
    channel->events->on_ready(channel->owner, channel->is_reading && (what & EV_READ));
}

static void read_on(void *owner) {
    Channel *channel = owner;
    on_event(channel->socket.fd, EV_READ, channel);
}

static void tune(int fd) {
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
}

int channel_connect(Channel *channel, Loop *loop, const Address *address) {
    int family = address->storage.ss_family;
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    if (family != AF_UNIX)
        tune(fd);
    if (connect(fd, (const struct sockaddr *)&address->storage, address->size) != 0 &&
        errno != EINPROGRESS) {
        int error = errno;
        close(fd);
        return error;
    }
    socket_init(&channel->socket, loop, fd, on_event, channel);
    task_init(&channel->read_on, loop, read_on, channel);
    channel->state = CHANNEL_CONNECTING;
    channel->is_reading = true;
    watch(channel);
    return 0;
}

bool channel_shake_hands(Channel *channel, CurlContext *context, const UpstreamConfig *upstream,
                         const Endpoint *endpoint) {
    move(channel, CHANNEL_SHAKING_HANDS);
    socket_forget(&channel->socket);
    channel->session =
        libcurl_start(context, &channel->socket, upstream, endpoint, on_step, channel);
    return channel->session != NULL;
}

SendResult channel_send(Channel *channel, const Sending *sending, size_t *body_sent) {
    assert(channel->state == CHANNEL_OPEN);
    return note_result(channel, channel->session
                                    ? libcurl_send(channel->session, sending, body_sent)
                                    : socket_send(&channel->socket, sending, body_sent));
}

static void read_on_if_held(Channel *channel) {
    if (channel->session && channel->may_hold_input)
        task_post(&channel->read_on);
}

ssize_t channel_receive(Channel *channel, char *bytes, size_t room, const char **fault) {
    ssize_t size;
    if (channel->session) {
        size = libcurl_receive(channel->session, bytes, room, &channel->may_hold_input);
    } else {
        size = socket_receive(&channel->socket, bytes, room);
        channel->may_hold_input = size == (ssize_t)room;
    }
    *fault = NULL;
    if (size < 0 && errno != EAGAIN && errno != EINTR)
        *fault = channel->session ? libcurl_fault(channel->session) : strerror(errno);
    read_on_if_held(channel);
    return size;
}

void channel_set_reading(Channel *channel, bool is_reading) {
    channel->is_reading = is_reading;
    if (!is_reading)
        return;
    watch(channel);
    read_on_if_held(channel);
}

void channel_close(Channel *channel) {
    socket_forget(&channel->socket);
    if (channel->session) {
        task_cancel(&channel->read_on);
        libcurl_end(channel->session);
    } else {
        close(channel->socket.fd);
    }
    buffer_free(&channel->socket.unsent);
}
