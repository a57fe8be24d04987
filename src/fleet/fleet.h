/* This instance's part in a fleet. All talk with Redis happens on a thread of its own; what is
 * declared here and in lease.h is for the other threads, and never blocks them. */
#pragma once

#include "base/limit.h"
#include "base/rate.h"
#include "cache/cache.h"

typedef struct Fleet Fleet;

/* For the main thread. Starting waits a moment for Redis, so that a loaded snapshot has caught up
 * with the fleet's purges, or is distrusted, before any request sees it. `config` and `cache` must
 * outlast the fleet. NULL after adding a line to `errors`. */
Fleet *fleet_start(const RedisConfig *config, Cache *cache, Text name, Buffer *errors);
/* Lets the last commands finish, and signs off. If it still owes purges, the others revalidate. */
void fleet_stop(Fleet *fleet);
/* Makes the limit's cap hold for every instance that shares one by this name. */
bool fleet_divide_limit(Fleet *fleet, Key name, Limit *limit);
/* The same for a rate, before its windows are set. */
bool fleet_share_rate(Fleet *fleet, Key name, Rate *rate);

/* False for NULL. While it is false, an instance runs on its own memory. */
bool fleet_is_sharing(const Fleet *fleet);
/* Adds the names of up to 50 instances, one to a line. */
void fleet_list_instances(Fleet *fleet, Buffer *out);

/* With no `done`, tells the fleet that `name` stands for a GraphQL query, and returns NULL.
 * Otherwise asks whether it does; if so, this process has learnt it by the time `done` is posted.
 * The result is NULL without memory, and is freed on the thread of `done`, at any time. */
typedef struct QueryCall QueryCall;
QueryCall *fleet_call_about_query(Fleet *fleet, Key name, Task *done);
bool query_call_is_answered(const QueryCall *call);
/* Accepts NULL. */
void query_call_free(QueryCall *call);

/* It lives in its owner, who must leave it alone until `done` runs. */
typedef struct {
    Text list;
    Task done;      /* runs once the purge has been applied here */
    bool is_logged; /* the result: Redis has it too. If not, it gets it when it returns. */
    Task submit;
    List link;
    Fleet *fleet;
} PurgeOrder;

void fleet_purge(Fleet *fleet, PurgeOrder *order);
/* Some purge has yet to reach Redis, so a stop should wait. It is cheap, and false for NULL. */
bool fleet_has_backlog(const Fleet *fleet);
/* Adds the purges that are being kept for Redis, for a successor to send. For the main thread. */
void fleet_copy_backlog(Fleet *fleet, Buffer *out);

/* These go around a write: from before it is sent to the origin, until its last purge has been
 * given to fleet_purge. If the instance ends in between, the others revalidate. Both accept NULL.
 */
void fleet_begin_write(Fleet *fleet);
void fleet_end_write(Fleet *fleet);
