#include "graphql/operation.h"

#include "base/siphash.h"
#include "graphql/envelope.h"
#include "graphql/memo.h"
#include "http/target.h"

typedef struct {
    Time shared_until;
    CallKind kind;
} Persisted;

/* What these hold is true under any conf, so they belong to the process. */
static Memo calls, persisted, endpoints;

_Static_assert(sizeof(Call) <= MEMO_VALUE_SIZE, "a Call must fit in a memo");

static bool mentions(Text text, Text word) {
    return text.size && memmem(text.at, text.size, word.at, word.size);
}

static Call read_post(const Request *request) {
    Key bytes = siphash(siphash_secret(), request->target);
    bytes.low ^= fields_have(&request->fields, FIELD_CONTENT_ENCODING);
    bytes =
        siphash(siphash(bytes, fields_get(&request->fields, FIELD_CONTENT_TYPE)), request->body);
    Call call;
    if (!memo_get(&calls, bytes, &call, sizeof call)) {
        call = envelope_read(request);
        memo_put(&calls, bytes, &call, sizeof call);
    }
    return call;
}

static void learn(Key name, CallKind kind) {
    Persisted known;
    if (!memo_get(&persisted, name, &known, sizeof known))
        memo_put(&persisted, name, &(Persisted){.kind = kind}, sizeof known);
}

static Call read_call(const Request *request) {
    Call call = request_is(request, "POST") ? read_post(request) : envelope_read(request);
    if (call.hash == HASH_CHECKED)
        learn(call.name, call.kind_of_hash);
    return call;
}

/* Most requests are spared any reading. */
static bool may_have_operation(const Request *request) {
    Text query = target_query(request->target);
    return request_is(request, "POST") ||
           ((request_is(request, "GET") || request_is(request, "HEAD")) &&
            (mentions(query, TEXT("mutation")) || mentions(query, TEXT("persistedQuery"))));
}

static Key endpoint_of(const Request *request) {
    return siphash(siphash_secret(), target_path(request->target));
}

static bool is_known_endpoint(const Request *request) {
    bool is_known = false;
    return memo_get(&endpoints, endpoint_of(request), &is_known, sizeof is_known);
}

static void note_endpoint(const Request *request) {
    if (!is_known_endpoint(request))
        memo_put(&endpoints, endpoint_of(request), &(bool){true}, sizeof(bool));
}

/* False if it has a hash alone, and that is unknown. */
static bool find_kind(const Call *call, CallKind *kind) {
    Persisted known = {.kind = call->kind};
    bool is_known =
        call->hash != HASH_ALONE || memo_get(&persisted, call->name, &known, sizeof known);
    *kind = known.kind;
    return is_known;
}

Reason graphql_examine(const Request *request, bool caches_posts) {
    if (!may_have_operation(request))
        return REASON_NONE;
    CallKind kind;
    Call call = read_call(request);
    if (call.is_graphql)
        note_endpoint(request);
    if (!find_kind(&call, &kind) && caches_posts)
        return REASON_UNKNOWN_HASH;
    return kind == CALL_IS_CACHEABLE ? REASON_NONE : REASON_NOT_A_QUERY;
}

bool graphql_is_request(const Request *request) {
    if (request->body.size || text_has(request->target, '?'))
        return read_call(request).is_graphql;
    return text_contains_like(request->target, TEXT("graphql"));
}

bool graphql_persisted_name(const Request *request, Key *name) {
    if (!mentions(request->body.size ? request->body : request->target, TEXT("persistedQuery")))
        return false;
    Call call = read_call(request);
    *name = call.name;
    return call.hash != HASH_NONE;
}

bool graphql_is_persisted(const Request *request) {
    return graphql_persisted_name(request, &(Key){0});
}

bool graphql_digest(const Request *request, Key *digest) {
    if (!request_is(request, "POST") || !(mentions(request->body, TEXT("\"query\"")) ||
                                          mentions(request->body, TEXT("persistedQuery"))))
        return false;
    Call call = read_call(request);
    *digest = call.digest;
    return call.is_canonical;
}

static bool is_sent_to_graphql(const Request *request) {
    return text_contains_like(target_path(request->target), TEXT("graphql")) ||
           text_contains_like(fields_get(&request->fields, FIELD_CONTENT_TYPE), TEXT("graphql")) ||
           is_known_endpoint(request);
}

static bool may_write(const Request *request) {
    CallKind kind;
    Call call = read_call(request);
    find_kind(&call, &kind);
    return kind == CALL_MAY_WRITE;
}

bool graphql_may_mutate(const Request *request, bool caches_posts) {
    /* A search for the words "mutation { a }" must not purge an API that has no GraphQL. */
    if (!request_is(request, "POST"))
        return may_have_operation(request) &&
               (caches_posts ||
                text_contains_like(target_path(request->target), TEXT("graphql"))) &&
               may_write(request);
    if (!request_has_whole_body(request))
        return is_sent_to_graphql(request);
    return (caches_posts || is_sent_to_graphql(request) ||
            text_contains_like(request->body, TEXT("mutation")) ||
            mentions(request->body, TEXT("persistedQuery"))) &&
           may_write(request);
}

bool graphql_note_start(const Request *request, Text start) {
    bool is_graphql = request_is(request, "POST") && envelope_starts(start);
    if (is_graphql)
        note_endpoint(request);
    return is_graphql;
}

void graphql_learn_query(Key name) {
    learn(name, CALL_IS_CACHEABLE);
}

bool graphql_is_due_for_sharing(Key name, Time now) {
    Persisted known;
    if (!memo_get(&persisted, name, &known, sizeof known) || known.kind != CALL_IS_CACHEABLE ||
        now < known.shared_until)
        return false;
    known.shared_until = now + MINUTE;
    memo_put(&persisted, name, &known, sizeof known);
    return true;
}
