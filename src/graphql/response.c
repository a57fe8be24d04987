#include "graphql/response.h"

#include <jansson.h>

static bool mentions(Text body, Text part) {
    return body.size && memmem(body.at, body.size, part.at, part.size);
}

GraphqlResult graphql_read_response(Text body) {
    bool names_errors = mentions(body, TEXT("\"errors\""));
    /* The name may be spelled with escapes. */
    if (!names_errors && !mentions(body, TEXT("\\u006")) && !mentions(body, TEXT("\\u007")))
        return GRAPHQL_CLEAN;
    body = text_without_bom(body);
    json_t *root = json_loadb(body.at, body.size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    const json_t *errors = json_object_get(root, "errors");
    bool is_empty =
        !errors || json_is_null(errors) || (json_is_array(errors) && !json_array_size(errors));
    bool has_errors = json_is_object(root) ? !is_empty : names_errors;
    bool has_data = !json_is_object(root) || json_is_object(json_object_get(root, "data"));
    json_decref(root);
    return !has_errors ? GRAPHQL_CLEAN : has_data ? GRAPHQL_PARTIAL : GRAPHQL_FAILED;
}
