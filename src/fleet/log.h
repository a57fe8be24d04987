/* The fleet's log of purges, as log.lua keeps it. For this folder, on the fleet's thread. */
#pragma once

#include "fleet/redis.h"

typedef struct {
    Redis *redis;
    Text key; /* it starts the log's keys, and names its channel */
} Log;

/* Starts a command of log.lua, up to the action's own arguments. */
void log_command_start(const Log *log, Command *command, const char *action);
