/* The settings of an [auth]. */
#pragma once

#include "config/section.h"

typedef struct {
    Section section;
    Text jwks_url, key_file, secret, issuer, audience, check_url;
    Time check_ttl;
    Words credential_headers, credential_cookies; /* what carries the credential */

    Key identity; /* changes when what is trusted changes */
    /* Set before the first request, by src/auth. */
    struct Authenticator *authenticator;
} AuthConfig;
