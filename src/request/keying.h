/* Gets a request its key, which may need the rest of its body and a verdict on its credential.
 *
 * A verdict of AUTH_PASSED means that the request is keyed, with or without `auth` on its route. */
#pragma once

#include "auth/auth.h"
#include "request/client.h"

/* For a view that has its whole body. */
AuthVerdict keying_try(CacheRequest *view, Time now);

/* For a client that has moved, and holds its request. It starts zeroed. */
typedef struct {
    Buffer body;
    AuthWait *auth;
} Keying;

/* Returns why the request cannot be keyed, if so. `body` then has all that has been read. */
Reason keying_add_body(Keying *keying, const Client *client, Text data);
/* After AUTH_PENDING. False if nobody can look at it now. */
bool keying_await_verdict(Keying *keying, const Client *client, Task *done);
/* For the end of the body, and for once `done` has run. Both give the client a new request, or fail
 * with REASON_NO_MEMORY. */
AuthVerdict keying_end_body(Keying *keying, Client *client);
AuthVerdict keying_take_verdict(Keying *keying, Client *client);
void keying_free(Keying *keying);
