/* The requests of a GraphQL client. A document must need no escaping in JSON. */
#pragma once

#include "harness/support.h"

/* {"persistedQuery": ...}, with the document's hash. */
char *persisted_extension(const char *document);
char *body_with_text(const char *document);
char *body_with_hash(const char *document);
char *body_with_both(const char *document);
/* A target on /graphql. */
char *target_with_hash(const char *document);
