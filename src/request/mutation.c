#include "request/mutation.h"

#include "auth/auth.h"
#include "cache/invalidation.h"
#include "encoding/coding.h"
#include "graphql/objects.h"
#include "graphql/operation.h"
#include "graphql/response.h"

#include <stdlib.h>

enum { BODY_SIZE_MAX = 16 * 1024 };

typedef enum {
    READ_FOR_NOTHING,
    READ_FOR_REFUSAL, /* of a hash that the origin does not know */
    READ_FOR_OBJECTS,
    READ_FOR_DATA, /* a resolver can choose a 4xx, after others have committed */
} Purpose;

struct Mutation {
    const CacheRequest *request;
    Purpose purpose;
    Coding coding;
    Buffer body;
    Buffer purges; /* those that hold whatever the body says */
};

static Purpose purpose_of(const CacheRequest *request, int status) {
    if (status / 100 == 4)
        return cache_request_may_mutate(request) ? READ_FOR_DATA : READ_FOR_NOTHING;
    if (status != 200)
        return READ_FOR_NOTHING;
    if (invalidation_may_go_by_objects(request) && cache_request_may_mutate(request))
        return READ_FOR_OBJECTS;
    return graphql_is_persisted(&request->http) ? READ_FOR_REFUSAL : READ_FOR_NOTHING;
}

bool mutation_may_have_run(const CacheRequest *request, int status, const Fields *fields) {
    return status / 100 == 4 &&
           text_contains_like(fields_get(fields, FIELD_CONTENT_TYPE), TEXT("json")) &&
           cache_request_may_mutate(request);
}

Mutation *mutation_new(const CacheRequest *request, int status, const Fields *fields) {
    Purpose purpose = purpose_of(request, status);
    if (!purpose || coding_of(fields) == CODING_OTHER || media_is_stream(fields))
        return NULL;
    Mutation *mutation = malloc(sizeof *mutation);
    if (!mutation)
        return NULL;
    *mutation = (Mutation){request, purpose, coding_of(fields)};
    if (purpose == READ_FOR_OBJECTS)
        invalidation_add_side_effects(&mutation->purges, request, fields);
    else if (purpose == READ_FOR_DATA)
        invalidation_add_write(&mutation->purges, request, status, fields);
    return mutation;
}

bool mutation_add(Mutation *mutation, Text data) {
    Buffer *body = &mutation->body;
    body->failed |= body->size + data.size > BODY_SIZE_MAX;
    if (!body->failed)
        buffer_add(body, data);
    return !body->failed;
}

static void narrow_purges(Mutation *mutation, Buffer *purges) {
    buffer_free(purges);
    *purges = mutation->purges;
    mutation->purges = (Buffer){0};
}

static bool purge_objects(Mutation *mutation, Text body, Buffer *purges) {
    BUFFER_ON_STACK(tags, 512);
    bool names_them = objects_tag_mutation(&tags, body, mutation->request->http.began);
    if (names_them) {
        narrow_purges(mutation, purges);
        invalidation_add_tags(purges, buffer_text(&tags));
    }
    buffer_free(&tags);
    return names_them;
}

static bool revise(Mutation *mutation, Text body, Buffer *purges) {
    if (mutation->purpose == READ_FOR_DATA) {
        bool has_run = graphql_has_run(body);
        narrow_purges(mutation, purges);
        if (has_run)
            invalidation_add_write(purges, mutation->request, 200, &(Fields){0});
        return has_run;
    }
    GraphqlResult result = graphql_read_response(body, true);
    if (result == GRAPHQL_NEEDS_TEXT && graphql_is_persisted(&mutation->request->http))
        buffer_free(purges);
    return result == GRAPHQL_CLEAN && mutation->purpose == READ_FOR_OBJECTS &&
           purge_objects(mutation, body, purges);
}

void mutation_revise(Mutation *mutation, Buffer *purges) {
    Text body = buffer_text(&mutation->body);
    Blob *plain = NULL;
    if (mutation->body.failed ||
        (mutation->coding == CODING_GZIP && !(plain = coding_decompress(body, BODY_SIZE_MAX))))
        return;
    if (plain)
        body = blob_slice(plain).text;
    /* It may have been a logout. */
    if (revise(mutation, body, purges))
        auth_add_purges(purges, mutation->request);
    blob_release(plain);
}

void mutation_free(Mutation *mutation) {
    buffer_free(&mutation->body);
    buffer_free(&mutation->purges);
    free(mutation);
}
