/* What wait.c and relay.c share. */
#pragma once

#include "proxy/fill.h"
#include "proxy/twin.h"
#include "proxy/wait.h"

typedef enum {
    WAIT_FOR_BODY,  /* the request's, to key on */
    WAIT_FOR_HEAD,  /* of a flight's response */
    WAIT_FOR_BYTES, /* of its body; the head has gone to the client */
    WAIT_FOR_TWIN,
    WAIT_FOR_CALLER,
} WaitStep;

struct Wait {
    Client client;
    Waiter waiter;
    Timer deadline;
    Entry *entry; /* the stale copy to fall back on, or the entry whose encoded body is awaited */
    TwinJob *twin_job;
    Buffer body;
    int64_t left; /* of the response's body, or LENGTH_UNKNOWN */
    WaitStep step;
    bool is_counted, is_impatient;
};

/* wait.c: the client no longer counts as waiting. */
void wait_end(Wait *wait);

/* relay.c: the waiter's task. Acts on whatever the flight has now. */
void relay_news(void *wait);
