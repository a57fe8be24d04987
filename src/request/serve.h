/* Where every client request starts, on its worker's thread. */
#pragma once

#include "net/stream.h"

/* A Handler, whose context is the Worker. */
void serve_request(void *context, Stream *stream, Request *http);
