/* A pattern's answers, lined up as a cache would meet them under some way of sharing: those with
 * one key together, and in the order of time. Evidence and forecasts are read off a series. */
#pragma once

#include "observe/patterns.h"

typedef enum {
    AUDIENCE_ANONYMOUS,  /* a plain ttl, which requests with credentials pass by */
    AUDIENCE_ADMITTED,   /* auth and share_by */
    AUDIENCE_CREDENTIAL, /* key_headers: each credential has its own entries */
    AUDIENCE_SIGNED_IN,  /* what share_by = all would do, if there were an [auth] */
} Audience;

typedef struct {
    Audience audience;
    const AuthConfig *auth;
    Names claims;         /* none for share_by = all */
    bool is_per_user;     /* one of the claims names the user */
    bool overlooks_other; /* credentials beside auth's are taken for harmless */
    Names dropped_parameters, ignored_headers;
} Sharing;

typedef struct {
    const Sighting *sighting;
    uint64_t key, group; /* the group is the part of the key that claims give */
    bool follows;        /* the step before has the same key */
    /* A bit for each link. Its write may have come between the two answers; it did end between the
     * two requests. See links.h. */
    uint64_t overlapped, purged;
} Step;

typedef struct {
    Step *steps; /* the caller's, with room for the whole pattern */
    size_t count;
    size_t requests; /* all that can be compared, whether or not they are in the audience */
    size_t refusals; /* such as 403s, within the audience */
} Series;

void series_fill(Series *series, const Pattern *pattern, const Sharing *sharing);

static inline bool step_differs(const Step *step) {
    return step->follows && step->sighting->answer != step[-1].sighting->answer;
}

static inline uint64_t step_user(const Step *step) {
    return step->sighting->caller ? step->sighting->caller->user : 0;
}
