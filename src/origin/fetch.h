/* A request to an upstream: past the breaker, through the queues, and to the best address, or to a
 * second one where that is safe. It lives inside its owner, on the transport's thread. */
#pragma once

#include "origin/gate.h"
#include "origin/transfer.h"
#include "origin/turn.h"

/* None comes within fetch_start, and only on_end may call fetch_stop. */
typedef struct {
    /* It has its slots, and is about to be sent. */
    void (*on_start)(void *owner);
    TransferEvents transfer;
} FetchEvents;

typedef enum { FETCH_NEW, FETCH_QUEUED, FETCH_SENDING, FETCH_RECEIVING, FETCH_DONE } FetchState;

typedef struct {
    /* Set these, and zero the rest. */
    Outgoing outgoing;
    Transport *transport;
    const Route *route;
    const FetchEvents *events;
    void *owner;
    uint64_t url;        /* tells one URL's failures from another's */
    bool shares_a_quota; /* so a 429 is about every user, not one */
    bool is_urgent;      /* a client is waiting */
    bool is_early;       /* it refreshes an entry that is still fresh */

    /* For the owner to read. */
    Time started_at;
    Time retry_after;  /* when the origin, the breaker or a rate limit said to come back */
    bool was_repeated; /* an earlier try got no answer, and may have taken effect */

    FetchState state;
    Upstream *upstream;
    Caller caller;
    Transfer *transfer;
    Ticket route_ticket, background_ticket, upstream_ticket;
    Turn turn;
    Task on_slot;
    Alarm alarm;
    Time queued_at;
    uint64_t tried; /* a bit for each of the upstream's URLs */
    size_t address;
    int sends;
    bool was_sent; /* by an earlier try; see fetch_was_sent */
    bool has_queued;
} Fetch;

void fetch_start(Fetch *fetch);
/* A client has begun to wait for it. */
void fetch_hurry(Fetch *fetch);
/* See transfer_push and transfer_pause. */
void fetch_push(Fetch *fetch);
void fetch_pause(Fetch *fetch, bool is_paused);
/* It has proved to be a stream, which must not keep others from the origin. */
void fetch_give_up_slots(Fetch *fetch);
/* It has left the queue. Both of these stay true after it has ended. */
bool fetch_has_begun(const Fetch *fetch);
/* The origin may have seen the request. */
bool fetch_was_sent(const Fetch *fetch);
/* Ends it without an event. Does nothing if it never started, or has ended. */
void fetch_stop(Fetch *fetch);
