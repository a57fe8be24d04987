/* The keys that one [auth] section trusts, kept current if they come from a jwks_url. It belongs to
 * the transport's loop, unless a function says otherwise. */
#pragma once

#include "config/auth.h"
#include "http/reason.h"
#include "origin/transport.h"

#include <jansson.h>

typedef struct Keyring Keyring;

/* Takes over `keys`, which is NULL for a jwks_url. `settled` is posted whenever a fetch has ended
 * or is no longer worth waiting for. The config is not used after the call. */
Keyring *keyring_new(Transport *transport, const AuthConfig *config, json_t *keys, Task *settled);
void keyring_free(Keyring *keyring);

/* From any thread: token_verify with the present keys. */
Reason keyring_verify(Keyring *keyring, Text token, json_t **claims);
/* From any thread. It changes when a key is withdrawn, which voids all earlier verdicts. */
uint64_t keyring_generation(const Keyring *keyring);
/* A token needs a key that is not here. True if a fetch is under way that may soon bring it. */
bool keyring_seek(Keyring *keyring);
