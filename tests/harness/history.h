/* What happened in a chaos run, and the checker that holds it to the promises. */
#pragma once

#include "harness/support.h"

enum { CHAOS_INSTANCES = 5, CHAOS_KEYS = 30 };

/* docs/fleet.md: a lost message is made up by the next poll, within a second. */
#define CHAOS_PURGE_BOUND (1500 * MILLISECOND)
/* After a fault: a greeting that times out (2 s), the longest pause before reconnecting (2 s), and
 * the run's recheck_within (1 s). */
#define CHAOS_RECOVERY (5 * SECOND)
/* docs/purging.md: the rest of the fleet revalidates when a member has vanished. */
#define CHAOS_VANISH_BOUND (15 * SECOND)

typedef enum {
    FAULT_KILL,
    FAULT_PAUSE,
    FAULT_CUT,
    FAULT_SILENCE,
    FAULT_KILL_REDIS,
    FAULT_PAUSE_REDIS,
    FAULT_COUNT
} Fault;

typedef struct {
    enum { EVENT_READ, EVENT_PURGE, EVENT_FETCH, EVENT_FAULT, EVENT_KINDS } kind;
    Time start, end;
    int instance; /* -1 for a fault of Redis */
    int key;
    int version; /* that a read got, or the least that a purge leaves */
    Fault fault;
    bool has_failed, is_wrong;
} Event;

/* From any thread. */
void history_add_event(Event event);
/* Once all traffic has stopped. It fails the test at the first broken promise. */
void history_check(void);
