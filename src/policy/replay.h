/* Whether a client's request may be sent to the origin without that client, to refresh an entry. */
#pragma once

#include "cache/request.h"

/* True if a timer may send it after its client has gone. */
static inline bool replay_may_wait(const CacheRequest *request) {
    return !request->has_credentials && !request_is(&request->http, "POST");
}

/* True if it may not even be sent behind its own hit, for an entry that varies on `vary`. The
 * origin may answer a session cookie with its successor, which only the client can take. A
 * signature holds only for the request as it was sent. */
bool replay_needs_client(const CacheRequest *request, Text vary);
