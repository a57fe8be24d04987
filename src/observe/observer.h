/* Where requests are counted, ranked and logged. The process has one Observatory, and each worker
 * an Observer, which is used on that worker's thread alone. */
#pragma once

#include "base/loop.h"
#include "observe/access_log.h"
#include "observe/advisor.h"
#include "observe/ranking.h"
#include "observe/tail.h"

typedef struct {
    AccessLog *access_log;
    Ranking *hottest, *slowest;
    struct Counters *counters;
    Advisor *advisor;
    Tail *tail;
} Observatory;

typedef struct Observer Observer;

/* For the main thread. NULL or false without memory. */
Observatory *observatory_new(size_t worker_count);
/* Gives each route of a newly loaded config its counters, which last across reloads. */
bool observatory_attach(Observatory *observatory, Config *config);
Observer *observer_new(Observatory *observatory, Loop *loop, size_t index);

/* For the start of each request. NULL, at the cost of one load, unless advice is being gathered.
 * A sample must come back as the `sample` of the request's observation. */
Sample *observer_sample(Observer *observer, const CacheRequest *request);
/* Once for each request, however it ended. It takes over the observation's sample. */
void observer_record(Observer *observer, Observation *observation, Time now);
/* A request to the origin has ended, well or badly, after this long. */
void observer_record_fetch(Observer *observer, const CacheRequest *request, Time duration,
                           Time now);
/* Hands over what has been gathered for the access log. */
void observer_flush(Observer *observer);
