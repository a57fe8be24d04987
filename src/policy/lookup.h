/* What a request does about what the cache holds. Values and the time go in, and an action comes
 * out. */
#pragma once

#include "cache/lookup.h"
#include "cache/markers.h"

/* After this many flights that did not suit it, a request stops joining others. */
enum { ROUNDS_MAX = 8, REFUSALS_MAX = 2 };

/* True if the entry may answer now. A client that has already waited makes no more demands. */
bool lookup_is_hit(const CacheRequest *request, const Lookup *lookup, bool has_waited, Time now);

/* True if the origin may check a signature over the method, the target or other headers. */
bool request_is_signed(const CacheRequest *request);
/* True if turning it into a plain GET of the whole body could change the origin's answer. */
bool request_must_go_as_sent(const CacheRequest *request);

typedef struct {
    Reason bypass; /* found only now, since it costs too much to look for on a hit */
    Marker marker;
    int rounds, refusals; /* flights waited on, and those whose leader alone was refused */
    Time waited;
    bool has_client;
    bool has_entry;          /* which could answer, though the request was picked to refresh it */
    bool is_for_others;      /* the entry is closed to this request's credentials */
    bool may_be_personal;    /* it has credentials, and the URL is not known to be public */
    bool wants_part;         /* HEAD, Range or a condition */
    bool wants_revalidation; /* of an entry that is still good */
    bool must_go_as_sent;
    bool is_draining;
} Miss;

typedef enum {
    MISS_JOIN, /* the key's flight, or start it */
    MISS_FETCH_ALONE,
    MISS_PASS,
    MISS_SERVE, /* the entry after all */
    MISS_FAIL,  /* with stale if that is allowed */
} MissAction;

typedef struct {
    MissAction action;
    Reason reason;
    int status; /* of a failure */
} MissDecision;

MissDecision miss_decide(const Miss *miss);
