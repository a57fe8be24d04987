/* Header fields, as views of text that someone else owns.
 *
 * A "block" is the same in its HTTP/1.1 form: lines of "Name: value\r\n", with no empty line. */
#pragma once

#include "base/buffer.h"

#define KNOWN_FIELDS(X) \
    X(ACCEPT, "accept") \
    X(ACCEPT_ENCODING, "accept-encoding") \
    X(ACCEPT_LANGUAGE, "accept-language") \
    X(AGE, "age") \
    X(CACHE_CONTROL, "cache-control") \
    X(CACHE_GROUPS, "cache-groups") \
    X(CACHE_GROUP_INVALIDATION, "cache-group-invalidation") \
    X(CACHE_TAG, "cache-tag") \
    X(CDN_CACHE_CONTROL, "cdn-cache-control") \
    X(CONNECTION, "connection") \
    X(CONTENT_ENCODING, "content-encoding") \
    X(CONTENT_LANGUAGE, "content-language") \
    X(CONTENT_LENGTH, "content-length") \
    X(CONTENT_LOCATION, "content-location") \
    X(CONTENT_RANGE, "content-range") \
    X(CONTENT_TYPE, "content-type") \
    X(COOKIE, "cookie") \
    X(DATE, "date") \
    X(ETAG, "etag") \
    X(EXPECT, "expect") \
    X(EXPIRES, "expires") \
    X(FORWARDED, "forwarded") \
    X(HOST, "host") \
    X(IF_MATCH, "if-match") \
    X(IF_MODIFIED_SINCE, "if-modified-since") \
    X(IF_NONE_MATCH, "if-none-match") \
    X(IF_RANGE, "if-range") \
    X(IF_UNMODIFIED_SINCE, "if-unmodified-since") \
    X(LAST_MODIFIED, "last-modified") \
    X(LINK, "link") \
    X(LOCATION, "location") \
    X(ORIGIN, "origin") \
    X(PRAGMA, "pragma") \
    X(RANGE, "range") \
    X(REFERER, "referer") \
    X(RETRY_AFTER, "retry-after") \
    X(ROUTE_TAGS, "corral-tags") \
    X(SURROGATE_CONTROL, "surrogate-control") \
    X(SURROGATE_KEY, "surrogate-key") \
    X(TRAILER, "trailer") \
    X(TRANSFER_ENCODING, "transfer-encoding") \
    X(UPGRADE, "upgrade") \
    X(USER_AGENT, "user-agent") \
    X(VARY, "vary") \
    X(X_FORWARDED_FOR, "x-forwarded-for") \
    X(X_REQUEST_ID, "x-request-id")

#define FIELD_CONSTANT(constant, name) FIELD_##constant,
typedef enum {
    FIELD_OTHER,
    KNOWN_FIELDS(FIELD_CONSTANT)
    /* Each of these stands for several names. */
    FIELD_SET_COOKIE,
    FIELD_PREFLIGHT,      /* what a CORS preflight asks leave for */
    FIELD_DIGEST,         /* a checksum of the body's bytes */
    FIELD_HOP_BY_HOP,     /* meant for this connection alone */
    FIELD_CLIENT_ADDRESS, /* a proxy's word on who is asking */
    FIELD_FORWARDING,     /* a proxy's word on what was asked for */
    FIELD_OVERRIDE,       /* asks the origin to act on another method or URL */
} FieldId;

typedef uint64_t FieldSet;
#define FIELD_BIT(name) ((FieldSet)1 << FIELD_##name)

enum { FIELDS_MAX = 256, HEAD_SIZE_MAX = 64 * 1024 };

typedef struct {
    Text name, value;
    FieldId id;
    bool is_credential; /* a credential that is not in the key */
} Field;

typedef struct {
    Field *items;
    size_t count;
    FieldSet present;
} Fields;

#define FIELDS_ON_STACK(name) \
    Field name##_storage[FIELDS_MAX]; \
    Fields name = {.items = name##_storage}

#define FIELDS_EACH(field, fields) \
    for (Field * (field) = (fields)->items; (field) != (fields)->items + (fields)->count; (field)++)

static inline bool field_is_in(const Field *field, FieldSet set) {
    return (set >> field->id) & 1;
}

static inline bool fields_have(const Fields *fields, FieldId id) {
    return (fields->present >> id) & 1;
}

FieldId field_id(Text name);
/* `items` must have room for FIELDS_MAX. False once that is used up. */
bool fields_add(Fields *fields, Text name, Text value);
bool fields_add_block(Fields *fields, Text block);
/* The first field's value, or nothing. */
Text fields_get(const Fields *fields, FieldId id);
Text fields_get_named(const Fields *fields, Text name);
size_t fields_count(const Fields *fields, FieldId id);
void fields_remove_if(Fields *fields, bool (*unwanted)(const Field *, const void *),
                      const void *context);
void fields_remove(Fields *fields, FieldSet set);
/* Removes what belongs to one connection, with whatever Connection names (RFC 9110 7.6.1). */
void fields_remove_hop_by_hop(Fields *fields);

/* Takes the next item of a comma-separated list, skipping empty ones. Quotes protect commas. */
bool list_next_item(Text *rest, Text *item);
bool list_has_item(Text list, Text item);
/* Looks through every line of the field. */
bool fields_have_item(const Fields *fields, FieldId id, Text item);
Text text_unquote(Text text);
/* "text/html" from "text/html; charset=utf-8". */
Text media_type_of(Text content_type);
/* True if the Content-Type is of a body that is meant never to end. */
bool media_is_stream(const Fields *fields);

void block_add(Buffer *block, Text name, Text value);
void block_add_number(Buffer *block, Text name, int64_t value);
bool block_next(Text *rest, Text *name, Text *value);
Text block_get(Text block, Text name);
bool block_is_valid(Text block);
