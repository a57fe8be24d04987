/* Asking the origin whether a stored response still holds, and what its 304 does to it. */
#pragma once

#include "cache/entry.h"

/* Adds the If-None-Match and If-Modified-Since that the entry allows. */
void revalidation_add_conditions(Buffer *block, const Entry *stored);
/* True if a 304 with these fields speaks of the stored response (RFC 9111 4.3.4). */
bool revalidation_confirms(const Fields *fields, const Entry *stored);
/* Adds the stored fields that a 304 does not replace (RFC 9111 3.2). False if there are too many.
 */
bool revalidation_merge(Fields *fields, const Entry *stored);
