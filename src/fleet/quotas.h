/* This instance's part of each cap that the fleet shares. For this folder, on the fleet's thread.
 */
#pragma once

#include "base/digest.h"
#include "base/limit.h"
#include "fleet/redis.h"

typedef struct Quotas Quotas;

/* `redis` and `log_key` must outlast the result, which is NULL without memory. `id` names this
 * instance. It may be made before the fleet's thread starts. */
Quotas *quotas_new(Redis *redis, Text log_key, uint64_t id);
/* What fleet_divide_limit does, from the main thread. */
bool quotas_add(Quotas *quotas, Key name, Limit *limit);
/* Another instance has asked for a larger part. */
void quotas_report(Quotas *quotas);
void quotas_set_sharing(Quotas *quotas, bool is_sharing);
/* Gives every part back, for good. No call to Redis may be under way. */
void quotas_give_back(Quotas *quotas);
