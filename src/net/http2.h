/* The HTTP/2 codec, on nghttp2. For this folder only. */
#pragma once

#include "net/connection.h"

/* Takes over a connection whose first bytes, `data`, start the HTTP/2 preface. */
bool http2_start(Connection *connection, Text data);
