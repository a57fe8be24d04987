/* Cache-Control (RFC 9111 5.2, RFC 5861), CDN-Cache-Control (RFC 9213) and Surrogate-Control. */
#pragma once

#include "http/fields.h"

enum { UNSTATED = -1, WITHHELD_LISTS_MAX = 4 };

typedef struct {
    /* Seconds, or UNSTATED. A malformed value is 0, and of two values the lesser counts. */
    int32_t max_age, s_maxage, stale_while_revalidate, stale_if_error, min_fresh;
    bool no_store, no_cache, is_private, is_public, must_revalidate, proxy_revalidate;
    bool must_understand, no_transform, only_if_cached;
    bool overrides_expires;
    /* The field names that private="..." and no-cache="..." list. These point into the fields. */
    Text withheld[WITHHELD_LISTS_MAX];
    size_t withheld_count;
} Directives;

Directives directives_none(void);
Directives directives_of_request(const Fields *fields);
Directives directives_of_response(const Fields *fields);
/* True if the field must not be given to anyone but the client that it was sent for. */
bool directives_withhold(const Directives *directives, Text name);
