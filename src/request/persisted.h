/* How the hash of a persisted GraphQL query comes to be known: from the fleet, or from the client.
 * On the client's thread, for a request that has its whole body. */
#pragma once

#include "request/client.h"

/* Tells the fleet of the request's hash, if that names a query and has not been told lately. */
void persisted_share(const Client *client, Time now);
/* For an unknown hash. True if the fleet has yet to answer, and will post `done`. It is asked only
 * once for each `call`, which starts as NULL and is the caller's to free. */
bool persisted_await_fleet(const Client *client, QueryCall **call, Task *done);
/* For an unknown hash. True if its route had the client told to send the text, and so answered. */
bool persisted_ask_for_text(Client *client, bool is_write);
