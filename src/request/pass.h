/* A request that goes past the cache: a write, an upload, a tunnel, or whatever else may not be
 * stored. It has one client and no flight, and stays on that client's thread. */
#pragma once

#include "request/client.h"

/* Takes the client over, and in the end finishes it. `start` is as much of a body that did not come
 * with the request as has been read. */
void pass_start(Client *client, Reason bypass, Text start);
/* For after the worker's connections have been closed: gives up on writes that are still open. */
void passes_abort(Worker *worker);
