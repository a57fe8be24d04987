/* The running process: it starts everything, answers signals, and stops in order. */
#pragma once

#include "config/config.h"

/* Both take over `config`, which came from `source`, and return the exit status. */
int daemon_run(const ConfigSource *source, Config *config);
/* Checks what only a start would otherwise find, such as certificates. It binds and writes nothing.
 */
int daemon_check(Config *config);
