/* What a request that waits on a flight does about the way that the flight stands. Values go in,
 * and an action comes out. */
#pragma once

#include "http/message.h"
#include "http/reason.h"

/* How long a request that may well need an answer of its own waits for someone else's. */
#define PATIENCE_TIME (2 * SECOND)

typedef enum {
    FLIGHT_ASKING_FLEET,
    FLIGHT_AT_PEER, /* another instance holds the lease */
    FLIGHT_AT_ORIGIN,
    FLIGHT_ANSWERED,   /* there is a head */
    FLIGHT_LOOK_AGAIN, /* the cache has learnt something */
} FlightPhase;

/* How far a flight has come. */
typedef struct {
    FlightPhase phase;
    Reason failure;    /* no answer came, or its body was cut */
    Reason refusal;    /* why the answer is not being stored */
    int64_t length;    /* or LENGTH_UNKNOWN */
    bool is_error;     /* the answer is one that a stale copy may stand in for */
    bool is_shareable; /* with any waiter that it suits */
    bool is_kept;      /* the whole body is, so the entry will have it */
    bool is_as_sent;   /* the origin has judged the request's own conditions and codings */
    bool is_complete;
} Progress;

typedef enum { RANGE_NONE, RANGE_ALL, RANGE_PART } RangeWish;

/* How one waiter stands to that flight. */
typedef struct {
    bool is_leader; /* its own request is the one that the flight sends */
    bool is_variant, is_allowed;
    bool is_new_enough; /* no purge that came before the request is later than the fetch */
    bool needs_decoding;
    RangeWish range;
    bool has_stale;
    bool is_impatient; /* on_miss = retry */
    bool may_be_personal;
    bool was_unshareable; /* the key's last answer */
} Waiting;

typedef enum {
    WAITER_WAIT,
    WAITER_DELIVER,
    WAITER_LOOK_AGAIN,
    WAITER_FETCH_ALONE,
    WAITER_COME_BACK, /* tell the client to */
    WAITER_FAIL,      /* with stale if that is allowed */
} WaiterAction;

WaiterAction waiter_decide(const Progress *progress, const Waiting *waiting);
/* For a waiter without a client. WAITER_DELIVER means that the cache has the entry. */
WaiterAction waiter_decide_in_background(const Progress *progress, const Waiting *waiting);
/* Once its patience has run out; `is_late` if wait_timeout has too. */
WaiterAction waiter_decide_on_time(const Progress *progress, const Waiting *waiting, bool is_late);

/* How soon to ask that. */
Time waiter_next_check(Time waited, Time wait_timeout, bool has_little_patience);
