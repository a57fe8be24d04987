/* Gets one request a connection within connect_timeout: an idle one, or a new one to the first of
 * the name's addresses that takes it. It lives inside its owner, on the transport's thread. */
#pragma once

#include "http/reason.h"
#include "origin/outgoing.h"
#include "origin/pool.h"

typedef enum {
    DIAL_CHOOSING,
    DIAL_RESOLVING,
    DIAL_CONNECTING,
    DIAL_SHAKING_HANDS,
    DIAL_DONE
} DialState;

typedef struct {
    OriginConnection *connection; /* now the owner's; NULL after a failure */
    bool is_reused;
    Reason failure;
    const char *cause;
} DialResult;

typedef struct {
    /* Set these, and zero the rest. */
    Pool *pool;
    const Endpoint *endpoint;
    const Outgoing *outgoing;
    /* A failure never comes within dial_start, and the dial may be stopped and freed in it. */
    void (*on_done)(void *owner, const DialResult *result);
    void *owner;

    DialState state;
    OriginConnection *connection;
    Alarm alarm;
    PoolWaiter waiter;
    Time started_at;
    Time patience;     /* with one address, while there are others */
    Time looked_up_at; /* it has waited for an answer from then or later */
    Reason failure;
    const char *cause;
} Dial;

void dial_start(Dial *dial, Time now);
/* Does nothing if it is done. */
void dial_stop(Dial *dial);
