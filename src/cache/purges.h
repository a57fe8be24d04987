/* Which entries the purges so far have reached. Any thread may call any of these.
 *
 * Every purge moves this instance's tick, and an entry knows the tick at which its fetch began. So
 * a hit with no purge since its last one costs a single comparison. */
#pragma once

#include "cache/entry.h"
#include "cache/history.h"

typedef struct Purges Purges;

/* A place in the fleet's log. The epoch changes whenever a log is lost; 0 is no log at all. */
typedef struct {
    uint64_t epoch, number, stamp;
} Position;

/* `sweep` must bring every stored entry's standing up to date, and then call purges_swept. It is
 * called when history that entries may still need is about to be forgotten. */
Purges *purges_new(void (*sweep)(void *context), void *context);
void purges_free(Purges *purges);
uint64_t purges_tick(const Purges *purges);
/* Every stored entry has been checked up to `tick`. */
void purges_swept(Purges *purges, uint64_t tick);

/* `number` is its place in the fleet's log, NUMBER_PENDING, or 0 without a fleet. */
void purges_apply(Purges *purges, Text list, uint64_t number);
/* Notes purges from before our time. They affect only entries that come from Redis. */
void purges_recall(Purges *purges, Text list, uint64_t number);
/* Purges may have been missed: what is held now may be served until `until`, and no longer. */
void purges_doubt(Purges *purges, Time until);

Position purges_position(Purges *purges);
void purges_advance(Purges *purges, Position position);
/* Starts over at `position`, knowing every tag and prefix purge after number `floor`. */
void purges_restart(Purges *purges, uint64_t epoch, uint64_t floor);

/* The entry's standing, brought up to date. */
unsigned purges_standing(Purges *purges, Entry *entry);
/* The standing of a fetch of `url` that began at `since`, before its tags are known. */
unsigned purges_standing_of_url(Purges *purges, Text url, uint64_t since);
/* For a new entry whose fetch began at `began`, and whose URL was last checked at `checked`. */
void purges_admit(Purges *purges, Entry *entry, uint64_t began, uint64_t checked);
/* For an entry from Redis, whose fetch began at `position`. */
void purges_admit_shared(Purges *purges, Entry *entry, Position position);
/* The number of the last logged hard purge that names `url`, or the entry if there is one. */
uint64_t purges_last_number(Purges *purges, Text url, const Entry *entry);
