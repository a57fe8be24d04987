/* One digest for the spellings of a JSON envelope that every server reads alike. */
#pragma once

#include "base/digest.h"

/* `body` must be a valid JSON object. White space is ignored, and so is the order of the envelope's
 * members, its variables and its extensions. Order within a variable's value is kept, since it may
 * be a sort order, and so is the spelling of numbers and strings. False if the order might matter
 * after all, and without memory. */
bool canonical_digest(Text body, bool omits_query, Key *digest);
