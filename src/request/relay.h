/* Sends a client the response of the flight that it waits on, as that arrives. A client that a
 * stream has left behind gets a fetch of its own, and goes on from where it was if that brings the
 * same bytes. */
#pragma once

#include "fill/flight.h"
#include "request/client.h"

typedef struct {
    int64_t left;          /* of the body, or LENGTH_UNKNOWN */
    Slice sending;         /* held until the client has taken it */
    int64_t sending_until; /* the position after that */

    /* After a fall behind: what the repeated response must share with the first. */
    Entry *head;
    int64_t length, position;
    uint32_t checksum, checksum_so_far;
} Relay;

typedef enum {
    RELAY_GOES_ON,
    RELAY_HAS_ENDED,
    RELAY_NEEDS_DECODING, /* nothing has been sent */
} RelayResult;

/* For a flight that has been answered. */
RelayResult relay_begin(Relay *relay, Client *client, Waiter *waiter,
                        const FlightSnapshot *snapshot);
/* For each time that the waiter is woken after that. */
RelayResult relay_continue(Relay *relay, Client *client, Waiter *waiter);
void relay_free(Relay *relay);
