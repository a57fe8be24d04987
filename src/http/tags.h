/* The tags of a response: Surrogate-Key, Cache-Tag and Cache-Groups (RFC 9875). Those that a
 * route adds are stored in Corral-Tags, which never leaves the cache. */
#pragma once

#include "http/fields.h"

enum { TAGS_MAX = 1024 };

static const FieldSet tag_fields = FIELD_BIT(SURROGATE_KEY) | FIELD_BIT(CACHE_TAG) |
                                   FIELD_BIT(CACHE_GROUPS) | FIELD_BIT(ROUTE_TAGS);

typedef void (*TagVisitor)(Text tag, void *context);

/* Visits each tag in one of those fields, or in Cache-Group-Invalidation. */
void tags_in_field(FieldId id, Text value, TagVisitor visit, void *context);
void tags_in_block(Text block, TagVisitor visit, void *context);
/* Adds a tag of any bytes to the value of Corral-Tags. */
void tags_add_escaped(Buffer *value, Text tag);
size_t tags_count(const Fields *fields);
