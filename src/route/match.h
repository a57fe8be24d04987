/* Finds the route of a request. Nothing here allocates, and any thread may call it. */
#pragma once

#include "config/config.h"

/* `host` is in lower case without a port, and `path` is normalised. Never NULL. */
const Route *route_find(const Config *config, Text method, Text host, Text path);
/* The segment of `path`, which the route matches, that stands where it has "{name}". */
Text route_placeholder_value(const Route *route, Text path, Text name);
