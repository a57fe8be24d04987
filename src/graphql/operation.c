#include "graphql/operation.h"

#include "http/target.h"

#include <jansson.h>

static bool is_name_char(char c) {
    return char_is_letter(c) || char_is_digit(c) || c == '_';
}

static void skip_ignored(Text *rest) {
    bool in_comment = false;
    for (; rest->size; *rest = text_after(*rest, 1)) {
        char c = rest->at[0];
        in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
        if (!in_comment && !char_is_one_of(c, " \t\r\n,"))
            return;
    }
}

/* The size of the string at the start of `text`, or 0 if it is never closed. */
static size_t string_size(Text text) {
    bool is_block = text_starts(text, TEXT("\"\"\""));
    Text quote = is_block ? TEXT("\"\"\"") : TEXT("\"");
    for (size_t i = quote.size; i < text.size; i++) {
        if (text_starts(text_after(text, i), quote))
            return i + quote.size;
        if (!is_block && char_is_one_of(text.at[i], "\r\n"))
            return 0;
        if (text.at[i] == '\\' && (!is_block || text_starts(text_after(text, i + 1), quote)))
            i += quote.size;
    }
    return 0;
}

/* A name, a string or one character. Nothing at the end, and at a broken string. */
static Text next_token(Text *rest) {
    skip_ignored(rest);
    size_t size = 0;
    while (size < rest->size && is_name_char(rest->at[size]))
        size++;
    if (!size && rest->size)
        size = rest->at[0] == '"' ? string_size(*rest) : 1;
    Text token = text_first(*rest, size);
    *rest = text_after(*rest, size);
    return token;
}

/* A definition ends with the first selection set that stands outside parentheses. */
static bool skip_definition(Text *rest, Text token) {
    size_t braces = 0;
    size_t parentheses = 0;
    for (; token.size; token = next_token(rest)) {
        char c = token.at[0];
        if ((c == ')' && !parentheses--) || (c == '}' && !braces--))
            return false;
        parentheses += c == '(';
        braces += c == '{';
        if (c == '}' && !braces && !parentheses)
            return true;
    }
    return false;
}

bool graphql_selects_query(Text document, Text name) {
    size_t selected = 0;
    bool is_query = false;
    for (Text first; (first = next_token(&document)).size;) {
        Text peek = document;
        bool is_shorthand = first.at[0] == '{';
        Text own_name = is_shorthand ? TEXT("") : next_token(&peek);
        if (!is_shorthand && !text_like_any(first, "query mutation subscription fragment"))
            return false;
        if (!text_equal(first, TEXT("fragment")) && (!name.size || text_equal(name, own_name))) {
            selected++;
            is_query = is_shorthand || text_equal(first, TEXT("query"));
        }
        if (!skip_definition(&document, first))
            return false;
    }
    return !document.size && selected == 1 && is_query;
}

/* What a request says under the names that GraphQL servers read. */
typedef struct {
    Text document, operation;
    size_t documents, operations;
    bool has_hash, has_id, has_variables;
} Envelope;

/* Case is ignored, as Go's servers ignore it. */
static void envelope_add(Envelope *envelope, Text name, Text value) {
    if (text_like(name, TEXT("query"))) {
        envelope->document = value;
        envelope->documents++;
    } else if (text_like(name, TEXT("operationName"))) {
        envelope->operation = value;
        envelope->operations++;
    }
    envelope->has_hash |= text_like_any(name, "extensions documentId doc_id queryId operationId");
    envelope->has_id |= text_like(name, TEXT("id"));
    envelope->has_variables |= text_like(name, TEXT("variables"));
}

static bool looks_like_document(Text text) {
    Text rest = text;
    return text_has(text, '{') && (text_like_any(next_token(&rest), "{ query fragment") ||
                                   text_contains_like(text, TEXT("mutation")) ||
                                   text_contains_like(text, TEXT("subscription")));
}

static bool envelope_is_graphql(const Envelope *envelope) {
    return looks_like_document(envelope->document) || envelope->documents > 1 ||
           envelope->operations || envelope->has_hash ||
           (envelope->has_id && envelope->has_variables);
}

static bool envelope_allows(const Envelope *envelope, bool needs_proof) {
    if (!needs_proof && !envelope_is_graphql(envelope))
        return true;
    return envelope->documents == 1 && envelope->operations <= 1 &&
           graphql_selects_query(envelope->document, envelope->operation);
}

static Envelope envelope_of_json(json_t *object) {
    Envelope envelope = {0};
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value)
        envelope_add(&envelope, text_of(name), text_of(json_string_value(value)));
    return envelope;
}

static bool json_allows(Text body, bool needs_proof) {
    json_t *root =
        json_loadb(body.at, body.size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    Envelope envelope = envelope_of_json(root);
    bool allowed = root && envelope_allows(&envelope, needs_proof);
    for (size_t i = 0; allowed && i < json_array_size(root); i++) {
        envelope = envelope_of_json(json_array_get(root, i));
        allowed = !envelope_is_graphql(&envelope);
    }
    json_decref(root);
    return allowed;
}

static Text add_decoded(Buffer *decoded, Text text) {
    size_t start = decoded->size;
    while (text.size) {
        bool has_plus = text_has(text, '+');
        buffer_add_unescaped(decoded, text_cut(&text, '+'));
        buffer_add(decoded, has_plus ? TEXT(" ") : TEXT(""));
    }
    return text_after(buffer_text(decoded), start);
}

/* The envelope points into `decoded`, which is sized first so that it never moves. */
static Envelope envelope_of_form(Text form, Buffer *decoded) {
    Envelope envelope = {0};
    if (!buffer_reserve(decoded, form.size))
        return (Envelope){.has_hash = true};
    while (form.size) {
        Text value = text_cut(&form, '&');
        Text name = add_decoded(decoded, text_cut(&value, '='));
        envelope_add(&envelope, name, add_decoded(decoded, value));
    }
    return envelope;
}

static bool body_allows(const Request *request, bool needs_proof) {
    Text type = media_type_of(fields_get(&request->fields, FIELD_CONTENT_TYPE));
    Text body = text_trim(text_without_bom(request->body));
    if (text_like(type, TEXT("application/graphql")))
        return graphql_selects_query(body, TEXT(""));
    if (text_starts_like(type, TEXT("multipart/")))
        return !needs_proof && !text_contains_like(body, TEXT("mutation")) &&
               !text_contains_like(body, TEXT("operations"));
    bool looks_like_json = text_starts(body, TEXT("{")) || text_starts(body, TEXT("["));
    /* Unreadable JSON may be readable to the origin. Lines of JSON are another format. */
    if (looks_like_json && !text_contains_like(type, TEXT("ndjson")))
        return json_allows(body, needs_proof);
    Buffer decoded = {0};
    Envelope envelope = envelope_of_form(body, &decoded);
    bool allowed = envelope_allows(&envelope, needs_proof);
    buffer_free(&decoded);
    return allowed;
}

bool graphql_allows_caching(const Request *request) {
    /* Some servers prefer a document or an operation's name in the URL to the body's. */
    Buffer decoded = {0};
    Envelope url = envelope_of_form(text_after(target_query(request->target), 1), &decoded);
    bool url_selects = url.documents > 1 || looks_like_document(url.document) || url.has_hash;
    bool may_rename = url.operations && text_contains_like(request->body, TEXT("mutation"));
    may_rename |= url.operations && text_contains_like(request->body, TEXT("\\u"));
    buffer_free(&decoded);
    if (url_selects || may_rename || fields_have(&request->fields, FIELD_CONTENT_ENCODING))
        return false;
    return body_allows(request, url.operations || text_contains_like(target_path(request->target),
                                                                     TEXT("graphql")));
}

static bool form_is_graphql(Text form) {
    Buffer decoded = {0};
    Envelope envelope = envelope_of_form(form, &decoded);
    bool is_graphql = envelope_is_graphql(&envelope);
    buffer_free(&decoded);
    return is_graphql;
}

bool graphql_is_request(const Request *request) {
    Text query = text_after(target_query(request->target), 1);
    return text_contains_like(target_path(request->target), TEXT("graphql")) ||
           (query.size && form_is_graphql(query)) ||
           (request->body.size && body_allows(request, true));
}
