/* The tags of a response: Surrogate-Key, Cache-Tag and Cache-Groups (RFC 9875). */
#pragma once

#include "http/fields.h"

enum { TAGS_MAX = 1024 };

static const FieldSet tag_fields =
    FIELD_BIT(SURROGATE_KEY) | FIELD_BIT(CACHE_TAG) | FIELD_BIT(CACHE_GROUPS);

typedef void (*TagVisitor)(Text tag, void *context);

/* Visits each tag in one of those fields, or in Cache-Group-Invalidation. */
void tags_in_field(FieldId id, Text value, TagVisitor visit, void *context);
void tags_in_block(Text block, TagVisitor visit, void *context);
size_t tags_count(const Fields *fields);
