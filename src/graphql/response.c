#include "graphql/response.h"

#include <jansson.h>

static bool mentions(Text body, Text part) {
    return body.size && memmem(body.at, body.size, part.at, part.size);
}

/* The name may be spelled with escapes. */
static bool may_name_errors(Text body) {
    return mentions(body, TEXT("\"errors\"")) || mentions(body, TEXT("\\u006")) ||
           mentions(body, TEXT("\\u007"));
}

static bool asks_for_text(const json_t *error) {
    const json_t *code = json_object_get(json_object_get(error, "extensions"), "code");
    return text_like_any(text_of(json_string_value(json_object_get(error, "message"))),
                         "PersistedQueryNotFound PersistedQueryNotSupported") ||
           text_like_any(text_of(json_string_value(code)),
                         "PERSISTED_QUERY_NOT_FOUND PERSISTED_QUERY_NOT_SUPPORTED");
}

static GraphqlResult result_of(const json_t *root, GraphqlResult without_errors) {
    const json_t *errors = json_object_get(root, "errors");
    const json_t *first = json_array_get(errors, 0);
    if (!errors || json_is_null(errors) || (json_is_array(errors) && !first))
        return without_errors;
    if (json_is_object(json_object_get(root, "data")))
        return GRAPHQL_PARTIAL;
    /* An error with a path comes from a resolver, so something has run. */
    return json_array_size(errors) == 1 && asks_for_text(first) && !json_object_get(first, "path")
               ? GRAPHQL_NEEDS_TEXT
               : GRAPHQL_FAILED;
}

GraphqlResult graphql_read_response(Text body, bool needs_data) {
    GraphqlResult without_errors =
        needs_data && !mentions(body, TEXT("\"data\"")) ? GRAPHQL_FAILED : GRAPHQL_CLEAN;
    if (!may_name_errors(body))
        return without_errors;
    body = text_without_bom(body);
    json_t *root =
        json_loadb(body.at, body.size,
                   JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    /* What cannot be read here may be readable to a client. */
    GraphqlResult result = json_is_object(root) ? result_of(root, without_errors) : GRAPHQL_PARTIAL;
    json_decref(root);
    return result;
}
