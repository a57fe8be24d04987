#include "request/mutation.h"

#include "cache/invalidation.h"
#include "encoding/coding.h"
#include "graphql/objects.h"
#include "graphql/operation.h"
#include "graphql/response.h"

#include <stdlib.h>

enum { BODY_SIZE_MAX = 16 * 1024 };

struct Mutation {
    const CacheRequest *request;
    Coding coding;
    bool is_persisted, goes_by_objects;
    Buffer body, purges;
};

Mutation *mutation_new(const CacheRequest *request, int status, const Fields *fields) {
    if (status != 200 || !request_is(&request->http, "POST"))
        return NULL;
    Mutation wanted = {request, coding_of(fields), graphql_is_persisted(&request->http),
                       invalidation_may_go_by_objects(request) &&
                           cache_request_may_mutate(request)};
    if (!(wanted.is_persisted || wanted.goes_by_objects) || wanted.coding == CODING_OTHER ||
        media_is_stream(fields))
        return NULL;
    Mutation *mutation = malloc(sizeof *mutation);
    if (!mutation)
        return NULL;
    *mutation = wanted;
    if (wanted.goes_by_objects)
        invalidation_add_side_effects(&mutation->purges, request, fields);
    return mutation;
}

bool mutation_add(Mutation *mutation, Text data) {
    Buffer *body = &mutation->body;
    body->failed |= body->size + data.size > BODY_SIZE_MAX;
    if (!body->failed)
        buffer_add(body, data);
    return !body->failed;
}

static void purge_objects(Mutation *mutation, Text body, Buffer *purges) {
    BUFFER_ON_STACK(tags, 512);
    if (objects_tag_mutation(&tags, body, mutation->request->http.began)) {
        buffer_free(purges);
        *purges = mutation->purges;
        mutation->purges = (Buffer){0};
        invalidation_add_tags(purges, buffer_text(&tags));
    }
    buffer_free(&tags);
}

bool mutation_narrow(Mutation *mutation, Buffer *purges) {
    Text body = buffer_text(&mutation->body);
    Blob *plain = NULL;
    if (mutation->body.failed)
        return true;
    if (mutation->coding == CODING_GZIP)
        body = blob_slice(plain = coding_decompress(body, BODY_SIZE_MAX)).text;
    GraphqlResult result = graphql_read_response(body, true);
    if (result == GRAPHQL_CLEAN && mutation->goes_by_objects)
        purge_objects(mutation, body, purges);
    blob_release(plain);
    return result != GRAPHQL_NEEDS_TEXT || !mutation->is_persisted;
}

void mutation_free(Mutation *mutation) {
    buffer_free(&mutation->body);
    buffer_free(&mutation->purges);
    free(mutation);
}
