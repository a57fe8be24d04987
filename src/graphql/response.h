/* What a GraphQL response says of itself. Any thread may call this; it may take long. */
#pragma once

#include "base/text.h"

typedef enum {
    GRAPHQL_CLEAN,
    GRAPHQL_PARTIAL, /* it has errors, and data beside them */
    GRAPHQL_FAILED,  /* it has errors alone */
} GraphqlResult;

GraphqlResult graphql_read_response(Text body);
