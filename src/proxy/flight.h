/* A fetch as its waiters see it: a response that grows, shared between threads.
 *
 * One fill, on its own thread, writes to a flight. Waiters on any thread are woken when it changes,
 * and each reads how things stand and acts for itself. A flight lives until the fill and the last
 * waiter have let go, so no client can take it away from the others. */
#pragma once

#include "proxy/proxy.h"

typedef enum {
    FLIGHT_LOOKING,   /* in Redis */
    FLIGHT_FETCHING,  /* or waiting for another instance's fetch */
    FLIGHT_ANSWERED,  /* there is a head */
    FLIGHT_DISPERSED, /* the cache has learnt something; look again */
} FlightState;

typedef enum { SOURCE_ORIGIN, SOURCE_REVALIDATION, SOURCE_REDIS, SOURCE_OTHER_INSTANCE } Source;

typedef struct {
    FlightState state;
    Reason failure; /* no answer came, or its body was cut */
    int status;     /* what to tell a client of the failure */
    Time retry_after;

    /* Once it is answered. */
    Entry *entry;
    Source source;
    Reason refusal;    /* why it is not being stored */
    bool is_cacheable; /* by the rules of HTTP */
    bool is_shareable; /* with any waiter that it suits */
    bool is_kept;      /* the whole body is, so the entry will have it */
    bool is_as_sent;
    uint64_t tick; /* the purges that had happened when the fetch began */
    Time upstream_time;
    int64_t length; /* or LENGTH_UNKNOWN */
    Text withheld, trailers;

    Slice body; /* from `offset` on; a stream drops what every waiter has had */
    int64_t offset;
    bool is_complete;

    struct Flight *flight;
} News;

typedef struct Waiter Waiter;

/* The leader is the waiter that started the flight, so it is on the fill's thread. */
typedef struct {
    void (*on_interim)(Waiter *leader, int status, Text block);
    void (*on_upload_taken)(Waiter *leader);
} LeaderEvents;

struct Waiter {
    Task wake;
    const LeaderEvents *client; /* NULL for background work */
    struct Flight *flight;
    List link;
    int64_t position; /* in the body */
    bool is_leader;
};

typedef struct Flight {
    TableNode node;
    bool is_listed; /* under the lock of Flights */
    atomic_uint holders;
    void (*free)(struct Flight *flight);
    Waiter *leader;

    pthread_mutex_t lock;
    News news;
    List waiters;
    size_t client_count;
    Task *fill; /* posted when the fill may have to act; NULL once it is over */
    bool is_held;
} Flight;

/* The flights that may be joined, by key. */
typedef struct Flights {
    pthread_mutex_t lock;
    Table table;
} Flights;

Flights *flights_new(void);
/* These three need its lock. Listing a flight unlists any other with its key. */
Flight *flights_find(Flights *flights, Key key);
void flights_list(Flights *flights, Flight *flight, Key key);
void flights_unlist(Flights *flights, Flight *flight);

/* For waiters. */
void flight_add_waiter(Flight *flight, Waiter *waiter, bool is_leader);
/* Does nothing if the waiter is on no flight. */
void flight_leave(Waiter *waiter);
/* The news stays valid until it is released, even if the waiter leaves. */
News flight_read(const Waiter *waiter);
void news_release(News *news);
void flight_advance(Waiter *waiter, int64_t position);

/* For the fill, which may read `news` at any time, and changes it between these two. */
void flight_init(Flight *flight, Task *fill, void (*free_flight)(Flight *));
News *flight_edit(Flight *flight);
void flight_publish(Flight *flight);
/* Adds to the body, in a new blob of `capacity` more bytes if it does not fit. */
bool flight_append(Flight *flight, Text data, size_t capacity);

typedef struct {
    bool has_waiters, has_clients;
    bool must_pause; /* a waiter is more than `window` bytes behind a stream */
} Demand;

Demand flight_demand(Flight *flight, size_t window);
/* While a flight is held, its waiters hear no news. */
void flight_set_held(Flight *flight, bool is_held);
/* The fill's last call. */
void flight_finish(Flight *flight);
