/* What a GraphQL request does, going by its text and by what this process has learnt. A mistake one
 * way swallows a mutation and the other way only costs a fetch, so a POST that looks like GraphQL
 * must prove that it is a query. Any thread may call these. */
#pragma once

#include "base/digest.h"
#include "http/message.h"
#include "http/reason.h"

/* These need the whole body. */

/* Why the request must go past the cache, if it must. It also learns that its path takes GraphQL.
 * On a route that caches no POST, a GET with an unknown hash is a GET like any other. */
Reason graphql_examine(const Request *request, bool caches_posts);
/* True if it looks like GraphQL, by its path, its URL or its body. */
bool graphql_is_request(const Request *request);
/* True if it has the hash of a persisted query, with or without the text. */
bool graphql_is_persisted(const Request *request);
/* What to key a POST on in place of its body, if it is a query or a hash in JSON. A body that was
 * seen lately is not parsed again, so a hit allocates nothing. */
bool graphql_digest(const Request *request, Key *digest);

/* These do not. */

/* True if it may be a mutation. Unless its route `caches_posts`, only a body with some sign of one
 * is parsed. */
bool graphql_may_mutate(const Request *request, bool caches_posts);
/* True if the start of a POST's body shows that its path takes GraphQL, which is then known. */
bool graphql_note_start(const Request *request, Text start);

/* For the fleet. A name stands for a hash and an operation's name together. */

/* False if the request has no hash. */
bool graphql_persisted_name(const Request *request, Key *name);
void graphql_learn_query(Key name);
/* True at most once a minute for each name, and only if it names a query. */
bool graphql_is_due_for_sharing(Key name, Time now);
