/* The users whom one [auth] admitted in a trace, and the claims that sort them into groups. */
#pragma once

#include "observe/trace.h"

typedef struct {
    size_t user_count;
    /* The claim that names a user, and those in which one user's tokens differ. Empty if no claim
     * does. */
    Names user_claims;
    Names group_claims;
    size_t value_counts[COUNT(((Names *)0)->items)]; /* for each group claim; absence is a value */
} Population;

/* With no `auth`, it counts every caller. False without memory. */
bool population_count(Population *population, const Trace *trace, const AuthConfig *auth);
