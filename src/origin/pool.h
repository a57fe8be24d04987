/* One loop's connections to one endpoint, by the addresses that its name has. An idle connection
 * stays in epoll, so reuse costs no system call, and whatever comes on it meanwhile closes it. */
#pragma once

#include "net/resolver.h"
#include "origin/channel.h"
#include "origin/habits.h"
#include "origin/transport.h"

/* One address. Each is a copy of the API. */
typedef struct {
    List link; /* unlinked once the name has lost it */
    Address address;
    List idle; /* the longest idle first */
    int64_t idle_count, busy_count;
    Time refused_at;    /* when a connection last failed */
    Time avoided_until; /* after that, a slow connection, or a request that got no answer */
} Peer;

typedef struct {
    TableNode node;
    Transport *transport;
    List peers;
    int family; /* a name's other family of addresses is only a fallback */
    CurlContext *curl;
    int64_t users; /* transfers and connections */
    Alarm expiry;

    NameQuery query; /* unopened for a literal address */
    Task on_answer;
    List waiters; /* of PoolWaiter */
    Time asked_at, resolved_at;
    const char *name_fault; /* why it has no address; NULL if for lack of memory */
    char refusal[256];      /* why the latest connection failed, for the log */

    Habits habits;
    struct OriginConnection *on_trial; /* which counts as busy */
} Pool;

typedef struct OriginConnection {
    Channel channel;
    Pool *pool;
    Peer *peer;
    List link; /* while idle */
    Alarm retirement;
    Time idle_since;
    Omission omission; /* of its last response */
} OriginConnection;

/* NULL without memory. A pool that nobody has held for a while frees itself. */
Pool *pool_hold(Transport *transport, const Endpoint *endpoint);
void pool_release(Pool *pool);

typedef struct {
    List link; /* remove it to stop waiting */
    Alarm *alarm;
} PoolWaiter;

/* False if the name must be looked up first. Before it comes to that, starts a look-up. */
bool pool_knows_addresses(Pool *pool, Time now);
/* Rings the alarm of the waiter, if any, once there is an answer from `since` or later. */
void pool_look_up(Pool *pool, PoolWaiter *waiter, Time since);
/* The least busy address of those that have not refused after `since`, or NULL. */
Peer *pool_choose(Pool *pool, Time since, Time now);
bool pool_has_several(const Pool *pool);
void pool_avoid(Pool *pool, Peer *peer, Time now);

/* Both give a busy connection, whose channel needs its events set, or NULL. */
OriginConnection *pool_take_idle(Peer *peer);
/* On failure, `error` is an errno. */
OriginConnection *pool_connect(Pool *pool, Peer *peer, int *error);
/* For a connection whose exchange has ended exactly, with this response. */
void pool_keep(OriginConnection *connection, const ResponseReader *response, Time now);
/* For a connection between exchanges. True if nothing has come on it, not even a close. */
bool pool_finds_quiet(OriginConnection *connection);
void pool_close(OriginConnection *connection);
/* One has proved dead. After a reboot or a lost NAT entry, so are the rest. */
void pool_close_idle(Pool *pool);
