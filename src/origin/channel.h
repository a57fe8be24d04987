/* A stream of bytes to an origin: a socket of our own, with libcurl on top where it needs TLS or a
 * proxy's tunnel. Whatever is above it cannot tell which. It lives inside its owner, on one loop's
 * thread, and no event comes within a call. */
#pragma once

#include "origin/libcurl.h"

typedef enum {
    CHANNEL_CONNECTING,
    CHANNEL_SHAKING_HANDS,
    CHANNEL_OPEN,
    CHANNEL_BLOCKED, /* open, and unable to take more for now */
    CHANNEL_MUTE,    /* a send has failed, but an answer may still be there to read */
} ChannelState;

/* Each may close the channel. */
typedef struct {
    /* The connection is made, or the handshake is over; unless there is a `fault`. */
    void (*on_step)(void *owner, const char *fault);
    /* It may be possible to send again, and if `is_readable`, to receive. */
    void (*on_ready)(void *owner, bool is_readable);
} ChannelEvents;

typedef struct {
    /* Whoever uses the channel sets these. */
    const ChannelEvents *events;
    void *owner;

    ChannelState state;
    bool is_reading;
    bool may_hold_input; /* the last read did not find the end of what had come */
    CurlSession *session;
    Task read_on; /* for what TLS holds, which the socket will not announce */
    Socket socket;
} Channel;

/* Returns 0, or an errno; the channel then needs no closing. */
int channel_connect(Channel *channel, Loop *loop, const Address *address);
/* For a channel that has just connected. False without memory. */
bool channel_shake_hands(Channel *channel, CurlContext *context, const UpstreamConfig *upstream,
                         const Endpoint *endpoint);
/* For a channel that is open and no more. See socket_send; with TLS, only part of a long body may
 * go though the channel stays open. */
SendResult channel_send(Channel *channel, const Sending *sending, size_t *body_sent);
/* As recv, but a failure with `fault` left NULL only means that nothing has come. */
ssize_t channel_receive(Channel *channel, char *bytes, size_t room, const char **fault);
void channel_set_reading(Channel *channel, bool is_reading);
void channel_close(Channel *channel);
