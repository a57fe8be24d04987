#include "origin/pool.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { IDLE_CONNECTIONS_MAX = 1024 };

static const Time avoidance = 5 * SECOND;
static const Time memory_time = 10 * MINUTE;
static const Time name_refresh_age = 10 * SECOND;
static const Time name_age_max = 25 * SECOND;

static _Atomic int64_t connection_count;

/* Connections */

static void free_if_unused(Peer *peer) {
    if (!list_is_linked(&peer->link) && !peer->busy_count && !peer->idle_count)
        free(peer);
}

static void make_busy(OriginConnection *connection) {
    list_remove(&connection->link);
    alarm_cancel(&connection->retirement);
    connection->peer->idle_count--;
    connection->peer->busy_count++;
}

void pool_close(OriginConnection *connection) {
    if (list_is_linked(&connection->link))
        make_busy(connection);
    if (connection == connection->pool->on_trial)
        connection->pool->on_trial = NULL;
    alarm_cancel(&connection->retirement);
    channel_close(&connection->channel);
    connection->peer->busy_count--;
    free_if_unused(connection->peer);
    pool_release(connection->pool);
    free(connection);
    connection_count--;
}

static void close_idle_at(Peer *peer) {
    LIST_EACH (link, &peer->idle)
        pool_close(OWNER_OF(link, OriginConnection, link));
}

void pool_close_idle(Pool *pool) {
    LIST_EACH (link, &pool->peers)
        close_idle_at(OWNER_OF(link, Peer, link));
}

bool pool_finds_quiet(OriginConnection *connection) {
    Habits *habits = &connection->pool->habits;
    char byte;
    const char *fault;
    ssize_t size = channel_receive(&connection->channel, &byte, 1, &fault);
    if (size < 0 && !fault)
        return true;
    Time now = clock_now();
    Time idle_time = now - connection->idle_since;
    /* Bytes that come late are a farewell, such as a 408. */
    if (size > 0 && idle_time < SETTLING_TIME)
        habits_note_stray_bytes(habits, connection->omission);
    else
        habits_note_close(habits, idle_time, now);
    return false;
}

static void retire(void *owner) {
    OriginConnection *connection = owner;
    if (connection == connection->pool->on_trial && pool_finds_quiet(connection))
        habits_note_passed_trial(&connection->pool->habits, connection->omission);
    pool_close(connection);
}

static void on_idle_event(void *connection, bool is_readable) {
    if (is_readable && !pool_finds_quiet(connection))
        pool_close(connection);
}

void pool_keep(OriginConnection *connection, const ResponseReader *response, Time now) {
    static const ChannelEvents events = {.on_ready = on_idle_event};
    Channel *channel = &connection->channel;
    Pool *pool = connection->pool;
    Peer *peer = connection->peer;
    Keeping keeping = habits_decide(&pool->habits, response->omission);
    connection->idle_since = now;
    connection->omission = response->omission;
    if (keeping == KEEP_NOT || (keeping == KEEP_ON_TRIAL && pool->on_trial) ||
        !list_is_linked(&peer->link) || peer->idle_count >= IDLE_CONNECTIONS_MAX ||
        (channel->may_hold_input && !pool_finds_quiet(connection))) {
        pool_close(connection);
        return;
    }
    channel->events = &events;
    channel->owner = connection;
    channel_set_reading(channel, true);
    if (keeping == KEEP_ON_TRIAL) {
        pool->on_trial = connection;
        alarm_set(&connection->retirement, now + SETTLING_TIME);
        return;
    }
    peer->busy_count--;
    peer->idle_count++;
    list_append(&peer->idle, &connection->link);
    alarm_set(&connection->retirement,
              now + habits_idle_time(&pool->habits, response->idle_limit, now));
}

/* The latest is the likeliest to be alive, and taking it lets the others run out. */
OriginConnection *pool_take_idle(Peer *peer) {
    if (!peer->idle_count)
        return NULL;
    OriginConnection *connection = OWNER_OF(peer->idle.previous, OriginConnection, link);
    make_busy(connection);
    return connection;
}

/* With no cap on requests, an origin that hangs must still leave descriptors for clients. */
static bool has_descriptors_left(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)connection_count < limit.rlim_cur / 2;
}

OriginConnection *pool_connect(Pool *pool, Peer *peer, int *error) {
    OriginConnection *connection = calloc(1, sizeof *connection);
    *error = !connection ? ENOMEM
             : has_descriptors_left()
                 ? channel_connect(&connection->channel, pool->transport->loop, &peer->address)
                 : EMFILE;
    if (!connection || *error) {
        free(connection);
        return NULL;
    }
    connection->pool = pool;
    connection->peer = peer;
    alarm_init(&connection->retirement, &pool->transport->alarms, retire, connection);
    pool->users++;
    peer->busy_count++;
    connection_count++;
    return connection;
}

/* Addresses */

bool pool_has_several(const Pool *pool) {
    return pool->peers.next != pool->peers.previous;
}

static int64_t cost_of(const Pool *pool, const Peer *peer, Time now) {
    if (now < peer->avoided_until)
        return 2 * (int64_t)INT32_MAX + peer->avoided_until;
    return peer->busy_count + (peer->address.storage.ss_family == pool->family ? 0 : INT32_MAX);
}

Peer *pool_choose(Pool *pool, Time since, Time now) {
    Peer *best = NULL;
    LIST_EACH (link, &pool->peers) {
        Peer *peer = OWNER_OF(link, Peer, link);
        if (peer->refused_at <= since &&
            (!best || cost_of(pool, peer, now) < cost_of(pool, best, now)))
            best = peer;
    }
    /* Equals take turns. */
    if (best) {
        list_remove(&best->link);
        list_append(&pool->peers, &best->link);
    }
    return best;
}

/* Once every address of the family in use is avoided, the other takes its place. */
void pool_avoid(Pool *pool, Peer *peer, Time now) {
    peer->avoided_until = now + avoidance;
    const Peer *best = pool_choose(pool, NEVER, now);
    if (best)
        pool->family = best->address.storage.ss_family;
}

static bool add_peer(Pool *pool, const Address *address) {
    Peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return false;
    peer->address = *address;
    list_init(&peer->idle);
    if (list_is_empty(&pool->peers))
        pool->family = address->storage.ss_family;
    list_append(&pool->peers, &peer->link);
    return true;
}

static void drop_peer(Peer *peer) {
    close_idle_at(peer);
    list_remove(&peer->link);
    free_if_unused(peer);
}

/* Clears the address from the answer, which is left with the new ones. */
static bool take_address(NameAnswer *answer, const Address *address) {
    bool is_there = false;
    for (Address *next = answer->addresses; next < answer->addresses + answer->count; next++) {
        if (next->size == address->size &&
            memcmp(&next->storage, &address->storage, next->size) == 0) {
            next->size = 0;
            is_there = true;
        }
    }
    return is_there;
}

/* While the name does not resolve, its last addresses stay in use. */
static void take_answer(void *owner) {
    Pool *pool = owner;
    NameAnswer answer;
    resolver_read(&pool->query, &answer);
    pool->name_fault = answer.fault;
    pool->resolved_at = clock_now();
    LIST_EACH (link, &pool->peers)
        if (answer.count && !take_address(&answer, &OWNER_OF(link, Peer, link)->address))
            drop_peer(OWNER_OF(link, Peer, link));
    for (size_t i = 0; i < answer.count; i++)
        if (answer.addresses[i].size && !add_peer(pool, &answer.addresses[i]))
            pool->name_fault = NULL;
    for (List *link; (link = list_take(&pool->waiters));)
        alarm_set_soon(OWNER_OF(link, PoolWaiter, link)->alarm);
}

void pool_look_up(Pool *pool, PoolWaiter *waiter, Time since) {
    if (waiter)
        list_append(&pool->waiters, &waiter->link);
    pool->asked_at = clock_now();
    resolver_ask(&pool->query, since);
}

/* While a look-up hangs, only the requests of its first second wait for it. */
bool pool_knows_addresses(Pool *pool, Time now) {
    if (!pool->query.name)
        return true;
    if (list_is_empty(&pool->peers))
        return false;
    if (now - pool->resolved_at >= name_refresh_age && pool->asked_at <= pool->resolved_at)
        pool_look_up(pool, NULL, now - SECOND);
    return now - pool->resolved_at < name_age_max || now - pool->asked_at >= SECOND;
}

/* The pool itself */

static void free_pool(Pool *pool) {
    resolver_close(&pool->query);
    task_cancel(&pool->on_answer);
    LIST_EACH (link, &pool->peers)
        drop_peer(OWNER_OF(link, Peer, link));
    libcurl_context_free(pool->curl);
    free(pool);
}

static void expire(void *owner) {
    Pool *pool = owner;
    if (pool->users)
        return;
    table_remove(&pool->transport->pools, &pool->node);
    free_pool(pool);
}

static Pool *pool_new(Transport *transport, const Endpoint *endpoint) {
    Pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return NULL;
    pool->node.key = endpoint->way;
    pool->transport = transport;
    list_init(&pool->peers);
    list_init(&pool->waiters);
    task_init(&pool->on_answer, transport->loop, take_answer, pool);
    alarm_init(&pool->expiry, &transport->alarms, expire, pool);
    if (endpoint->address.size ? !add_peer(pool, &endpoint->address)
                               : !resolver_open(&pool->query, endpoint->next_host,
                                                endpoint->next_port, &pool->on_answer)) {
        free_pool(pool);
        return NULL;
    }
    table_add(&transport->pools, &pool->node);
    return pool;
}

Pool *pool_hold(Transport *transport, const Endpoint *endpoint) {
    TableNode *node = table_find(&transport->pools, endpoint->way);
    Pool *pool = node ? OWNER_OF(node, Pool, node) : pool_new(transport, endpoint);
    if (pool)
        pool->users++;
    return pool;
}

void pool_release(Pool *pool) {
    if (!--pool->users)
        alarm_set(&pool->expiry, clock_now() + memory_time);
}
