/* The settings of an [auth]. */
#pragma once

#include "config/section.h"

enum { SHARE_LISTS_MAX = 16 };

typedef struct AuthConfig {
    Section section;
    Text jwks_url, key_file, secret, algorithm, issuer, check_url, ca_file;
    Words audience, require;
    Words credential_headers, credential_cookies; /* what carries the credential */
    Time jwks_refresh, check_ttl, timeout;
    bool check_per_url;
    int64_t max_verdicts;

    Text key_text;      /* the content of key_file */
    bool takes_several; /* the conf has named the parts of a credential that a check needs */
    Key identity;       /* changes when what is trusted changes */
    /* Set before the first request, by src/auth. */
    struct Authenticator *authenticator;
    const Words *share_lists[SHARE_LISTS_MAX]; /* the first different share_by of its routes */
    size_t share_list_count;
} AuthConfig;
