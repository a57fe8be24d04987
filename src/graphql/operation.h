/* Keeps GraphQL writes out of the cache. A mistake one way swallows a mutation and the other way
 * only costs a fetch, so whatever looks like GraphQL must prove that it is a query. */
#pragma once

#include "http/message.h"

/* True for a request with a whole body that is either not GraphQL, or selects a query. */
bool graphql_allows_caching(const Request *request);
/* True if the operation that `name` selects, or the only one, is a query. */
bool graphql_selects_query(Text document, Text name);

/* True if the request looks like GraphQL, by its path, its URL or its body. */
bool graphql_is_request(const Request *request);
