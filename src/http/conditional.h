/* Conditional and range requests, answered from a response at hand (RFC 9110 13 and 14). */
#pragma once

#include "http/message.h"

typedef struct {
    int status;
    Text etag;
    Text block;           /* searched for dates and codings, if need be */
    int64_t length;       /* or LENGTH_UNKNOWN */
    bool shares_its_date; /* with other bytes that this client may hold */
    bool is_converted;    /* from the coding that the block names */
} Representation;

typedef struct {
    int status;         /* the response's own, or 206, 304 or 416 */
    int64_t from, size; /* the bytes to send; `size` may be LENGTH_UNKNOWN */
} Selection;

static const FieldSet conditional_fields = FIELD_BIT(IF_NONE_MATCH) | FIELD_BIT(IF_MODIFIED_SINCE) |
                                           FIELD_BIT(IF_RANGE) | FIELD_BIT(RANGE);

Selection conditional_select(const Request *request, const Representation *representation);
bool etags_match_weakly(Text a, Text b);
