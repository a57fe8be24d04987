/* What became of one client request: all that counters, logs and advice are told of it. */
#pragma once

#include "cache/request.h"
#include "observe/sample.h"

/* X(constant, name, meaning) */
#define OUTCOMES(X) \
    X(HIT, "hit", "Served fresh from memory.") \
    X(SHARED, "shared", "Served fresh from Redis.") \
    X(STALE, "stale", "Served stale, during a refresh or in place of a failure.") \
    X(COALESCED, "coalesced", "Waited for a fetch that another request started.") \
    X(MISS, "miss", "Fetched, and stored.") \
    X(REVALIDATED, "revalidated", "The origin confirmed the stored copy with a 304.") \
    X(PASS, "pass", "Fetched, and not stored.") \
    X(ERROR, "error", "Answered by corral itself, with an error or a request to retry.") \
    X(ABANDONED, "abandoned", "The client left before its answer began.")

#define OUTCOME_CONSTANT(constant, ...) OUTCOME_##constant,
typedef enum { OUTCOMES(OUTCOME_CONSTANT) OUTCOME_COUNT } Outcome;

extern const char *const outcome_names[OUTCOME_COUNT];

/* What Cache-Status, the metrics and the log will say. */
typedef struct {
    Outcome outcome;
    Reason reason;       /* why the response was not stored, or why it is stale */
    const char *forward; /* RFC 9211's fwd; NULL for a hit */
    int forward_status;
    bool is_stored;
} Report;

typedef enum { ENDED_WHOLE, ENDED_BY_CLIENT, ENDED_BY_ORIGIN } Ender;

/* A view, which lasts for the call that is given it. */
typedef struct {
    const CacheRequest *request;
    Report report;
    Ender ender;
    int status; /* 0 if the client left first */
    int64_t bytes;
    uint64_t id; /* the request's, if one has been drawn */
    Time waited, upstream_time;
    Time saved;     /* what the fetch took that this request was spared */
    Sample *sample; /* from observer_sample, or NULL */
} Observation;

/* The client's own X-Request-Id if it is fit for a log, or else `id`, which is drawn if it is 0. */
void request_id_add(Buffer *out, const CacheRequest *request, uint64_t *id);
/* As the access log gives it. */
Ip client_address(const CacheRequest *request);
