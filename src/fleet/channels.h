/* Wake-ups, on the fleet's thread. An instance subscribes to a lease's channel only while it waits
 * on that lease, so a miss that nobody else shares costs no message, and no node of a Cluster
 * carries them all. */
#pragma once

#include "base/table.h"
#include "fleet/redis.h"

typedef struct {
    Redis *redis;
    Table table;
    List list;
} Channels;

/* It lives in its owner, who sets `on_wake` and `owner`. `on_wake` must not join or leave. */
typedef struct {
    Action on_wake;
    void *owner;
    struct Channel *channel; /* NULL again if the subscription ends, which also wakes it */
    List link;
} Listener;

bool channels_init(Channels *channels, Redis *redis);
/* A message has come on the channel of `key`, or the subscription to it has ended. */
void channels_hear(Channels *channels, Text key, bool has_ended);
/* Ends every subscription that may have been lost. */
void channels_end_all(Channels *channels);

/* A message may have come just before, so the listener is woken as soon as it can hear the next.
 * Without memory it hears nothing. */
void channel_join(Channels *channels, Listener *listener, Text key);
void channel_leave(Listener *listener);
