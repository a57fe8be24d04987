/* Turns what users and origins name into lists of purges. */
#pragma once

#include "cache/request.h"
#include "purge/record.h"

/* The URL of the request itself. */
void invalidation_add_request(Buffer *list, const CacheRequest *request);
/* A path, which is purged on every host, or a whole URL. False if it is neither. */
bool invalidation_add_url(Buffer *list, const Config *config, Text url, bool is_soft);
bool invalidation_add_prefix(Buffer *list, const Config *config, Text prefix, bool is_soft);
/* What a write invalidates (RFC 9111 4.4, RFC 9875), with its route's on_write_purge. `status` is 0
 * if no answer came. A 4xx purges nothing, and a 5xx only expires. */
void invalidation_add_write(Buffer *list, const CacheRequest *request, int status,
                            const Fields *response);

/* What a successful write invalidates besides its own URL and its endpoint's queries. */
void invalidation_add_side_effects(Buffer *list, const CacheRequest *request,
                                   const Fields *response);
/* `tags` is in the form of Corral-Tags. */
void invalidation_add_tags(Buffer *list, Text tags);
/* True if the queries to its endpoint are tagged by their objects, whichever their method. */
bool invalidation_may_go_by_objects(const CacheRequest *mutation);
