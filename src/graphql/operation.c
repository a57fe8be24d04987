#include "graphql/operation.h"

#include "graphql/envelope.h"
#include "graphql/memo.h"
#include "http/target.h"

typedef struct {
    Time shared_until;
    bool is_query;
} Persisted;

/* What these hold is true under any conf, so they belong to the process. */
static Memo calls, persisted, endpoints;

_Static_assert(sizeof(Call) <= MEMO_VALUE_SIZE, "a Call must fit in a memo");

static bool mentions(Text text, Text word) {
    return text.size && memmem(text.at, text.size, word.at, word.size);
}

static Call read_post(const Request *request) {
    Digest digest;
    digest_start(&digest);
    digest_add(&digest, request->target);
    digest_add(&digest, fields_get(&request->fields, FIELD_CONTENT_TYPE));
    digest_add_number(&digest, fields_have(&request->fields, FIELD_CONTENT_ENCODING));
    digest_add(&digest, request->body);
    Key bytes = digest_finish(&digest);
    Call call;
    if (!memo_get(&calls, bytes, &call, sizeof call)) {
        call = envelope_read(request);
        memo_put(&calls, bytes, &call, sizeof call);
    }
    return call;
}

static void learn(Key name, bool is_query) {
    Persisted known;
    if (!memo_get(&persisted, name, &known, sizeof known))
        memo_put(&persisted, name, &(Persisted){.is_query = is_query}, sizeof known);
}

static Call read_call(const Request *request) {
    Call call = request_is(request, "POST") ? read_post(request) : envelope_read(request);
    if (call.hash == HASH_OF_QUERY || call.hash == HASH_OF_OTHER)
        learn(call.name, call.hash == HASH_OF_QUERY);
    return call;
}

/* Most requests are spared any reading. */
static bool may_have_operation(const Request *request) {
    Text query = target_query(request->target);
    return request_is(request, "POST") ||
           (!request->body.size &&
            (mentions(query, TEXT("mutation")) || mentions(query, TEXT("persistedQuery"))));
}

static Key endpoint_of(const Request *request) {
    return digest_of(target_path(request->target));
}

static bool is_known_endpoint(const Request *request) {
    bool is_known = false;
    return memo_get(&endpoints, endpoint_of(request), &is_known, sizeof is_known);
}

static void note_endpoint(const Request *request) {
    if (!is_known_endpoint(request))
        memo_put(&endpoints, endpoint_of(request), &(bool){true}, sizeof(bool));
}

static Reason find_bypass(const Request *request, const Call *call) {
    Persisted known;
    if (call->hash != HASH_ALONE)
        return call->is_harmless ? REASON_NONE : REASON_NOT_A_QUERY;
    if (memo_get(&persisted, call->name, &known, sizeof known))
        return known.is_query ? REASON_NONE : REASON_NOT_A_QUERY;
    return call->is_harmless ? REASON_NONE : REASON_UNKNOWN_HASH;
}

Reason graphql_examine(const Request *request) {
    if (!may_have_operation(request))
        return REASON_NONE;
    Call call = read_call(request);
    if (call.is_graphql)
        note_endpoint(request);
    return find_bypass(request, &call);
}

bool graphql_allows_caching(const Request *request) {
    Call call = read_call(request);
    return !find_bypass(request, &call);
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

bool graphql_may_mutate(const Request *request, bool is_cached) {
    if (!request_is(request, "POST"))
        return false;
    if (!request_has_whole_body(request))
        return is_sent_to_graphql(request);
    return (is_cached || is_sent_to_graphql(request) ||
            text_contains_like(request->body, TEXT("mutation")) ||
            mentions(request->body, TEXT("persistedQuery"))) &&
           !graphql_allows_caching(request);
}

bool graphql_note_start(const Request *request, Text start) {
    bool is_graphql = request_is(request, "POST") && envelope_starts(start);
    if (is_graphql)
        note_endpoint(request);
    return is_graphql;
}

void graphql_learn_query(Key name) {
    learn(name, true);
}

bool graphql_is_due_for_sharing(Key name, Time now) {
    Persisted known;
    if (!memo_get(&persisted, name, &known, sizeof known) || !known.is_query ||
        now < known.shared_until)
        return false;
    known.shared_until = now + MINUTE;
    memo_put(&persisted, name, &known, sizeof known);
    return true;
}
