/* Writes this instance's purges to the fleet's log, and keeps them while Redis is away: in memory,
 * and beside the snapshot if there is one. For this folder, on the fleet's thread. */
#pragma once

#include "fleet/fleet.h"
#include "fleet/follower.h"

typedef struct Publisher Publisher;

/* Runs when what it keeps has changed. `cause`, if any, says why it has to keep more. */
typedef void (*OnBacklog)(void *owner, const char *cause);

/* It starts with what the last run left unsent. Every argument must outlast it. NULL without
 * memory. It may be made before the fleet's thread starts. */
Publisher *publisher_new(const Log *log, Cache *cache, Follower *follower, OnBacklog on_backlog,
                         void *owner);
/* Applies the purges here and logs them, and then sets `is_logged` and posts `done`. */
void publisher_send(Publisher *publisher, PurgeOrder *order);
/* Sends some of what it keeps, if the log can be reached. */
void publisher_replay(Publisher *publisher);

/* Some purge that was applied here is not in the log. */
bool publisher_is_ahead(const Publisher *publisher);
/* The purges that it keeps, also for a shard that is down. */
size_t publisher_count_kept(const Publisher *publisher);
void publisher_copy_kept(const Publisher *publisher, Buffer *out);
bool publisher_keeps_any(const Publisher *publisher);
/* Some orders will go out at the end of this turn. */
bool publisher_is_gathering(const Publisher *publisher);
/* Nothing is kept, and nothing is on its way for the first time. */
bool publisher_is_done(const Publisher *publisher);
