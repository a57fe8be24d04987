/* Which entries the purges so far have reached. Any thread may call any of these.
 *
 * Every purge moves this instance's tick, and an entry knows the tick at which its fetch began. So
 * a hit with no purge since its last one costs a single comparison. */
#pragma once

#include "cache/entry.h"
#include "purge/history.h"

typedef struct Ledger Ledger;

/* A place in the fleet's log. The epoch changes whenever a log is lost; 0 is no log at all. */
typedef struct {
    uint64_t epoch, number, stamp;
} Position;

/* `sweep` must bring every stored entry's purge state up to date, and then call ledger_swept. It is
 * called when history that entries may still need is about to be forgotten. */
Ledger *ledger_new(void (*sweep)(void *context), void *context);
void ledger_free(Ledger *ledger);
uint64_t ledger_tick(const Ledger *ledger);
/* Every stored entry has been checked up to `tick`. */
void ledger_swept(Ledger *ledger, uint64_t tick);

/* `number` is its place in the fleet's log, NUMBER_PENDING, or 0 without a fleet. */
void ledger_apply(Ledger *ledger, Text list, uint64_t number);
/* Notes purges from before our time. They affect only entries that come from Redis. */
void ledger_recall(Ledger *ledger, Text list, uint64_t number);
/* Purges may have been missed: what is held now may be served until `until`, and no longer. */
void ledger_doubt(Ledger *ledger, Time until);

Position ledger_position(Ledger *ledger);
void ledger_advance(Ledger *ledger, Position position);
/* Starts over at `position`, knowing every tag and prefix purge after number `floor`. */
void ledger_restart(Ledger *ledger, uint64_t epoch, uint64_t floor);

/* The entry's purge state, brought up to date. */
unsigned ledger_state(Ledger *ledger, Entry *entry);
/* The purge state of a fetch of `url` that began at `since`, before its tags are known. */
unsigned ledger_state_of_url(Ledger *ledger, Text url, uint64_t since);
/* For a new entry whose fetch began at `began`, and whose URL was last checked at `checked`. */
void ledger_admit(Ledger *ledger, Entry *entry, uint64_t began, uint64_t checked);
/* For an entry from Redis, whose fetch began at `position`. */
void ledger_admit_shared(Ledger *ledger, Entry *entry, Position position);
/* The number of the last logged hard purge that names `url`, or the entry if there is one. */
uint64_t ledger_last_number(Ledger *ledger, Text url, const Entry *entry);
