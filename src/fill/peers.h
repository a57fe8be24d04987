/* A fill's first step: what the fleet has for its key. On the fill's thread. */
#pragma once

#include "fill/flight.h"
#include "fill/order.h"

typedef enum {
    PEERS_ARE_SILENT,
    PEERS_ARE_FETCHING,
    PEERS_LEAVE_IT_TO_US, /* the flight still has its lease only if that was granted */
    PEERS_HAVE_ANSWERED,  /* with the entry in `status` */
    PEERS_HAVE_TAUGHT,    /* the cache something, so the waiters should look again */
} PeerReply;

/* Gives the flight a lease to ask for. False if Redis is of no use now. `purged` may be NULL. */
bool peers_ask(const FillOrder *order, Flight *flight, const Entry *purged);
/* For each time that the fill is woken, until one of the last three has come. */
PeerReply peers_hear(FillOrder *order, Flight *flight, FlightStatus *status);
