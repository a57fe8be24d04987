/* One client request, on its worker's thread. It is a value: it starts on the stack, so that a hit
 * allocates nothing, and moves into whatever it has to wait for. Every request ends in one call of
 * client_finish. */
#pragma once

#include "worker/worker.h"

typedef struct {
    Worker *worker;
    Stream *stream; /* NULL once it is finished, and for background work */
    const CacheRequest *request;
    Observation seen;
    bool is_waiting;
} Client;

/* Copies the client to where it will wait, with a request that it then holds. False without
 * memory. */
bool client_move(Client *to, const Client *from);
/* Lets go of the request of a client that has moved. */
void client_release(Client *client);
/* Counts it among those who wait for an origin. False if that is more than max_waiters. */
bool client_begin_wait(Client *client);
void client_end_wait(Client *client);
/* The id that the origin is to be told, or 0 if no log would show it. */
uint64_t client_request_id(Client *client);
/* Counts and logs the request. */
void client_finish(Client *client, Ender ender);
/* The same, for a client that has gone. */
void client_abandon(Client *client);
