/* The input is read as a request's body in each format, as a URL's query, and as a response. */
#include "fuzz/common.h"

#include "graphql/envelope.h"
#include "graphql/objects.h"
#include "graphql/response.h"

#include <jansson.h>
#include <stdlib.h>

static Call read_as(Text method, Text target, const char *type, Text body) {
    FIELDS_ON_STACK(fields);
    fields_add(&fields, TEXT("Content-Type"), text_of(type));
    return envelope_read(
        &(Request){.method = method, .target = target, .fields = fields, .body = body});
}

static Call read_json(Text body) {
    return read_as(TEXT("POST"), TEXT("/api"), "application/json", body);
}

static Call read_printed(const json_t *root, size_t layout) {
    char *text = json_dumps(root, layout);
    Call call = read_json(text_of(text));
    free(text);
    return call;
}

/* Whatever has a canonical key is valid JSON, and its layout is not part of that key. */
static void check_canonical(Text body) {
    json_t *root = json_loadb(body.at, body.size, JSON_DECODE_INT_AS_REAL, NULL);
    assert(json_is_object(root));
    Call tight = read_printed(root, JSON_COMPACT);
    Call loose = read_printed(root, JSON_INDENT(1));
    assert(tight.is_canonical == loose.is_canonical);
    assert(!tight.is_canonical || key_equal(tight.digest, loose.digest));
    json_decref(root);
}

static void check_response(Text body) {
    Buffer tags = {0};
    json_t *root = json_loadb(body.at, body.size, 0, NULL);
    bool has_errors = json_array_size(json_object_get(root, "errors")) > 0;
    json_decref(root);
    /* Padding makes it large, so that only its outline is read. */
    static char padded[20000];
    memset(padded, ' ', sizeof padded);
    memcpy(padded, body.at, MIN(body.size, sizeof padded));
    GraphqlResult whole = graphql_read_response(body, false);
    GraphqlResult outlined = graphql_read_response((Text){padded, sizeof padded}, false);
    assert(!has_errors || (whole != GRAPHQL_CLEAN && outlined != GRAPHQL_CLEAN));
    objects_tag_query(&tags, body, 1);
    assert(tags.size);
    objects_tag_mutation(&tags, body, 2);
    assert(!text_has_control(buffer_text(&tags)));
    buffer_free(&tags);
}

void fuzz(Text input) {
    Call call = read_json(input);
    if (call.is_canonical) {
        assert(call.kind == CALL_IS_CACHEABLE || call.hash == HASH_ALONE);
        check_canonical(input);
    }
    read_as(TEXT("POST"), TEXT("/api"), "application/graphql", input);
    BUFFER_ON_STACK(target, 512);
    buffer_add(&target, TEXT("/api?"));
    buffer_add(&target, input);
    read_as(TEXT("GET"), buffer_text(&target), "", TEXT(""));
    buffer_free(&target);
    envelope_starts(input);
    check_response(input);
}
