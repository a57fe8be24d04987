/* What happened in an episode, as the origin and the clients saw it. Each episode is a process of
 * its own, and has one trace. Hold the lock while threads run. */
#pragma once

#include "harness/wire.h"
#include "wild/plan.h"

#include <pthread.h>

enum { MOST_VISITS = 20000, NO_STEP = -1 };

/* One request at the origin. Its answer names it in X-Visit, and a body names it in X-Body, in
 * the ETag and in every line. So a stored answer tells which 304 renewed it last. */
typedef struct {
    int number; /* from 1 */
    int step, url;
    Time began;
    Traits traits;
    bool is_write, is_head, is_gzip;
    int asks_about; /* the body that If-None-Match names, or 0 */
    int asks_since; /* the version that If-Modified-Since names, or -1 */
    Mood mood;
    int status;
    int version; /* of the URL when the request came */
    const char *said;
} Visit;

/* One step at its client. */
typedef struct {
    Time began, ended; /* 0 until then */
    const char *sent;  /* its header lines */
    int held;          /* the body whose validator it sent, or 0 */
    Message answer;
    int made_version; /* by a write or purge, once it has committed; else 0 */
    Time committed;
    Time spread[MOST_INSTANCES]; /* by when its purge was seen to reach each other instance */
    const char *never_arrived;   /* a change that it waited for in vain */
} Act;

typedef struct {
    pthread_mutex_t lock;
    const Plan *plan;
    Time began;
    int versions[URL_COUNT], latest_version;
    Act acts[MOST_STEPS];
    int visit_count;
    Visit visits[MOST_VISITS + 1];
} Trace;

extern Trace wild_trace;

#define TRACED(statement) \
    do { \
        pthread_mutex_lock(&wild_trace.lock); \
        statement; \
        pthread_mutex_unlock(&wild_trace.lock); \
    } while (0)

/* Gives the step's URLs a new version. It takes the lock. */
void wild_commit(int step);
/* The visit that a header of the answer names, or NULL. */
const Visit *wild_visit_in(const Trace *trace, Message answer, const char *name);
/* Every event that bears on `url`, or with -1 on any, in order of time. */
char *wild_history(const Trace *trace, int url);
