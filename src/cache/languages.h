/* Clients list languages in endless ways. A variant whose Content-Language is the one language that
 * a client prefers to all others suits that client, whoever it was fetched for. */
#pragma once

#include "cache/request.h"
#include "cache/store.h"

/* Leaves a vary index to `variant` under its language, if it has one and varies on language. */
void languages_note(Store *store, const CacheRequest *request, const Entry *variant);
/* The variant in the request's first language, or NULL. Call it within an epoch. */
Entry *languages_find(Store *store, const CacheRequest *request, Text vary);
