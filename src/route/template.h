/* Fills the placeholders of `tags` and `on_write_purge` from a request's path. What a client put
 * there is only ever text: it cannot end a segment, a parameter or a tag. */
#pragma once

#include "config/config.h"

/* Origins read "a@b" and "a%40b" alike, but to a cache they are two URLs. */
typedef enum {
    SPELLING_AS_SENT,
    SPELLING_FEWEST_ESCAPES,
    SPELLING_MOST_ESCAPES,
    SPELLING_COUNT
} UrlSpelling;

/* In both, `path` is normalised, and the route matches it. */
void template_add_url(Buffer *out, Text template, const Route *route, Text path,
                      UrlSpelling spelling);
/* Values are decoded, so that every spelling gives the same tag. */
void template_add_tag(Buffer *out, Text template, const Route *route, Text path);
