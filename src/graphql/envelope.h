/* Finds the GraphQL in a request: in its URL, or in a body of JSON, a form or a bare document. It
 * is a pure function of the method, target, Content-Type, Content-Encoding and body. */
#pragma once

#include "base/digest.h"
#include "http/message.h"

/* The hash of a persisted query. One that came with its text has been checked against it. */
typedef enum { HASH_NONE, HASH_ALONE, HASH_OF_QUERY, HASH_OF_OTHER } HashKind;

typedef struct {
    Key digest; /* of the body's meaning, if `is_canonical` */
    Key name;   /* of the hash and the operation's name together, unless HASH_NONE */
    HashKind hash;
    bool is_graphql;
    bool is_harmless; /* it is not GraphQL, or its own text shows that it is a query */
    bool is_canonical;
} Call;

Call envelope_read(const Request *request);
/* True if a body that begins like this is probably GraphQL. */
bool envelope_starts(Text start);
