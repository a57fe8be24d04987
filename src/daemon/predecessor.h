/* The new process's side of a handover. For the main thread during the start, which it blocks. */
#pragma once

#include "daemon/listeners.h"
#include "daemon/relay.h"

/* Before any thread starts, since it may fork. False if this process is not a successor, and then
 * only predecessor_report_failure may be called. Its listening sockets go to `listeners`. */
bool predecessor_find(Listeners *listeners);
/* Links the relay, and fills the cache. False after adding a line to `errors`. */
bool predecessor_take_cache(Relay *relay, Cache *cache, const Config *config, Buffer *errors);
/* Says that all is ready. True once the old process has agreed to leave. */
bool predecessor_dismiss(Relay *relay);
/* Tells the old process why the start has failed. False if there is none to tell. */
bool predecessor_report_failure(Text lines);
