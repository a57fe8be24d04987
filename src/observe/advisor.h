/* Gathers advice: one watch at a time, which workers feed with samples. A thread of its own, made
 * at the first watch, hashes them and works out the advice, so no request waits for either. */
#pragma once

#include "observe/sample.h"

#include <jansson.h>

typedef struct Advisor Advisor;

typedef enum { ADVISOR_IDLE, ADVISOR_WATCHING, ADVISOR_THINKING } AdvisorState;

typedef struct {
    AdvisorState state;
    uint64_t number; /* of the latest watch, from 1 */
    Time elapsed, duration;
    size_t requests;
} AdvisorProgress;

/* These are for the main thread. */
Advisor *advisor_new(void);
/* It must be idle. It holds the config until the watch is over. False without memory. */
bool advisor_start(Advisor *advisor, Config *config, Time duration);
/* Ends a watch early, if there is one. `cause` is a literal that follows "because". */
void advisor_finish(Advisor *advisor, const char *cause);
AdvisorProgress advisor_progress(Advisor *advisor);
/* The latest watch's advice, which stays the advisor's. NULL unless it is idle and has one. */
json_t *advisor_result(Advisor *advisor);
/* Ends the thread, which uses auth. Workers may still add samples. */
void advisor_stop(Advisor *advisor);

/* These are for workers. */
bool advisor_is_watching(const Advisor *advisor);
/* Takes over a finished sample. If the thread is too far behind, it is dropped and counted. */
void advisor_add(Advisor *advisor, Sample *sample);
