#include "graphql/envelope.h"

#include "graphql/canonical.h"
#include "graphql/document.h"
#include "http/target.h"

#include <jansson.h>
#include <stdio.h>

/* What a request says under the names that GraphQL servers read. */
typedef struct {
    Text document, operation, extensions;
    size_t documents, operations;
    bool has_extensions, has_other_id, has_id, has_variables;
} Envelope;

/* Case is ignored, as Go's servers ignore it. */
static void envelope_add(Envelope *envelope, Text name, Text value) {
    if (text_like(name, TEXT("query"))) {
        envelope->document = value;
        envelope->documents++;
    } else if (text_like(name, TEXT("operationName"))) {
        envelope->operation = value;
        envelope->operations++;
    } else if (text_like(name, TEXT("extensions"))) {
        envelope->extensions = value;
        envelope->has_extensions = true;
    }
    envelope->has_other_id |= text_like_any(name, "documentId doc_id queryId operationId");
    envelope->has_id |= text_like(name, TEXT("id"));
    envelope->has_variables |= text_like(name, TEXT("variables"));
}

static bool envelope_is_graphql(const Envelope *envelope) {
    return document_is_likely(envelope->document) || envelope->documents > 1 ||
           envelope->operations || envelope->has_extensions || envelope->has_other_id ||
           (envelope->has_id && envelope->has_variables);
}

static bool envelope_allows(const Envelope *envelope, bool needs_proof) {
    if (!needs_proof && !envelope_is_graphql(envelope))
        return true;
    return envelope->documents == 1 && envelope->operations <= 1 &&
           document_select(envelope->document, envelope->operation) == OPERATION_QUERY;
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
        return (Envelope){.has_other_id = true};
    while (form.size) {
        Text value = text_cut(&form, '&');
        Text name = add_decoded(decoded, text_cut(&value, '='));
        envelope_add(&envelope, name, add_decoded(decoded, value));
    }
    return envelope;
}

static Text without_leading_space(Text text) {
    while (text.size && char_is_one_of(text.at[0], " \t\r\n"))
        text = text_after(text, 1);
    return text;
}

static bool body_allows(const Request *request, bool needs_proof) {
    Text type = media_type_of(fields_get(&request->fields, FIELD_CONTENT_TYPE));
    Text body = without_leading_space(text_without_bom(request->body));
    if (text_like(type, TEXT("application/graphql")))
        return document_select(body, TEXT("")) == OPERATION_QUERY;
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

static bool is_hash_of(Text hash, Text document) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char digits[2 * sizeof digest + 1];
    if (!SHA256((const unsigned char *)document.at, document.size, digest))
        return false;
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(digits + 2 * i, 3, "%02x", digest[i]);
    return text_equal(hash, text_of(digits));
}

/* Apollo's automatic persisted queries. A server may go by the hash or by the text, so they must
 * agree. */
static void read_hash(Call *call, const Envelope *envelope, const json_t *extensions) {
    const json_t *persisted = json_object_get(extensions, "persistedQuery");
    Text hash = text_of(json_string_value(json_object_get(persisted, "sha256Hash")));
    if (!persisted)
        return;
    if (envelope->document.size && !is_hash_of(hash, envelope->document)) {
        call->is_harmless = false;
        return;
    }
    if (hash.size != 2 * (size_t)SHA256_DIGEST_LENGTH || envelope->has_other_id || envelope->has_id)
        return;
    Digest digest;
    digest_start(&digest);
    digest_add(&digest, hash);
    digest_add(&digest, envelope->operation);
    call->name = digest_finish(&digest);
    call->hash = HASH_ALONE;
    if (envelope->document.size)
        call->hash = document_select(envelope->document, envelope->operation) == OPERATION_QUERY
                         ? HASH_OF_QUERY
                         : HASH_OF_OTHER;
}

static void read_json(Call *call, Text body, const Envelope *url, bool is_plain_json) {
    json_t *root =
        json_loadb(body.at, body.size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    Envelope envelope = envelope_of_json(root);
    read_hash(call, &envelope, json_object_get(root, "extensions"));
    json_t *document = json_object_get(root, "query");
    bool is_renamed =
        url->operations > 1 || (url->operations && !text_equal(url->operation, envelope.operation));
    bool may_be_shared = call->hash == HASH_ALONE
                             ? !is_renamed && (!document || json_is_null(document))
                             : call->is_harmless && envelope_allows(&envelope, true);
    call->is_canonical = is_plain_json && may_be_shared &&
                         canonical_digest(body, call->hash == HASH_OF_QUERY, &call->digest);
    if (call->hash == HASH_ALONE && !call->is_canonical)
        call->hash = HASH_NONE;
    json_decref(root);
}

static void read_post(Call *call, const Request *request, const Envelope *url) {
    /* Some servers prefer a document or an operation's name in the URL to the body's. */
    bool url_selects = url->documents > 1 || document_is_likely(url->document) ||
                       url->has_extensions || url->has_other_id;
    bool may_rename = url->operations && (text_contains_like(request->body, TEXT("mutation")) ||
                                          text_contains_like(request->body, TEXT("\\u")));
    if (url_selects || may_rename || fields_have(&request->fields, FIELD_CONTENT_ENCODING))
        return;
    Text type = media_type_of(fields_get(&request->fields, FIELD_CONTENT_TYPE));
    bool is_query = body_allows(request, true);
    call->is_harmless = is_query || (!call->is_graphql && body_allows(request, false));
    if (is_query || text_contains_like(request->body, TEXT("persistedQuery")))
        read_json(call, request->body, url, text_like(type, TEXT("application/json")));
    call->is_graphql |= is_query || call->hash;
}

/* A GET is safe by HTTP's rules, and other languages have a parameter named "query" too. So here it
 * is the mutation that must be proved. */
static void read_get(Call *call, const Envelope *url) {
    json_t *extensions =
        url->extensions.size ? json_loadb(url->extensions.at, url->extensions.size, 0, NULL) : NULL;
    call->is_harmless = document_select(url->document, url->operation) != OPERATION_OTHER;
    read_hash(call, url, extensions);
    json_decref(extensions);
}

Call envelope_read(const Request *request) {
    Buffer decoded = {0};
    Envelope url = envelope_of_form(text_after(target_query(request->target), 1), &decoded);
    bool path_says_so = text_contains_like(target_path(request->target), TEXT("graphql"));
    Call call = {.is_graphql = path_says_so || url.operations};
    if (request_is(request, "GET") || request_is(request, "HEAD"))
        read_get(&call, &url);
    else
        read_post(&call, request, &url);
    call.is_graphql |= envelope_is_graphql(&url);
    buffer_free(&decoded);
    return call;
}

bool envelope_starts(Text start) {
    start = without_leading_space(text_without_bom(text_first(start, 1024)));
    if (text_starts(start, TEXT("--")))
        return text_contains_like(start, TEXT("name=\"operations\""));
    if (!text_starts(start, TEXT("{")) && !text_starts(start, TEXT("[")))
        return false;
    text_cut(&start, '"');
    Text name = text_cut(&start, '"');
    if (!text_like(name, TEXT("query")))
        return text_like_any(name, "operationName variables extensions");
    text_cut(&start, ':');
    start = without_leading_space(start);
    return text_starts(start, TEXT("\"")) && (document_is_likely(text_after(start, 1)) ||
                                              text_contains_like(start, TEXT("mutation")));
}
