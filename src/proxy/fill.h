/* The work behind a flight: asking Redis, fetching, storing. A fill runs on the thread of the
 * waiter that started it, at the origin's speed, and outlives any client. */
#pragma once

#include "proxy/client.h"
#include "proxy/flight.h"

typedef struct {
    Worker *worker;
    const CacheRequest *request;
    const Lookup *lookup; /* still within its epoch */
    Marker marker;
    Client *client;  /* NULL for background work */
    Reason bypass;   /* for fill_start_alone: nothing is to be stored */
    bool only_looks; /* compare our copy with Redis's, and fetch nothing */
} FillOrder;

typedef enum { JOINED, JOIN_LOOK_AGAIN, JOIN_FAILED } JoinResult;

/* Puts the waiter on the key's flight, starting one if there is none. */
JoinResult fill_join(const FillOrder *order, Waiter *waiter);
/* Starts a flight that nobody else can join. The request goes as it was sent. */
bool fill_start_alone(const FillOrder *order, Waiter *waiter);

/* For the leader. Adding is false once enough is buffered, until on_upload_taken. */
bool fill_upload(Flight *flight, Text data);
void fill_end_upload(Flight *flight, Text trailers);

void fills_abort(Worker *worker);
