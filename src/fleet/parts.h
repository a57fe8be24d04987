/* How the parts of the fleet fit together. For this folder, on the fleet's thread. */
#pragma once

#include "fleet/fleet.h"
#include "fleet/redis.h"

#include <semaphore.h>

/* follower.c: keeps up with the fleet's log of purges. */
typedef struct {
    RedisCall call;
    Timer timer;
    Position position;
    bool is_subscribed, is_subscribing, has_history, is_behind, is_current;
    bool must_reset, is_resetting; /* purges of ours were lost, so nobody may trust the log */
} Follower;

void follower_start(Fleet *fleet);
void follower_poll(void *fleet);
void follower_on_message(Fleet *fleet, Text message);
/* Applies the record if it is the next one. */
void follower_take(Fleet *fleet, Position position, Text list);
void follower_leave(Fleet *fleet);
/* Starts a command of log.lua, up to the action's own arguments. */
void log_command_start(const Fleet *fleet, Command *command, const char *action);

/* purger.c: writes our purges to Redis, and keeps them while it is away. */
typedef struct {
    Buffer backlog;
    size_t in_replay;
    Buffer stranded; /* URL purges that the log has, but whose entries' shard was down */
    size_t in_rescue;
} Publisher;

void publisher_replay(Fleet *fleet);

/* claim.c: the claims that wait on another's lease. */
void leases_on_message(Fleet *fleet, Text key, bool has_ended);
void leases_on_change(Fleet *fleet);
/* The key whose deletion voids a URL's entries. `host` is a Purge's detail. */
void command_add_generation_key(Command *command, const Fleet *fleet, uint64_t url, unsigned host);

/* shares.c */
void quotas_on_nudge(Fleet *fleet);
void quotas_on_sharing(Fleet *fleet, bool is_sharing);
void quotas_leave(Fleet *fleet);

struct Fleet {
    Redis redis;
    Cache *cache;
    Buffer name, log_key;
    uint64_t id;
    atomic_bool is_sharing;
    bool has_started, has_lost, is_stopping;
    sem_t started;
    Timer start_timer;
    Follower follower;
    Publisher publisher;
    Table channels;
    List channel_list, quotas;
    pthread_mutex_t instances_lock;
    Buffer instances;
};

/* Works out whether sharing is possible, and logs a change. `cause` explains a loss. */
void fleet_update(Fleet *fleet, const char *cause);
