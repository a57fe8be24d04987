/* The Relay of redis.h: a thread for each direction of each connection. */
#include "harness/redis.h"

#include "harness/wire.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

enum { PACKET_SIZE = 64 << 10, PACKETS_MAX = 128 };

typedef struct {
    Time due;
    size_t size;
    char bytes[PACKET_SIZE];
} Packet;

typedef struct {
    Relay *relay;
    int from, to, direction;
    int64_t carried;
    Time sent_until; /* when its last packet has had its turn on the line */
    size_t first, end;
    Packet packets[PACKETS_MAX];
} Lane;

static Time take_turn(Lane *lane, size_t size) {
    Relay *relay = lane->relay;
    Time duration = relay->megabits ? (Time)size * 8 / relay->megabits : 0;
    Time busy_until = relay->busy_until[lane->direction];
    do
        lane->sent_until = MAX(busy_until, clock_now()) + duration;
    while (!atomic_compare_exchange_weak(&relay->busy_until[lane->direction], &busy_until,
                                         lane->sent_until));
    return lane->sent_until;
}

static bool take_packet(Lane *lane, bool is_lost) {
    Packet *packet = &lane->packets[lane->end % PACKETS_MAX];
    ssize_t size = recv(lane->from, packet->bytes, PACKET_SIZE, 0);
    if (size > 0 && !is_lost) {
        packet->size = (size_t)size;
        packet->due = take_turn(lane, packet->size) + lane->relay->delay;
        lane->end++;
    }
    return size > 0;
}

static bool deliver(Lane *lane) {
    Relay *relay = lane->relay;
    for (; lane->first < lane->end; lane->first++) {
        const Packet *packet = &lane->packets[lane->first % PACKETS_MAX];
        if (packet->due > clock_now())
            return true;
        lane->carried += (int64_t)packet->size;
        for (int waits = 0; relay->stalls_after && lane->carried > relay->stalls_after;
             usleep(1000))
            relay->stalled += waits++ == 0;
        if (send(lane->to, packet->bytes, packet->size, MSG_NOSIGNAL) != (ssize_t)packet->size)
            return false;
    }
    lane->first = lane->end = 0;
    return true;
}

static void *run_lane(void *context) {
    Lane *lane = context;
    /* A connection that has lost bytes stays silent. */
    for (bool is_lost = false; deliver(lane);) {
        bool has_room =
            lane->end - lane->first < PACKETS_MAX && lane->sent_until < clock_now() + 2000;
        struct pollfd from = {has_room ? lane->from : -1, POLLIN};
        is_lost |= poll(&from, 1, lane->end ? 1 : 10) > 0 && lane->relay->state == LINK_SILENT;
        if (lane->relay->state == LINK_CUT || (from.revents && !take_packet(lane, is_lost)))
            break;
    }
    shutdown(lane->from, SHUT_RDWR);
    shutdown(lane->to, SHUT_RDWR);
    close(lane->from);
    close(lane->to);
    free(lane);
    return NULL;
}

static void start_lane(Relay *relay, const Wire *from, const Wire *to, int direction) {
    Lane *lane = malloc(sizeof *lane);
    REQUIRE(lane, "out of memory");
    memset(lane, 0, offsetof(Lane, packets));
    lane->relay = relay;
    lane->direction = direction;
    lane->from = fcntl(from->fd, F_DUPFD_CLOEXEC, 0);
    lane->to = fcntl(to->fd, F_DUPFD_CLOEXEC, 0);
    in_background(run_lane, lane);
}

static void *run_relay(void *context) {
    Relay *relay = context;
    for (int fd; (fd = accept4(relay->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0; scratch_reset()) {
        Wire *near = wire_of(fd);
        Wire *far = wire_try(relay->target);
        if (far) {
            start_lane(relay, near, far, 0);
            start_lane(relay, far, near, 1);
            close(far->fd);
        }
        close(fd);
    }
    return NULL;
}

Relay *relay_start(const RedisServer *server) {
    Relay *relay = scratch(sizeof *relay);
    relay->port = reserve_port();
    relay->target = server->port;
    relay->listener = listen_on(relay->port);
    relay->url = format("redis://127.0.0.1:%d", relay->port);
    in_background(run_relay, relay);
    return relay;
}
