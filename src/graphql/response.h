/* What a GraphQL response says of itself. Any thread may call this; it may take long. */
#pragma once

#include "base/text.h"

typedef enum {
    GRAPHQL_CLEAN,
    GRAPHQL_PARTIAL,    /* it has errors, and data beside them */
    GRAPHQL_FAILED,     /* it has errors alone */
    GRAPHQL_NEEDS_TEXT, /* the origin ran nothing, as it does not know the persisted query's hash */
} GraphqlResult;

/* With `needs_data`, a response that has neither data nor errors has failed too. */
GraphqlResult graphql_read_response(Text body, bool needs_data);
/* True if it has a `data` member, even a null one, which says that resolvers were called. */
bool graphql_has_run(Text body);
