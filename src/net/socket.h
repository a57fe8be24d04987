/* A non-blocking socket on a loop, towards a client or an origin: its place in epoll, and the bytes
 * that it could not take at once. It lives inside its owner, on the loop's thread. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"

typedef struct {
    int fd;
    short interest;
    Buffer unsent;
    struct event event;
} Socket;

void socket_init(Socket *socket, Loop *loop, int fd, event_callback_fn on_event, void *owner);
/* Costs nothing if `interest` is as it was. False if epoll refuses. */
bool socket_watch(Socket *socket, short interest);
/* Brings an EV_WRITE event later in this turn of the loop. */
void socket_wake(Socket *socket);
/* Ends all events, and leaves the descriptor open. */
void socket_forget(Socket *socket);

/* As recv. */
ssize_t socket_receive(const Socket *socket, char *bytes, size_t room);

typedef enum { SEND_WHOLE, SEND_BLOCKED, SEND_BROKEN, SEND_NO_MEMORY } SendResult;

typedef struct {
    Text before, body, after;
    bool only_queues; /* the socket is known to be full */
    bool has_more;    /* hold the packet back for what follows */
} Sending;

/* Says how much of the body went. What is left of `before` is copied to `unsent`, and so is what is
 * left of `after` once all of the body has gone. */
SendResult socket_send(Socket *socket, const Sending *sending, size_t *body_sent);
/* Goes on with `unsent`. */
SendResult socket_flush(Socket *socket);
