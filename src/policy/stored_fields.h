/* How a stored response's fields differ from those that the origin sent. */
#pragma once

#include "cache/request.h"

/* True for a cookie, a request id, or any other echo of one in `request`. */
bool field_is_for_one_client(const Field *field, const CacheRequest *request);
/* Adds the value of Corral-Tags: the route's `tags`, and what its `tag_headers` list. Returns how
 * many tags that is. */
size_t route_tags_add(Buffer *value, const CacheRequest *request, const Fields *response);
