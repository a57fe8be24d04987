/* What keeps one request's answer from another: keys, variants and credentials.
 *
 * A response without Vary is stored under its ask's key. One with Vary is stored under a variant
 * key, and a small record under the ask's key lists the names that it varies on. Such a list is in
 * lower case and separated by commas. */
#pragma once

#include "cache/ask.h"

enum { VARY_SIZE_MAX = 1024 };

bool config_names_credential(const Config *config, Text name);
void ask_mark_credentials(Ask *ask);
/* True if the ask has a credential that is neither in its key nor among `vary`. */
bool ask_is_personal(const Ask *ask, Text vary);

/* Needs the whole body, if the method is keyed by it. */
void ask_make_key(Ask *ask);
Key ask_variant_key(const Ask *ask, Text vary);
/* Where to find the variant that differs from the ask's own only by being in `language`. */
Key ask_language_key(const Ask *ask, Text vary, Text language);

/* Lists the names that a response varies on. False if no later request could match it. */
bool vary_add_names(Buffer *vary, const Fields *response, bool ignore_encoding);
