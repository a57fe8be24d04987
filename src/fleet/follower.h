/* Keeps this instance up with the fleet's log of purges, and tells the fleet that it is alive. For
 * this folder, on the fleet's thread. */
#pragma once

#include "cache/cache.h"
#include "fleet/log.h"

typedef struct Follower Follower;

typedef struct {
    /* The log has answered, or with `has_failed`, it has not. */
    void (*on_poll)(void *owner, bool has_failed);
    /* `names` is a reply that lists up to 50 of them. */
    void (*on_members)(void *owner, int64_t count, const redisReply *names);
    /* It has found that purges may have been missed. */
    void (*on_gap)(void *owner);
} FollowerEvents;

/* It goes on from the ledger's position at the first follower_reconnect. Every argument must
 * outlast it. NULL without memory. It may be made before the fleet's thread starts. */
Follower *follower_new(const Log *log, Cache *cache, Text name, const FollowerEvents *events,
                       void *owner);
/* It lasts as long as the follower, and moves with it. */
const Position *follower_position(const Follower *follower);
/* It has every purge that the log had at the last poll. */
bool follower_is_current(const Follower *follower);
/* Its subscription may have ended, and with `is_down` the log is out of reach. */
void follower_reconnect(Follower *follower, bool is_down);
/* A message from the log's channel, or with a NULL `message.at`, the end of the subscription. */
void follower_hear(Follower *follower, Text message);
/* Applies a record if it is the next one. False if the follower is still before it. */
bool follower_take(Follower *follower, Position position, Text list);

/* Purges of ours were lost. It starts a new log, which makes every instance revalidate. */
void follower_reset(Follower *follower);
bool follower_must_reset(const Follower *follower);
/* The fleet takes writes, so a member that vanishes may have owed it purges. From any thread. */
void follower_note_write(Follower *follower);
/* Signs off for good. No call to Redis may be under way. */
void follower_leave(Follower *follower, bool owes_purges);
