/* Recent purges by name, in bounded memory. A purge is one write here, however many entries it
 * names; each entry looks itself up when it is next used.
 *
 * One thread writes at a time. Any thread may read, without a lock. */
#pragma once

#include "purge/record.h"

#include <stdatomic.h>

/* A purge's tick orders it on this instance, and its number in the fleet's log. Either may be 0. */
typedef struct {
    uint64_t tick, number;
} Mark;

/* The highest tick and number among some purges. */
typedef struct {
    _Atomic uint64_t tick, number;
} Latest;

/* To compare only ticks or only numbers, make the other member of `since` UINT64_MAX. */
static inline bool latest_is_after(const Latest *latest, Mark since) {
    return latest->tick > since.tick || latest->number > since.number;
}

void latest_raise(Latest *latest, Mark mark);

/* The names in one generation, which takes 1 MiB once it is used. When the last generation fills,
 * the oldest is forgotten. */
enum { HISTORY_NAMES = 48 << 10 };

typedef struct History History;

/* Release it with free. */
History *history_new(size_t generations);
void history_add(History *history, Purge purge, Mark mark);
/* For a new log, in which the old numbers mean nothing. */
void history_forget_numbers(History *history);

/* False if no purge with this hint came after `since`, not even a forgotten one. */
bool history_may_hold(const History *history, uint32_t hint, Mark since);
/* The same for up to 64 hints, as a bit for each. It is much quicker than asking for them in turn.
 */
uint64_t history_may_hold_each(const History *history, const uint32_t *hints, size_t count,
                               Mark since);

/* What the purges after some mark did to an entry. It starts zeroed. */
typedef struct {
    bool has_mode[PURGE_EXPIRE + 1];
    bool is_incomplete; /* some of those purges are forgotten */
    uint64_t number;    /* of the last one that was not soft */
} Findings;

/* Adds the purges of this name, in any mode. */
void history_find(const History *history, Purge purge, Mark since, Findings *findings);
