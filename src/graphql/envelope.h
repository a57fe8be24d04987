/* Finds the GraphQL in a request: in its URL, or in a body of JSON, a form or a bare document. It
 * is a pure function of the method, target, Content-Type, Content-Encoding and body. */
#pragma once

#include "base/digest.h"
#include "http/message.h"

typedef enum __attribute__((packed)) {
    CALL_MAY_WRITE,
    CALL_READS,        /* and must not be cached: a subscription, or a batch of queries */
    CALL_IS_CACHEABLE, /* one query, or something other than GraphQL */
} CallKind;

/* The hash of a persisted query, which may have come with a text that matches it. */
typedef enum __attribute__((packed)) { HASH_NONE, HASH_ALONE, HASH_CHECKED } HashKind;

/* It is small, so that it can be remembered. */
typedef struct {
    Key digest;    /* of the body's meaning, if `is_canonical` */
    Key name;      /* of the hash and the operation's name together, unless HASH_NONE */
    CallKind kind; /* going by the request alone */
    HashKind hash;
    CallKind kind_of_hash; /* what its name stands for, if HASH_CHECKED */
    bool is_graphql, is_canonical;
} Call;

Call envelope_read(const Request *request);
/* True if a body that begins like this is probably GraphQL. */
bool envelope_starts(Text start);
