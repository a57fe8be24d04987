#include "fill/inspection.h"

#include "base/job.h"
#include "encoding/coding.h"
#include "graphql/objects.h"
#include "graphql/operation.h"
#include "graphql/response.h"

#include <stdlib.h>

/* Parsing this much takes about a tenth of a millisecond. */
enum { QUICK_SIZE = 4096, CHUNK_SIZE = 64 * 1024 };

typedef enum {
    INSPECTION_GATHERING,
    INSPECTION_READING,
    INSPECTION_ORPHANED,
    INSPECTION_DONE
} InspectionState;

struct Inspection {
    InspectionState state;
    Worker *worker;
    size_t limit;
    int status;
    Coding coding;
    bool is_persisted, wants_tags;
    Buffer block, tags;
    int64_t length;
    Spool body;
    Blob *whole;
    GraphqlResult result;
    Reason refusal;
    Job job;
    Task *done;
};

bool inspection_is_needed(const FillOrder *order, int status, const Fields *fields) {
    const Request *request = &order->request->http;
    return status_has_body(status) && status != 206 && status / 100 != 3 &&
           order->purpose != FILL_REPEAT && !media_is_stream(fields) &&
           !(order->purpose == FILL_OWN && request_is(request, "HEAD")) &&
           graphql_is_request(request);
}

Inspection *inspection_new(const FillOrder *order, int status, const Fields *fields,
                           int64_t length) {
    const CacheRequest *request = order->request;
    Inspection *inspection = malloc(sizeof *inspection);
    if (!inspection)
        return NULL;
    *inspection = (Inspection){.worker = order->worker,
                               .limit = (size_t)request->route->config->cache.max_object,
                               .status = status,
                               .is_persisted = graphql_is_persisted(&request->http),
                               .wants_tags = request->route->graphql_purge == GRAPHQL_PURGE_OBJECTS,
                               .coding = coding_of(fields),
                               .length = length};
    spool_init(&inspection->body);
    /* The parts of a deferred result come one by one, and each may have errors. */
    if (text_starts_like(fields_get(fields, FIELD_CONTENT_TYPE), TEXT("multipart/")))
        inspection->refusal = REASON_STREAM;
    FIELDS_EACH (field, fields)
        block_add(&inspection->block, field->name, field->value);
    if (!inspection->block.failed)
        return inspection;
    inspection_free(inspection);
    return NULL;
}

Reason inspection_add(Inspection *inspection, Text data) {
    Spool *body = &inspection->body;
    size_t capacity =
        inspection->length == LENGTH_UNKNOWN ? CHUNK_SIZE : (size_t)inspection->length;
    if (inspection->refusal)
        return inspection->refusal;
    if (MAX((size_t)body->end + data.size, inspection->length == LENGTH_UNKNOWN ? 0 : capacity) >
        inspection->limit)
        return inspection->refusal = REASON_TOO_LARGE;
    bool has_room = data.size <= spool_room(body) ||
                    store_make_room(inspection->worker->cache->store, capacity);
    if (!has_room || !spool_append(body, data, capacity))
        inspection->refusal = REASON_NO_MEMORY;
    return inspection->refusal;
}

static void read_plain(Inspection *inspection, Text body) {
    bool is_denial = inspection->status == 401 || inspection->status == 403;
    inspection->result = graphql_read_response(body, inspection->is_persisted);
    if (inspection->result != GRAPHQL_CLEAN)
        inspection->refusal = is_denial ? REASON_STATUS : REASON_GRAPHQL_ERRORS;
    else if (inspection->wants_tags)
        objects_tag_query(&inspection->tags, body, clock_now());
}

/* A body that cannot be decoded may hold anything. */
static void read_body(void *owner) {
    Inspection *inspection = owner;
    Text body = blob_slice(inspection->whole).text;
    Blob *plain =
        inspection->coding == CODING_GZIP ? coding_decompress(body, inspection->limit) : NULL;
    if (inspection->coding != CODING_PLAIN && !plain)
        inspection->refusal = REASON_AS_SENT;
    else
        read_plain(inspection, plain ? blob_slice(plain).text : body);
    blob_release(plain);
}

static void on_read(void *owner) {
    Inspection *inspection = owner;
    bool is_orphaned = inspection->state == INSPECTION_ORPHANED;
    inspection->state = INSPECTION_DONE;
    if (is_orphaned)
        inspection_free(inspection);
    else
        task_post(inspection->done);
}

void inspection_finish(Inspection *inspection, Task *done) {
    Worker *worker = inspection->worker;
    inspection->state = INSPECTION_READING;
    inspection->done = done;
    inspection->length = inspection->body.end;
    if (!(inspection->whole = spool_join(&inspection->body))) {
        inspection->refusal = inspection->length ? REASON_NO_MEMORY : inspection->refusal;
        on_read(inspection);
        return;
    }
    spool_replace(&inspection->body, inspection->whole);
    if (inspection->coding == CODING_PLAIN && inspection->length <= QUICK_SIZE) {
        read_body(inspection);
        on_read(inspection);
    } else {
        job_start(&inspection->job, worker->helper, read_body, worker->loop, on_read, inspection);
    }
}

bool inspection_is_done(const Inspection *inspection) {
    return inspection->state == INSPECTION_DONE;
}

OriginHead inspection_head(const Inspection *inspection, Fields *fields) {
    fields_add_block(fields, buffer_text(&inspection->block));
    return (OriginHead){inspection->status,
                        fields,
                        inspection->length,
                        inspection->refusal,
                        inspection->status == 200 && inspection->result == GRAPHQL_FAILED,
                        inspection->tags.failed ? TEXT("") : buffer_text(&inspection->tags)};
}

const Spool *inspection_body(const Inspection *inspection) {
    return &inspection->body;
}

void inspection_free(Inspection *inspection) {
    if (!inspection)
        return;
    if (inspection->state == INSPECTION_READING) {
        inspection->state = INSPECTION_ORPHANED;
        return;
    }
    blob_release(inspection->whole);
    spool_free(&inspection->body);
    buffer_free(&inspection->block);
    buffer_free(&inspection->tags);
    free(inspection);
}
