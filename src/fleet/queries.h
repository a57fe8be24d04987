/* Shares which hashes name GraphQL queries, through queries.lua. For this folder. */
#pragma once

#include "fleet/fleet.h"
#include "fleet/log.h"

/* What fleet_call_about_query does, from any thread. `log` must outlast the process's requests. */
QueryCall *query_call_start(const Log *log, Key name, Task *done);
