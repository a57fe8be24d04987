/* All of this instance's leases, as the fleet sees them. For this folder, on the fleet's thread. */
#pragma once

#include "fleet/lease.h"
#include "fleet/redis.h"

typedef struct Leases Leases;

/* `position` is how far this instance has followed the purge log. All three must outlast the
 * result, which is NULL without memory. It may be made before the fleet's thread starts. */
Leases *leases_new(Redis *redis, Store *store, const Position *position);
/* What lease_start does, from any thread. */
Lease *leases_start(Leases *leases, const LeaseOrder *order, Task *wake);
/* A message has come on the channel of `key`, or the subscription to it has ended. */
void leases_hear(Leases *leases, Text key, bool has_ended);
/* Any subscription may have been lost. */
void leases_resubscribe(Leases *leases);

/* Adds the key whose deletion voids a URL's entries. `host` is a Purge's detail. */
void command_add_generation(Command *command, const Redis *redis, uint64_t url, unsigned host);
