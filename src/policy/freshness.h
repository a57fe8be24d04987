/* Whether a shared cache may store a response, and for how long (RFC 9111 3 and 4.2). Nothing here
 * reads a clock. */
#pragma once

#include "config/config.h"
#include "http/directives.h"
#include "http/reason.h"

typedef enum {
    LIFETIME_OF_ORIGIN,
    LIFETIME_OF_TTL,
    LIFETIME_OF_NOT_FOUND_TTL,
    LIFETIME_OF_POLICY, /* from a setting that is part of the key */
    LIFETIME_HEURISTIC,
} LifetimeSource;

typedef struct {
    Reason refusal; /* if set, the rest means nothing */
    Time lifetime;
    Time age; /* on arrival */
    LifetimeSource source;
    /* Seconds, or UNSTATED where the route decides. */
    int32_t stale_while_revalidate, stale_if_error;
    bool is_public; /* may answer, and be filled by, requests with credentials */
} Freshness;

typedef struct {
    int status;
    const Fields *fields;
    Time wall;  /* when the head arrived */
    Time delay; /* how long after the request */
} Arrival;

/* The directives that the route heeds. */
Directives freshness_directives(const Route *route, const Fields *fields);
/* Whether they let requests with credentials share the response. */
bool freshness_is_public(const Directives *directives);
Freshness freshness_judge(const Route *route, const Arrival *arrival, const Directives *directives);
/* How far the origin's clock is behind ours, going by Date and Age. 0 if it is near enough. */
Time freshness_clock_skew(const Arrival *arrival);
/* How long Retry-After asks for, or 0. */
Time freshness_retry_after(const Fields *fields, Time wall);
