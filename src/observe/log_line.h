/* The access log's two formats. Whatever a client sent is escaped, so a line is always one line. */
#pragma once

#include "observe/observation.h"

/* False, with nothing added, without memory. */
bool log_line_add(Buffer *out, LogFormat format, Observation *observation, Time now);
