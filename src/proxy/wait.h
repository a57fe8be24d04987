/* A client that cannot be answered at once, on its worker's thread. Each of these calls takes the
 * client over, and in the end finishes it. */
#pragma once

#include "proxy/client.h"

typedef struct Wait Wait;

/* Joins the key's flight, or starts it. The lookup must still be within its epoch. */
void wait_together(Client *client, const Lookup *lookup, Marker marker);
/* Fetches for itself. What comes back may still be stored. */
void wait_alone(Client *client, const Lookup *lookup, Marker marker);
/* Passes the request and its response through, past the cache. */
void wait_pass(Client *client, Reason bypass);
/* Gathers a body that is part of the key, and then looks it up. */
void wait_for_body(Client *client);
/* Delivers the entry once it has been decompressed. */
void wait_for_twin(Client *client, Entry *entry);

/* Moves a client to the heap, for a caller with a wait of its own. The stream of the client that is
 * returned becomes NULL if it closes. Without memory it answers the client, and returns NULL. */
Client *wait_for_caller(Client *client);

void wait_free(Wait *wait);
