/* One request that may use the cache, from its arrival to its answer, on its worker's thread. A
 * refresh is a transaction without a client. docs/architecture.md draws its states. */
#pragma once

#include "request/client.h"

typedef struct Transaction Transaction;

/* Takes the client over, and in the end finishes it. `request` is the client's, still a view. */
void transaction_serve(const Client *client, CacheRequest *request);

typedef struct {
    uint64_t replaced_id; /* an entry that will not do, though it is fresh; or 0 */
    /* May be NULL. `failure` is REASON_NONE if the cache now holds a good entry. */
    void (*done)(void *owner, Reason failure);
    void *owner;
} Refresh;

/* Gets a fresh entry for a keyed request. `done` never runs within this call. NULL without memory.
 */
Transaction *transaction_refresh(Worker *worker, const CacheRequest *request, Refresh refresh);
/* For a refresh whose `done` has not run. The fetch goes on. Accepts NULL. */
void transaction_cancel(Transaction *transaction);
