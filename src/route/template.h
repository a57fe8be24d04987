/* Fills the placeholders of `tags` and `on_write_purge` from a request's path. What a client put
 * there is only ever text: it cannot end a segment, a parameter or a tag. */
#pragma once

#include "config/config.h"

/* Origins read "a@b" and "a%40b" alike, but to a cache they are two URLs, and each client's library
 * has its own list of characters to escape. So a URL is given in several spellings: 0 is the one
 * that was sent, and the rest have each such character escaped or bare, in every combination. From
 * the fifth different character on, they go together.
 *
 * In all of these, `path` is normalised, and the route matches it. */
unsigned template_count_spellings(Text template, const Route *route, Text path);
void template_add_url(Buffer *out, Text template, const Route *route, Text path, unsigned spelling);
/* Values are decoded, so that every spelling gives the same tag. */
void template_add_tag(Buffer *out, Text template, const Route *route, Text path);
