/* Reads just enough of a GraphQL document to tell what its operations are. */
#pragma once

#include "base/text.h"

typedef enum {
    OPERATION_UNCLEAR, /* the document is broken, or does not have exactly one such operation */
    OPERATION_QUERY,
    OPERATION_MUTATION,
    OPERATION_SUBSCRIPTION,
} Operation;

/* The operation that `name` selects, or the only one. */
Operation document_select(Text document, Text name);
/* True if the text might be meant as a document. */
bool document_is_likely(Text text);
