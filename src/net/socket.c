#include "net/socket.h"

#include "base/arena.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { JOINED_SIZE_MAX = 4096 };

void socket_init(Socket *socket, Loop *loop, int fd, event_callback_fn on_event, void *owner) {
    socket->fd = fd;
    socket->interest = 0;
    socket->unsent = (Buffer){0};
    event_assign(&socket->event, loop_events(loop), fd, 0, on_event, owner);
}

bool socket_watch(Socket *socket, short interest) {
    struct event *event = &socket->event;
    if (interest == socket->interest)
        return true;
    /* Deleting an event also cancels its wake-up. */
    bool was_woken = event_pending(event, EV_WRITE, NULL);
    socket->interest = interest;
    event_del(event);
    event_assign(event, event_get_base(event), socket->fd, (short)(interest | EV_PERSIST),
                 event_get_callback(event), event_get_callback_arg(event));
    if (interest && event_add(event, NULL) != 0)
        return false;
    if (was_woken)
        socket_wake(socket);
    return true;
}

void socket_wake(Socket *socket) {
    event_active(&socket->event, EV_WRITE, 0);
}

void socket_forget(Socket *socket) {
    event_del(&socket->event);
    socket->interest = 0;
}

/* glibc's send and recv are points of thread cancellation, at two atomic operations each. */
static ssize_t send_bytes(int fd, Text bytes, int flags) {
    return syscall(SYS_sendto, (long)fd, bytes.at, bytes.size, (long)(flags | MSG_NOSIGNAL), NULL,
                   0L);
}

ssize_t socket_receive(const Socket *socket, char *bytes, size_t room) {
    return syscall(SYS_recvfrom, (long)socket->fd, bytes, room, 0L, NULL, NULL);
}

static ssize_t send_from_file(int fd, const Sending *sending, int file, off_t offset) {
    Text before = sending->before;
    ssize_t sent = before.size ? send_bytes(fd, before, MSG_MORE) : 0;
    if (sent != (ssize_t)before.size)
        return sent;
    ssize_t more = sendfile(fd, file, &offset, sending->body.size);
    return more < 0 && !sent ? more : sent + MAX(more, 0);
}

/* The kernel takes one buffer faster than a list of them, by more than a short copy costs. */
static ssize_t send_parts(int fd, const Sending *sending, size_t total) {
    const Text parts[] = {sending->before, sending->body, sending->after};
    int flags = MSG_NOSIGNAL | (sending->has_more ? MSG_MORE : 0);
    if (total == sending->before.size)
        return send_bytes(fd, sending->before, flags);
    if (total <= JOINED_SIZE_MAX) {
        BUFFER_ON_STACK(joined, JOINED_SIZE_MAX);
        for (size_t i = 0; i < COUNT(parts); i++)
            buffer_add(&joined, parts[i]);
        return send_bytes(fd, buffer_text(&joined), flags);
    }
    off_t offset;
    int file = sending->body.size >= ARENA_SIZE_MIN / 2 && !sending->after.size
                   ? arena_locate(sending->body.at, &offset)
                   : -1;
    if (file >= 0)
        return send_from_file(fd, sending, file, offset);
    struct iovec vectors[COUNT(parts)];
    for (size_t i = 0; i < COUNT(parts); i++)
        vectors[i] = (struct iovec){(void *)parts[i].at, parts[i].size};
    return sendmsg(fd, &(struct msghdr){.msg_iov = vectors, .msg_iovlen = COUNT(parts)}, flags);
}

static bool is_failure(ssize_t result) {
    return result < 0 && errno != EAGAIN && errno != EINTR;
}

SendResult socket_send(Socket *socket, const Sending *sending, size_t *body_sent) {
    size_t total = sending->before.size + sending->body.size + sending->after.size;
    ssize_t result = sending->only_queues || !total ? 0 : send_parts(socket->fd, sending, total);
    size_t sent = (size_t)MAX(result, 0);
    size_t past_before = sent - MIN(sent, sending->before.size);
    *body_sent = MIN(past_before, sending->body.size);
    if (sent == total)
        return SEND_WHOLE;
    if (is_failure(result))
        return SEND_BROKEN;
    buffer_add(&socket->unsent, text_after(sending->before, sent));
    if (past_before >= sending->body.size)
        buffer_add(&socket->unsent, text_after(sending->after, past_before - sending->body.size));
    return socket->unsent.failed ? SEND_NO_MEMORY : SEND_BLOCKED;
}

SendResult socket_flush(Socket *socket) {
    Buffer *unsent = &socket->unsent;
    ssize_t sent = unsent->size ? send_bytes(socket->fd, buffer_text(unsent), 0) : 0;
    if (is_failure(sent))
        return SEND_BROKEN;
    if (sent > 0)
        buffer_drop(unsent, (size_t)sent);
    return unsent->size ? SEND_BLOCKED : SEND_WHOLE;
}
