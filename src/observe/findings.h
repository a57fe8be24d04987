/* What to advise for each pattern of reads: every way of sharing it is tried against the trace, and
 * the best of those that leave no doubt wins. It is pure, and may take seconds. */
#pragma once

#include "observe/evidence.h"
#include "observe/forecast.h"
#include "observe/links.h"

typedef struct {
    Sharing sharing;
    Evidence evidence;
    Doubt doubt;
    size_t users_needed;
    uint64_t links;
    Forecast forecast; /* zero if there is doubt */
    Forecast shortest; /* at a ttl of one second, however outdated */
} Plan;

typedef struct {
    const Pattern *pattern;
    Links links;
    Plan best;   /* worth a route if it has a hit ratio */
    Plan widest; /* sharing among everyone, whose doubt says why that is not advised */
    /* Hit ratios that would take a change which advice cannot make. */
    double with_auth, without_other_credentials;
    Names headers, cookies; /* credentials that no [auth] checked */
    Names trackers, idle_headers;
    Reason prohibition;   /* what keeps most of its answers from being stored */
    bool is_cached;       /* some answers were stored, so the trace lacks their hits */
    bool has_no_lifetime; /* some answers state none */
    bool has_zero_lifetime;
    bool never_repeats; /* not even for one user */
} Finding;

enum { FINDINGS_MAX = 100 };

typedef struct {
    const Trace *trace;
    const Config *config;
    Time watched;
    Patterns patterns;
    Finding items[FINDINGS_MAX]; /* of those with the most origin time; the largest saving first */
    size_t count;
} Survey;

/* NULL without memory, or once another thread has set `is_cancelled`. They last as long as the
 * trace and the config. */
Survey *survey_make(Trace *trace, const Config *config, Time watched,
                    const atomic_bool *is_cancelled);
void survey_free(Survey *survey);
