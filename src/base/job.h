/* Work that would stall a worker, done on a helper's loop. The calls belong on the worker's. */
#pragma once

#include "base/loop.h"

/* It lives in its owner, who must leave alone what `work` uses until `done` has run. */
typedef struct {
    Task task;
    Loop *home;
    Action work, done;
    void *owner;
} Job;

/* Runs `work` on `helper`, one job at a time, and then `done` on `home`. */
void job_start(Job *job, Loop *helper, Action work, Loop *home, Action done, void *owner);
