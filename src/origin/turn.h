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
    Time retry_after; /* for the owner to read */

    Rate *rates[RATE_LEVELS];
    Task *wake;
    bool obeys_origin;
    TurnState state;
    RateAnswer answer;
    RatePriority priority; /* that `answer` is for */
    Time booked_at[RATE_LEVELS];
    unsigned bookings;
    struct Asking *asking;
    Timer timer;
} Turn;

/* One of the rates may be NULL. `obeys_origin` says that the route supplies the credential, so that
 * what the origin says of its limit is true for every client. */
void turn_init(Turn *turn, Rate *const rates[RATE_LEVELS], bool obeys_origin, Task *on_wake);
/* Call it whenever the request is ready to go but for its turn: at first, when `on_wake` runs, and
 * when the priority has risen. A turn after `deadline` is refused. */
TurnState turn_take(Turn *turn, RatePriority priority, Time deadline);
/* Whether the request should let others use the upstream's slot while it waits. It keeps it if they
 * wait for the same limit anyway, or if it has already missed a turn. */
bool turn_frees_slot(const Turn *turn);
/* For a turn that was taken, when nothing reached the origin. The next try may use it. */
void turn_put_back(Turn *turn);
/* Learns from the response's head. */
void turn_hear(Turn *turn, int status, const Fields *fields);
/* Ends it in any state. A further try of the request may then take another. */
void turn_end(Turn *turn);
