/* Which entries the purges so far have reached. Any thread may call any of these.
 *
 * Every purge moves this instance's tick, and an entry knows the tick at which its fetch began. So
 * a hit with no purge since its last one costs a single comparison. */
#pragma once

#include "cache/entry.h"
#include "purge/history.h"

/* The number of a purge that the fleet's log does not have yet. */
#define NUMBER_PENDING UINT64_MAX

typedef struct Ledger Ledger;

/* A place in the fleet's log. The epoch changes whenever a log is lost; 0 is no log at all. */
typedef struct {
    uint64_t epoch, number, stamp;
} Position;

/* Its history is bounded. An entry that goes unchecked until purges that it needs are forgotten
 * becomes unproven, so someone must sweep the store; see cache_sweep. */
Ledger *ledger_new(void);
void ledger_free(Ledger *ledger);
uint64_t ledger_tick(const Ledger *ledger);
/* Every stored entry has been checked up to `tick`. */
void ledger_swept(Ledger *ledger, uint64_t tick);

/* `number` is its place in the fleet's log, NUMBER_PENDING, or 0 without a fleet. */
void ledger_apply(Ledger *ledger, Text list, uint64_t number);
/* The log now has every purge that was applied as NUMBER_PENDING. */
void ledger_settle(Ledger *ledger);
/* The highest number of any purge applied here, or NUMBER_PENDING while one is not in the log. A
 * fetch that began at that position or later is newer than all of them. It takes no lock. */
uint64_t ledger_highest_number(const Ledger *ledger);
/* Notes purges from before our time. They affect only entries that come from Redis. */
void ledger_recall(Ledger *ledger, Text list, uint64_t number);
/* Purges may have been missed: what is held now may be served until `until`, and no longer. */
void ledger_doubt(Ledger *ledger, Time until);

Position ledger_position(Ledger *ledger);
void ledger_advance(Ledger *ledger, Position position);
/* Starts over in the log `epoch`, of whose tag and prefix purges those after number `floor` will be
 * recalled. No entry from Redis is trusted until the next ledger_advance. */
void ledger_restart(Ledger *ledger, uint64_t epoch, uint64_t floor);
/* The log has lost its purges of this kind up to number `floor`. */
void ledger_raise_floor(Ledger *ledger, PurgeKind kind, uint64_t floor);

/* The entry's purge state, brought up to date. */
unsigned ledger_state(Ledger *ledger, Entry *entry);
/* The purge state of a fetch of `url` that began at `since`, before its tags are known. */
unsigned ledger_state_of_url(Ledger *ledger, Text url, uint64_t since);
/* True if the tag may have been purged after the tick `since`. */
bool ledger_has_purged_tag(const Ledger *ledger, Text tag, uint64_t since);
/* For a new entry whose fetch began at `began`, and whose URL was last checked at `checked`. */
void ledger_admit(Ledger *ledger, Entry *entry, uint64_t began, uint64_t checked);
/* For an entry from Redis, whose fetch began at `position`. */
void ledger_admit_shared(Ledger *ledger, Entry *entry, Position position);
/* The number of the last recent purge, other than a soft one, that names `url`, or the entry if
 * there is one. 0 if there is none. */
uint64_t ledger_last_number(Ledger *ledger, Text url, const Entry *entry);
