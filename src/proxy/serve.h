/* Decides what becomes of a request. On its worker's thread. */
#pragma once

#include "proxy/client.h"

/* A Handler, whose context is the Worker. */
void serve_request(void *worker, Stream *stream, Request *request);
/* Answers a keyed request from the cache, or sends it to wait. A waiter whose flight did not suit
 * it starts again here. */
void serve_from_cache(Client *client);
/* The origin gave no answer: serves `stale` if that is allowed, and otherwise an error. */
void serve_failure(Client *client, Entry *stale, int status, Reason reason, Time retry_after);
