/* The access log's two formats. Whatever a client sent is escaped, so a line is always one line. */
#pragma once

#include "proxy/client.h"

void log_line_add(Buffer *out, Client *client, Ender ender, Time now);
