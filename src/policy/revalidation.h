/* What a 304 does to the stored response. */
#pragma once

#include "cache/entry.h"

/* Adds the stored fields that a 304 does not replace (RFC 9111 3.2). False if there are too many.
 */
bool intake_merge(Fields *fields, const Entry *stored);
