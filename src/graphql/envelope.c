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

static CallKind kind_of(Operation operation) {
    if (operation == OPERATION_QUERY)
        return CALL_IS_CACHEABLE;
    return operation == OPERATION_SUBSCRIPTION ? CALL_READS : CALL_MAY_WRITE;
}

static Operation envelope_select(const Envelope *envelope) {
    return envelope->documents == 1 && envelope->operations <= 1
               ? document_select(envelope->document, envelope->operation)
               : OPERATION_UNCLEAR;
}

static void read_envelope(Call *call, const Envelope *envelope) {
    Operation operation = envelope_select(envelope);
    call->is_graphql |= operation != OPERATION_UNCLEAR;
    call->kind =
        call->is_graphql || envelope_is_graphql(envelope) ? kind_of(operation) : CALL_IS_CACHEABLE;
}

static Envelope envelope_of_json(json_t *object) {
    Envelope envelope = {0};
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value)
        envelope_add(&envelope, text_of(name), text_of(json_string_value(value)));
    return envelope;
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
 * agree. False if they do not. */
static bool read_hash(Call *call, const Envelope *envelope, const json_t *extensions) {
    const json_t *persisted = json_object_get(extensions, "persistedQuery");
    Text hash = text_of(json_string_value(json_object_get(persisted, "sha256Hash")));
    if (persisted && envelope->document.size && !is_hash_of(hash, envelope->document))
        return false;
    if (hash.size != 2 * (size_t)SHA256_DIGEST_LENGTH || envelope->has_other_id || envelope->has_id)
        return true;
    Digest digest;
    digest_start(&digest);
    digest_add(&digest, hash);
    digest_add(&digest, envelope->operation);
    call->name = digest_finish(&digest);
    call->hash = envelope->document.size ? HASH_CHECKED : HASH_ALONE;
    call->kind_of_hash = kind_of(document_select(envelope->document, envelope->operation));
    call->is_graphql = true;
    return true;
}

static Envelope read_object(Call *call, json_t *object) {
    Envelope envelope = envelope_of_json(object);
    read_envelope(call, &envelope);
    if (!read_hash(call, &envelope, json_object_get(object, "extensions")))
        call->kind = CALL_MAY_WRITE;
    return envelope;
}

static void read_batch(Call *call, const json_t *batch) {
    bool needs_proof = call->is_graphql;
    call->kind = needs_proof ? CALL_READS : CALL_IS_CACHEABLE;
    for (size_t i = 0; i < json_array_size(batch); i++) {
        Call item = {.is_graphql = needs_proof};
        read_object(&item, json_array_get(batch, i));
        call->is_graphql |= item.is_graphql;
        if (item.kind == CALL_MAY_WRITE)
            call->kind = CALL_MAY_WRITE;
        else if (item.is_graphql && call->kind == CALL_IS_CACHEABLE)
            call->kind = CALL_READS;
    }
}

/* A query has one key with its text and without, so whichever comes first fills it for both. */
static void read_meaning(Call *call, const Request *request, json_t *root, const Envelope *url) {
    Envelope envelope = read_object(call, root);
    Text type = media_type_of(fields_get(&request->fields, FIELD_CONTENT_TYPE));
    json_t *document = json_object_get(root, "query");
    bool is_renamed =
        url->operations > 1 || (url->operations && !text_equal(url->operation, envelope.operation));
    bool may_be_shared = call->hash == HASH_ALONE
                             ? !is_renamed && (!document || json_is_null(document))
                             : call->is_graphql && call->kind == CALL_IS_CACHEABLE;
    call->is_canonical = may_be_shared && text_like(type, TEXT("application/json")) &&
                         canonical_digest(request->body, call->hash == HASH_CHECKED, &call->digest);
}

/* JSON that is unreadable here may be readable to the origin, so it may write. */
static void read_json(Call *call, const Request *request, Text body, const Envelope *url) {
    json_t *root =
        json_loadb(body.at, body.size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    if (json_is_array(root))
        read_batch(call, root);
    else if (root && text_equal(request->body, text_without_bom(request->body)))
        read_meaning(call, request, root, url);
    else if (root)
        read_object(call, root);
    if (call->hash == HASH_ALONE && !call->is_canonical)
        call->hash = HASH_NONE;
    json_decref(root);
}

static void read_form(Call *call, Text form) {
    BUFFER_ON_STACK(decoded, 1024);
    Envelope envelope = envelope_of_form(form, &decoded);
    read_envelope(call, &envelope);
    if (text_contains_like(envelope.extensions, TEXT("persistedQuery")))
        call->kind = CALL_MAY_WRITE;
    buffer_free(&decoded);
}

static void read_body(Call *call, const Request *request, const Envelope *url) {
    Text type = media_type_of(fields_get(&request->fields, FIELD_CONTENT_TYPE));
    Text body = without_leading_space(text_without_bom(request->body));
    bool looks_like_json = text_starts(body, TEXT("{")) || text_starts(body, TEXT("["));
    if (text_like(type, TEXT("application/graphql"))) {
        call->is_graphql = true;
        call->kind = kind_of(document_select(body, TEXT("")));
    } else if (text_starts_like(type, TEXT("multipart/"))) {
        if (!call->is_graphql && !text_contains_like(body, TEXT("mutation")) &&
            !text_contains_like(body, TEXT("operations")))
            call->kind = CALL_IS_CACHEABLE;
    } else if (looks_like_json && !text_contains_like(type, TEXT("ndjson"))) {
        read_json(call, request, body, url);
    } else {
        read_form(call, body);
    }
}

static void read_post(Call *call, const Request *request, const Envelope *url) {
    /* Some servers prefer a document or an operation's name in the URL to the body's. */
    bool url_selects = url->documents > 1 || document_is_likely(url->document) ||
                       url->has_extensions || url->has_other_id;
    bool may_rename = url->operations && (text_contains_like(request->body, TEXT("mutation")) ||
                                          text_contains_like(request->body, TEXT("\\u")));
    if (!url_selects && !may_rename && !fields_have(&request->fields, FIELD_CONTENT_ENCODING))
        read_body(call, request, url);
}

/* A GET is safe by HTTP's rules, and other languages have a parameter named "query" too. So here it
 * is the mutation that must be proved. */
static void read_get(Call *call, const Envelope *url) {
    json_t *extensions =
        url->extensions.size ? json_loadb(url->extensions.at, url->extensions.size, 0, NULL) : NULL;
    Operation operation = document_select(url->document, url->operation);
    call->kind = operation ? kind_of(operation) : CALL_IS_CACHEABLE;
    if (!read_hash(call, url, extensions) && call->kind == CALL_IS_CACHEABLE)
        call->kind = CALL_READS;
    json_decref(extensions);
}

Call envelope_read(const Request *request) {
    BUFFER_ON_STACK(decoded, 1024);
    Envelope url = envelope_of_form(text_after(target_query(request->target), 1), &decoded);
    bool path_says_so = text_contains_like(target_path(request->target), TEXT("graphql"));
    Call call = {.kind = CALL_MAY_WRITE, .is_graphql = path_says_so || url.operations};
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
