/* The HTTP/1.0 and 1.1 codec. Every connection starts with it. For this folder only. */
#pragma once

#include "net/connection.h"

bool http1_start(Connection *connection);
