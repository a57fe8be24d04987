/* Recent purges by name, in bounded memory. A purge is one write here, however many entries it
 * names; each entry looks itself up when it is next used.
 *
 * Each purge has a tick, which orders it on this instance, and a number in the fleet's log. One
 * thread writes at a time. Any thread may read, without a lock. */
#pragma once

#include "purge/record.h"

#include <stdatomic.h>

/* The number of a purge that the fleet's log does not have yet. */
#define NUMBER_PENDING UINT64_MAX

typedef struct {
    uint64_t tick, number;
} Mark;

/* The latest hard and soft purge found so far. */
typedef struct {
    Mark hard, soft;
} Marks;

enum { HISTORY_SLOTS = 1 << 16, HISTORY_NAMES = HISTORY_SLOTS / 2 };

typedef struct {
    struct {
        _Atomic uint64_t name, tick, number;
    } slots[HISTORY_SLOTS];
    size_t count;
    Mark latest;
} Generation;

/* A zeroed History is empty. When the newer generation fills, the older is forgotten. */
typedef struct {
    Generation generations[2];
    atomic_size_t newer;
    _Atomic uint64_t latest_tick;
    /* Purges up to here may have been forgotten. Read these after looking names up. */
    _Atomic uint64_t horizon_tick, horizon_number;
} History;

void history_add(History *history, Purge purge, Mark mark);
/* The tick that the next addition would move the horizon to, or 0 if it would not move it. */
uint64_t history_next_horizon(const History *history);
void history_find(const History *history, Purge purge, Marks *marks);
/* For a new log, in which the old numbers mean nothing. */
void history_forget_numbers(History *history);
