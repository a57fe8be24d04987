/* What keeps one request's answer from another: keys, variants and credentials.
 *
 * A response without Vary is stored under its request's key. One with Vary is stored under a
 * variant key, and a small record under the request's key lists the names that it varies on. Such a
 * list is in lower case and separated by commas. */
#pragma once

#include "cache/request.h"

enum { VARY_SIZE_MAX = 1024 };

bool config_names_credential(const Config *config, Text name);
void cache_request_mark_credentials(CacheRequest *request);
/* True if the request has a credential that is neither in its key nor among `vary`. */
bool cache_request_is_personal(const CacheRequest *request, Text vary);
/* The name of the first such header or cookie, which is an HTTP token, or nothing. */
Text cache_request_credential_name(const CacheRequest *request, Text vary);
/* True if the key stands for all of it: by its value, or by the identity that auth found in it. */
bool cache_request_keys_header(const CacheRequest *request, const Field *field);
bool cache_request_keys_cookie(const CacheRequest *request, Text cookie);

/* Needs the whole body, if the method is keyed by it. */
void cache_request_make_key(CacheRequest *request);
Key cache_request_variant_key(const CacheRequest *request, Text vary);
/* Where to find the variant that differs from the request's own only by being in `language`. */
Key cache_request_language_key(const CacheRequest *request, Text vary, Text language);

/* Lists the names that a response varies on. False if no later request could match it. */
bool vary_add_names(Buffer *vary, const Fields *response, bool ignore_encoding);
