/* Verifies a JSON Web Token (RFC 7519). These are pure, so any thread may call them. */
#pragma once

#include "config/auth.h"
#include "http/reason.h"

#include <jansson.h>

/* A quick look that allocates nothing: three parts, none of them empty. */
bool token_has_shape(Text token);
/* Checks the signature against a key set of keys.h. If it is good, the caller owns `claims`. */
Reason token_verify(Text token, const json_t *keys, json_t **claims);
/* Checks the registered claims at the time `wall`. `expires` is on the same clock, or NEVER. */
Reason token_check(const json_t *claims, const AuthConfig *config, Time wall, Time *expires);
