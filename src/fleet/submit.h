/* Sends a list of purges on its way, with or without a fleet. */
#pragma once

#include "fleet/fleet.h"

/* From any thread, with order->done ready; it never runs within the call. `list` must last until it
 * has. A list that ran out of memory purges everything. `fleet` may be NULL. */
void purge_submit(Cache *cache, Fleet *fleet, PurgeOrder *order, const Buffer *list);
