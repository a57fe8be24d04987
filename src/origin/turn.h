/* A request's turn under the rate limits of its route and its upstream. It lives inside its owner,
 * on one loop's thread. */
#pragma once

#include "base/rate.h"
#include "http/fields.h"

typedef enum {
    TURN_UNASKED,
    TURN_ASKING,  /* the fleet will say in a moment */
    TURN_WAITING, /* for its time, or for the time to ask again */
    TURN_TAKEN,   /* send the request now */
    TURN_REFUSED, /* see `retry_after` */
} TurnState;

typedef struct {
    /* Set these, zero the rest, and call turn_init. */
    Rate *rates[RATE_LEVELS]; /* either may be NULL */
    Task *wake;
    bool obeys_origin; /* the route supplies the credential, so the origin's limit is everyone's */

    Time retry_after;

    TurnState state;
    RateAnswer answer;
    RatePriority priority; /* that `answer` is for */
    Time booked_at[RATE_LEVELS];
    unsigned bookings;
    struct Asking *asking;
    Timer timer;
} Turn;

void turn_init(Turn *turn);
/* Call it whenever the request is ready to go but for its turn: at first, when `wake` runs, and
 * when the priority has risen. A turn after `deadline` is refused. */
TurnState turn_take(Turn *turn, RatePriority priority, Time deadline);
/* While it waits, the request should let others use its slots. One that has missed a turn for want
 * of a slot keeps them. */
bool turn_frees_slots(const Turn *turn);
/* Learns from the response's head. */
void turn_hear(Turn *turn, int status, const Fields *fields);
/* Ends it in any state. A further try of the request may then take another. */
void turn_end(Turn *turn);
