/* What an origin's response says of its own rate limit. */
#pragma once

#include "base/budget.h"
#include "http/fields.h"

/* Reads a 429's Retry-After, the RateLimit field of the IETF's drafts, and the RateLimit-,
 * X-RateLimit- and X-Rate-Limit- pairs. `until` counts from now. False if they say nothing. */
bool rate_fields_read(int status, const Fields *fields, Time wall, Allowance *allowance);
