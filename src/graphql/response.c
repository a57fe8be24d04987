#include "graphql/response.h"

#include "base/buffer.h"
#include "graphql/json_text.h"

#include <jansson.h>

/* jansson takes up to forty times the size of what it parses. */
enum { PARSED_SIZE_MAX = 16 * 1024 };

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

/* The body with each member that is an object emptied, and a 0 for the items of each list. */
static void add_outline(Buffer *outline, Text body) {
    char opening = 0;
    for (int64_t depth = 0; body.size && outline->size <= PARSED_SIZE_MAX;) {
        Text piece = json_next_piece(&body);
        int change = json_nesting(piece);
        depth += change;
        if (depth < 2 || (depth == 2 && change > 0)) {
            opening = piece.at[0];
            if ((unsigned char)opening > ' ')
                buffer_add(outline, piece);
        } else if (opening == '[' && (unsigned char)piece.at[0] > ' ') {
            buffer_add_char(outline, opening = '0');
        }
    }
}

/* Only the outline of a large body. NULL unless it is an object. */
static json_t *parse(Text body) {
    Buffer outline = {0};
    body = text_without_bom(body);
    if (body.size > PARSED_SIZE_MAX) {
        add_outline(&outline, body);
        body = outline.failed ? TEXT("") : buffer_text(&outline);
    }
    json_t *root =
        json_loadb(body.at, body.size,
                   JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    buffer_free(&outline);
    if (json_is_object(root))
        return root;
    json_decref(root);
    return NULL;
}

GraphqlResult graphql_read_response(Text body, bool needs_data) {
    GraphqlResult without_errors =
        needs_data && !mentions(body, TEXT("\"data\"")) ? GRAPHQL_FAILED : GRAPHQL_CLEAN;
    if (!may_name_errors(body))
        return without_errors;
    json_t *root = parse(body);
    /* What cannot be read here may be readable to a client. */
    GraphqlResult result = root ? result_of(root, without_errors) : GRAPHQL_PARTIAL;
    json_decref(root);
    return result;
}

bool graphql_has_run(Text body) {
    json_t *root = parse(body);
    /* The answer to a batch is a list, and one bad operation sets its status. */
    bool has_data = root ? json_object_get(root, "data") != NULL : mentions(body, TEXT("\"data\""));
    json_decref(root);
    return has_data;
}
