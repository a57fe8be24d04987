/* The running process: it starts everything, answers signals, and stops in order. */
#pragma once

#include "config/config.h"

/* `arguments` are the command line, which a handover runs again. Returns the exit status. */
int daemon_run(const ConfigSource *source, char **arguments);
