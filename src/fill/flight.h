/* A fetch as its waiters see it: a response that grows, shared between threads.
 *
 * One fill, on its own thread, writes to a flight. Waiters on any thread are woken when it changes,
 * and each takes a snapshot and acts for itself. A flight lives until the fill and the last waiter
 * have let go, so no client can take it away from the others. Every call takes the lock of a
 * shared flight. */
#pragma once

#include "base/spool.h"
#include "cache/entry.h"
#include "fleet/lease.h"
#include "policy/waiter.h"

#include <pthread.h>

typedef enum {
    SOURCE_ORIGIN,
    SOURCE_REVALIDATION,
    SOURCE_REDIS,
    SOURCE_PEER,      /* another instance's fetch, which this one waited for */
    SOURCE_HAND_OVER, /* the same, overtaken by a purge */
} Source;

typedef struct {
    Progress progress;
    Time retry_after;
    uint64_t tick; /* the purges that had happened when the fetch began */

    /* Once it is answered. */
    Entry *entry;
    Source source;
    bool is_cacheable;   /* by the rules of HTTP */
    bool is_refusal;     /* see HeadDecision */
    uint64_t log_number; /* of a hand-over: where the fleet's log stood when its fetch began */
    Time upstream_time;
    Text withheld, trailers;
} FlightStatus;

typedef struct Flight Flight;
typedef struct Waiter Waiter;

struct Waiter {
    Task wake;
    /* NULL without a client. Only the leader hears it, as it is on the fill's thread. */
    void (*on_interim)(Waiter *leader, int status, Fields *fields);
    Flight *flight;
    List link;
    int64_t position;  /* in the body */
    uint32_t checksum; /* of the body before that, once the waiter has fallen behind */
    bool is_leader;    /* it started the flight */
};

struct Flight {
    /* The table's, under its lock. */
    TableNode node;
    atomic_bool is_listed;

    /* These never change. */
    bool is_shared; /* otherwise its one waiter is on the fill's thread */
    Text url;
    Entry *base; /* the copy that it would replace */
    void (*free)(Flight *flight);

    atomic_uint holders;
    /* The URL is known to be unpurged up to this tick; TICK_NOT_BEGUN before the fetch. */
    _Atomic uint64_t checked;
    Waiter *leader; /* the fill's thread's */

    /* The fill may read these without the lock, since it alone writes them. */
    pthread_mutex_t lock;
    FlightStatus status;
    Spool body;
    uint32_t checksum; /* of what has been dropped from it, while there are several waiters */
    Lease *lease;
    Task *fill; /* posted when the fill may have to act; NULL once it is over */

    List waiters;
    size_t client_count;
};

#define TICK_NOT_BEGUN UINT64_MAX

/* For waiters. */

typedef struct {
    FlightStatus status;
    Slice body;       /* from the waiter's position on, though perhaps not all that there is */
    int64_t received; /* of the whole body */
    bool has_fallen_behind; /* so far that its next bytes are gone */
    Flight *flight;
} FlightSnapshot;

void flight_add_waiter(Flight *flight, Waiter *waiter, bool is_leader);
/* Does nothing if the waiter is on no flight. */
void flight_leave(Waiter *waiter);
/* It stays valid until it is released, even if the waiter leaves. */
FlightSnapshot flight_snapshot(const Waiter *waiter);
void flight_snapshot_release(FlightSnapshot *snapshot);
/* `passed` is what the waiter has read since its last position. */
void flight_advance(Waiter *waiter, int64_t position, Text passed);
uint32_t flight_checksum(uint32_t checksum, Text more);

/* For the fill. */

void flight_init(Flight *flight, Task *fill, bool is_shared, void (*free_flight)(Flight *));
/* Replaces the status. It takes over a new `entry`. */
void flight_publish(Flight *flight, const FlightStatus *status, bool wakes_waiters);
/* Returns the old one. */
Lease *flight_swap_lease(Flight *flight, Lease *lease);
/* See spool_append and spool_replace. */
bool flight_append(Flight *flight, Text data, size_t capacity);
void flight_replace_body(Flight *flight, Blob *body);
/* Drops what every waiter has had, and what is more than `lag` behind the fastest. */
void flight_trim(Flight *flight, int64_t lag);

typedef struct {
    bool has_waiters, has_clients;
    int64_t slowest, fastest; /* positions */
} Demand;

Demand flight_demand(Flight *flight);
/* The fill's last call. */
void flight_finish(Flight *flight);
