/* Clients list languages in endless ways. A variant whose Content-Language is the one language that
 * a client prefers to all others suits that client, whoever it was fetched for. */
#pragma once

#include "cache/ask.h"
#include "cache/store.h"

/* Leaves a signpost to `variant` under its language, if it has one and varies on language. */
void languages_note(Store *store, const Ask *ask, const Entry *variant);
/* The variant in the ask's first language, or NULL. Call it within a grace. */
Entry *languages_find(Store *store, const Ask *ask, Text vary);
