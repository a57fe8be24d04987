/* The refresh timers of popular keys and of keep_warm, each with a request to replay. On a worker's
 * thread. */
#pragma once

#include "worker/worker.h"

/* Gives the request's own entry a timer, unless it has one. False if there are too many. */
bool refresh_timer_start(Worker *worker, const CacheRequest *request, Entry *entry);
/* Moves the timers to the worker's new config. The first worker also takes its keep_warm URLs. */
void refresh_timers_configure(Worker *worker);
void refresh_timers_stop(Worker *worker);
