/* Runs one plan, in a process and a folder of its own: a new origin, Redis and fleet. The calling
 * process must have no threads, and its folder must hold origin.pem and origin.key. */
#pragma once

#include "wild/oracle.h"

enum { STORY_SIZE = 1 << 17 };

typedef struct {
    bool is_refused; /* BINARY does not know a setting of the conf */
    int answers, reused;
    /* For each kind found: the finding, the conf and the history. Empty for the rest. */
    char stories[FLAW_COUNT][STORY_SIZE];
} Episode;

/* The result is valid until the next call. */
const Episode *wild_run(const Plan *plan);
