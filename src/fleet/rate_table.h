/* The rate limits of this process, by name, so that what they have spent outlives a reload. For the
 * main thread. They last as long as the process. */
#pragma once

#include "config/config.h"
#include "fleet/fleet.h"

/* Gives a Rate to each upstream and route that needs one. `table` has had table_init, and `fleet`
 * may be NULL. False without memory. */
bool rate_table_attach(Table *table, Fleet *fleet, Config *config);
/* Gives them the windows of a config that has been attached. */
void rate_table_apply(const Config *config);
