/* The access log's two formats. Whatever a client sent is escaped, so a line is always one line. */
#pragma once

#include "observe/observation.h"

void log_line_add(Buffer *out, Observation *observation, Time now);
