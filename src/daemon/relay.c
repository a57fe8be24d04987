#include "daemon/relay.h"

#include "base/log.h"
#include "daemon/system.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { LIST_SIZE_MAX = 256 << 20, PATIENCE_SECONDS = 5 };

/* A list of purges follows it, and one byte answers it. An empty list is a farewell. */
typedef struct {
    uint64_t number, size;
} Header;

typedef struct {
    Relay *relay;
    Side side;
    Loop *loop;
    Task reader;
    pthread_mutex_t lock; /* for `link.out`, and for the end of the link */
    RelayLink link;
    atomic_bool is_linked, is_depended_on;
} Peer;

struct Relay {
    Cache *cache;
    RelayEvents events;
    Peer peers[2];
    Task reporter;
    pthread_mutex_t applying; /* never held while waiting for a peer; it guards the rest */
    Buffer unlogged;
    bool is_stopped;
};

static bool send_all(int fd, const void *bytes, size_t size) {
    for (Text rest = {bytes, size}; rest.size;) {
        ssize_t sent = send(fd, rest.at, rest.size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        rest = text_after(rest, (size_t)MAX(sent, 0));
    }
    return true;
}

static bool receive_all(int fd, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(fd, (char *)bytes + done, size - done, 0);
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += (size_t)MAX(got, 0);
    }
    return true;
}

void relay_pause_for(Relay *relay, Action action, void *owner) {
    pthread_mutex_lock(&relay->applying);
    action(owner);
    pthread_mutex_unlock(&relay->applying);
}

/* Under the peer's lock. `is_linked` falls last, so a purge that skips the link finds the journal
 * already here. */
static void end_link(Peer *peer) {
    Relay *relay = peer->relay;
    if (!peer->is_linked)
        return;
    shutdown(peer->link.in, SHUT_RDWR);
    shutdown(peer->link.out, SHUT_RDWR);
    if (atomic_exchange(&peer->is_depended_on, false)) {
        log_warning("the %s process is gone or stuck, and may have missed a purge or made one; "
                    "each entry is revalidated before its next use",
                    peer->side == PREDECESSOR ? "old" : "new");
        ledger_doubt(relay->cache->ledger, 0);
    }
    if (peer->side == PREDECESSOR)
        relay_pause_for(relay, relay->events.on_alone, relay->events.owner);
    peer->is_linked = false;
}

static void hang_up(Peer *peer) {
    pthread_mutex_lock(&peer->lock);
    end_link(peer);
    pthread_mutex_unlock(&peer->lock);
}

static void tell(Peer *peer, Text list, uint64_t number) {
    if (!peer->is_linked)
        return;
    Header header = {number, list.size};
    char answer;
    pthread_mutex_lock(&peer->lock);
    int fd = peer->link.out;
    if (peer->is_linked && !(send_all(fd, &header, sizeof header) &&
                             send_all(fd, list.at, list.size) && receive_all(fd, &answer, 1)))
        end_link(peer);
    pthread_mutex_unlock(&peer->lock);
}

/* The predecessor comes first, since its end brings the journal here. A successor comes last: one
 * that is linked after the check gets a cache which has the purge already. `from` is NULL for this
 * process's own. False if it has stopped. */
static bool spread(Relay *relay, const Peer *from, Text list, uint64_t number) {
    Peer *predecessor = &relay->peers[PREDECESSOR];
    Peer *successor = &relay->peers[SUCCESSOR];
    if (from != predecessor)
        tell(predecessor, list, number);
    pthread_mutex_lock(&relay->applying);
    bool is_running = !relay->is_stopped;
    if (is_running)
        cache_purge_here(relay->cache, list, number);
    if (from == predecessor && (!number || number == NUMBER_PENDING)) {
        buffer_add(&relay->unlogged, list);
        task_post(&relay->reporter);
    }
    pthread_mutex_unlock(&relay->applying);
    if (from != successor)
        tell(successor, list, number);
    return is_running;
}

static void route_purge(void *relay, Text list, uint64_t number) {
    if (list.size)
        spread(relay, NULL, list, number);
}

static bool read_message(Peer *peer, Buffer *list) {
    Header header;
    int fd = peer->link.in;
    if (!receive_all(fd, &header, sizeof header) || header.size > LIST_SIZE_MAX)
        return false;
    if (!header.size)
        peer->is_depended_on = false;
    else if (!buffer_reserve(list, header.size) || !receive_all(fd, list->at, header.size) ||
             !spread(peer->relay, peer, (Text){list->at, header.size}, header.number))
        return false;
    return send_all(fd, "", 1);
}

static void read_link(void *owner) {
    Buffer list = {0};
    while (read_message(owner, &list))
        continue;
    buffer_free(&list);
    hang_up(owner);
}

static void report_unlogged(void *owner) {
    /* A record of no known kind is read as everything. */
    static const char everything[PURGE_SIZE];
    Relay *relay = owner;
    pthread_mutex_lock(&relay->applying);
    Buffer list = relay->unlogged;
    relay->unlogged = (Buffer){0};
    pthread_mutex_unlock(&relay->applying);
    if (list.size || list.failed)
        relay->events.on_unlogged(relay->events.owner, list.failed ? (Text){everything, PURGE_SIZE}
                                                                   : buffer_text(&list));
    buffer_free(&list);
}

Relay *relay_new(Cache *cache, Loop *loop, RelayEvents events) {
    Relay *relay = malloc(sizeof *relay);
    if (!relay)
        return NULL;
    *relay = (Relay){.cache = cache, .events = events, .applying = PTHREAD_MUTEX_INITIALIZER};
    for (Side side = PREDECESSOR; side <= SUCCESSOR; side++)
        relay->peers[side] = (Peer){
            .relay = relay, .side = side, .link = {-1, -1}, .lock = PTHREAD_MUTEX_INITIALIZER};
    task_init(&relay->reporter, loop, report_unlogged, relay);
    cache->route_purge = route_purge;
    cache->router = relay;
    return relay;
}

static void close_link(void *owner) {
    Peer *peer = owner;
    pthread_mutex_lock(&peer->lock);
    close(peer->link.in);
    close(peer->link.out);
    peer->link = (RelayLink){-1, -1};
    pthread_mutex_unlock(&peer->lock);
}

bool relay_attach(Relay *relay, Side side, RelayLink link) {
    Peer *peer = &relay->peers[side];
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(link.out, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(link.out, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (!peer->loop)
        peer->loop = system_start_loop("corral-relay");
    pthread_mutex_lock(&peer->lock);
    peer->link = link;
    peer->is_linked = peer->loop != NULL;
    pthread_mutex_unlock(&peer->lock);
    if (!peer->loop) {
        close_link(peer);
        return false;
    }
    task_init(&peer->reader, peer->loop, read_link, peer);
    task_post(&peer->reader);
    return true;
}

void relay_detach(Relay *relay, Side side) {
    Peer *peer = &relay->peers[side];
    peer->is_depended_on = false;
    hang_up(peer);
    if (peer->loop)
        loop_call(peer->loop, close_link, peer);
}

bool relay_is_linked(Relay *relay, Side side) {
    return relay->peers[side].is_linked;
}

void relay_depend_on(Relay *relay, Side side) {
    relay->peers[side].is_depended_on = true;
}

void relay_send_unlogged(Relay *relay, Text list) {
    if (list.size)
        tell(&relay->peers[SUCCESSOR], list, NUMBER_PENDING);
}

void relay_stop(Relay *relay, bool is_orderly, Action release, void *owner) {
    if (is_orderly)
        tell(&relay->peers[SUCCESSOR], TEXT(""), 0);
    pthread_mutex_lock(&relay->applying);
    relay->is_stopped = true;
    release(owner);
    pthread_mutex_unlock(&relay->applying);
    relay_detach(relay, SUCCESSOR);
}
