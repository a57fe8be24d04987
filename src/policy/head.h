/* What an origin's head, or the lack of one, means for the response, for the key's old entry and
 * for its next requests. Values and the time go in, and an action comes out. */
#pragma once

#include "cache/markers.h"

/* The entry that the fetch would replace. */
typedef enum {
    BASE_NONE,
    BASE_FRESH,
    BASE_STALE,
    BASE_PURGED, /* softly, or by a write that failed */
} BaseState;

/* Whose request it was. */
typedef enum {
    REQUESTER_ANONYMOUS,
    REQUESTER_KEYED,    /* its credentials are in the key, so the entry is this user's own */
    REQUESTER_ADMITTED, /* one of several users who share the key by `auth` */
    REQUESTER_PERSONAL, /* it has credentials that are not in the key */
} Requester;

/* How things stood when the fetch ended or was answered. */
typedef struct {
    Requester requester;
    BaseState base;
    Marker marker;  /* the key's, when the fetch began */
    bool is_shared; /* others may have joined it */
    bool is_background;
    bool has_stale; /* the old entry may stand in for a failure */
    bool is_known_public;
    bool shares_a_quota; /* so a 429 is about every client */
    Time retry_after;
    Time delay; /* until the head came */
    Time now;
} Attempt;

typedef struct {
    int status;
    Reason refusal;    /* by the rules of storing */
    bool is_reusable;  /* without asking the origin again */
    bool answers_part; /* of one request's method, Range or conditions, so not of the key */
    bool has_foreign_coding;
    bool is_too_large;
} Head;

typedef enum {
    HEAD_STORE,
    HEAD_STREAM, /* to every waiter that it suits, and keep nothing */
    HEAD_RELAY,  /* to the client that asked, and no other */
} HeadAction;

typedef struct {
    HeadAction action;
    Reason reason;
    Marker marker;
    bool clears_marker, drops_base;
    bool is_refusal; /* of this one client; it says nothing of what others would get */
} HeadDecision;

HeadDecision head_decide(const Attempt *attempt, const Head *head);
/* For a body that turns out too large, too slow or too much for memory. */
HeadDecision head_decide_stream(const Attempt *attempt, Reason reason);

/* What a client is told of a fetch that got no whole answer. */
int failure_status(Reason failure);
/* True if corral gave up by itself, so that asking the origin again would not help. */
bool failure_is_ours(Reason failure);
/* One more try, or a back-off. */
Marker failure_marker(const Attempt *attempt, int status, Reason reason);
/* True if it stands for a good answer that could not be shared, even once it has run out. */
bool marker_tells_of_unshareable(Marker marker);
/* Such a URL will most likely answer so again, so it is fetched without asking Redis. If it has
 * become shareable, each instance that knew it fetches it once. */
bool marker_recalls_private_answer(Marker marker);
