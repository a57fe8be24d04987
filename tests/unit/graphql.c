#include "unit/fixtures.h"

#include "graphql/document.h"
#include "graphql/envelope.h"
#include "graphql/memo.h"
#include "graphql/objects.h"
#include "graphql/operation.h"
#include "graphql/response.h"
#include "harness/graphql.h"

#include <pthread.h>

#define JSON "application/json"
#define FORM "application/x-www-form-urlencoded"

/* The tables write ' for ". */
static char *json(const char *text) {
    char *copy = format("%s", text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return copy;
}

/* A GET if it has no body. */
static Request request_to(const char *target, const char *type, const char *body) {
    return (Request){.method = body ? TEXT("POST") : TEXT("GET"),
                     .target = text_of(target),
                     .fields = fields_of(format("Content-Type: %s\r\n", type)),
                     .body = text_of(body ? json(body) : ""),
                     .body_size = body ? (int64_t)strlen(body) : 0};
}

TEST(a_document_selects_one_operation_or_none) {
    static const struct {
        const char *document, *name;
        Operation operation;
    } cases[] = {
        {"{ a }", "", OPERATION_QUERY},
        {"# mutation\nquery Q($a: In = {b: '}'}) { a } fragment F on T { b }", "", OPERATION_QUERY},
        {"mutation M { a } query Q { b }", "Q", OPERATION_QUERY},
        {"mutation M { a } query Q { b }", "M", OPERATION_MUTATION},
        {"mutation M { a } query Q { b }", "", OPERATION_UNCLEAR},
        {"query Q { a } mutation Q { b }", "Q", OPERATION_UNCLEAR},
        {"query Q { a }", "R", OPERATION_UNCLEAR},
        {"# query\rmutation { a }", "", OPERATION_MUTATION},
        {"query { a(b: '''\\'''''') } mutation { c }", "", OPERATION_UNCLEAR},
        {"query mutation { mutation }", "mutation", OPERATION_QUERY},
        {"subscription { a }", "", OPERATION_SUBSCRIPTION},
        {"Query { a }", "", OPERATION_UNCLEAR},
        {"fragment F on T { a }", "", OPERATION_UNCLEAR},
        {"{ a", "", OPERATION_UNCLEAR},
        {"{ a(b: ') }", "", OPERATION_UNCLEAR},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        ck_assert_msg(document_select(text_of(json(cases[i].document)), text_of(cases[i].name)) ==
                          cases[i].operation,
                      "%s", cases[i].document);
}

TEST(a_mutation_cannot_hide_in_its_envelope) {
    static const struct {
        const char *target, *type, *body;
        CallKind kind;
    } cases[] = {
        {"/search", JSON, "{'query': 'red shoes'}", CALL_IS_CACHEABLE},
        {"/search", JSON, "[{'id': 1}, {'id': 2}]", CALL_IS_CACHEABLE},
        {"/search", FORM, "query=red+shoes", CALL_IS_CACHEABLE},
        {"/graphql", JSON, "{'query': 'red shoes'}", CALL_MAY_WRITE},
        {"/api", JSON, "{'query': '{ a }', 'operationName': null}", CALL_IS_CACHEABLE},
        {"/api", JSON, "\xef\xbb\xbf{'query': 'mutation { a }'}", CALL_MAY_WRITE},
        {"/api", "application/graphql", "{ a }", CALL_IS_CACHEABLE},
        {"/api", "application/graphql", "mutation { a }", CALL_MAY_WRITE},
        {"/api", JSON, "{'query': '{ a }', 'query': 'mutation { a }'}", CALL_MAY_WRITE},
        {"/api", JSON, "{'query': '{ a }', 'QUERY': 'mutation { a }'}", CALL_MAY_WRITE},
        {"/api", JSON, "{'query': '{ a }'} {'query': 'mutation { a }'}", CALL_MAY_WRITE},
        {"/api", "text/plain", "{'Query': '\\u006dutation { a }'}", CALL_MAY_WRITE},
        {"/api", FORM, "query=%6Dutation+%7B+a+%7D", CALL_MAY_WRITE},
        {"/api", "multipart/form-data; boundary=a", "name='operations'", CALL_MAY_WRITE},
        {"/api?query=mutation{a}", JSON, "{'query': '{ a }'}", CALL_MAY_WRITE},
        {"/api?operationName=M", JSON,
         "{'query': 'query Q {a} mutation M {b}', 'operationName': 'Q'}", CALL_MAY_WRITE},
        {"/api", JSON, "{'documentId': 'a'}", CALL_MAY_WRITE},
        {"/api", JSON, "{'query': '{ a }', 'extensions': {'persistedQuery': {'sha256Hash': '0'}}}",
         CALL_MAY_WRITE},
        {"/api", JSON, "{'query': 'subscription { a }'}", CALL_READS},
        {"/api", JSON, "[{'query': '{ a }'}, {'query': '{ b }'}]", CALL_READS},
        {"/api", JSON, "[{'query': 'mutation { b }'}, {'query': '{ a }'}]", CALL_MAY_WRITE},
        {"/api", JSON, "[{'query': '{ a }'}, {'extensions': {}}]", CALL_MAY_WRITE},
        {"/api?query=red+shoes", JSON, NULL, CALL_IS_CACHEABLE},
        {"/api?query=mutation%7Ba%7D", JSON, NULL, CALL_MAY_WRITE},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Request request = request_to(cases[i].target, cases[i].type, cases[i].body);
        ck_assert_msg(envelope_read(&request).kind == cases[i].kind, "case %zu", i);
    }
}

static bool have_one_key(const char *first, const char *second) {
    static Config *config;
    const char *type = "Content-Type: " JSON "\r\n";
    config = config ? config : config_with("methods = GET, POST");
    return key_equal(call_of(config, "POST", "/graphql", type, json(first))->key,
                     call_of(config, "POST", "/graphql", type, json(second))->key);
}

static char *with_variables(const char *variables) {
    return format("{'query':'{a}','variables':%s}", variables);
}

TEST(member_order_and_white_space_do_not_split_a_key) {
    ck_assert(
        have_one_key("{'query':'query Q{a}','operationName':'Q','variables':{'a':1,'b':[1,2]}}",
                     " {\n'variables' : {'b': [1, 2],\t'a': 1},\r\n"
                     "'operationName': 'Q', 'query': 'query Q{a}'} "));
    ck_assert(have_one_key(with_variables("{'a':{'x':'},'},'b':'\\''}"),
                           with_variables("{'b':'\\'','a':{ 'x' : '},' }}")));
    ck_assert(have_one_key(body_with_hash("{a}"), body_with_both("{a}")));
}

TEST(bodies_that_an_origin_could_tell_apart_have_different_keys) {
    static const char *const variables[][2] = {
        {"{'a':1}", "{'a':1.0}"},
        {"{'a':100}", "{'a':1e2}"},
        {"{'a':0}", "{'a':-0}"},
        {"{'a':9007199254740992}", "{'a':9007199254740993}"},
        {"{'a':1}", "{'a':'1'}"},
        {"{'a':'x y'}", "{'a':'xy'}"},
        {"{'a':'\\' y'}", "{'a':'\\'y'}"},
        {"{'a':null}", "{}"},
        {"{'a':[1,2]}", "{'a':[2,1]}"},
        {"{'a':[1,2]}", "{'a':[12]}"},
        {"{'a':1,'a':2}", "{'a':2,'a':1}"},
        {"{'a':1,'A':2}", "{'A':2,'a':1}"},
        {"{'a':1,'\\u0041':2}", "{'\\u0041':2,'a':1}"},
        {"{'k':1,'\xe2\x84\xaa':2}", "{'\xe2\x84\xaa':2,'k':1}"},
        {"{'sort':{'a':1,'b':1}}", "{'sort':{'b':1,'a':1}}"},
        {"{'a':12}", "{'a':1 2}"},
    };
    for (size_t i = 0; i < COUNT(variables); i++)
        ck_assert_msg(
            !have_one_key(with_variables(variables[i][0]), with_variables(variables[i][1])), "%s",
            variables[i][1]);
    ck_assert(!have_one_key("{'query':'{a b}'}", "{'query':'{ab}'}"));
    ck_assert(!have_one_key(body_with_hash("mutation{a}"), body_with_both("mutation{a}")));
    ck_assert(!have_one_key(body_with_hash("{a}"),
                            format("{'extensions':%s,'query':'{b}'}", persisted_extension("{a}"))));
    ck_assert(!have_one_key(body_with_hash("{a}"),
                            format("{'extensions':%s,'query':''}", persisted_extension("{a}"))));
}

static Reason examine(const char *body) {
    Request request = request_to("/graphql", JSON, body);
    return graphql_examine(&request, true);
}

#define NAMED "{'operationName':'%s','extensions':%s%s}"

TEST(a_hash_is_learnt_only_from_its_own_text_and_for_one_operation) {
    const char *both = "query Q {a} mutation M {b}";
    const char *text = format(",'query':'%s'", both);
    const char *extension = persisted_extension(both);
    ck_assert_int_eq(examine(format("{'query':'{a}','extensions':%s}", extension)),
                     REASON_NOT_A_QUERY);
    ck_assert_int_eq(examine(body_with_hash(both)), REASON_UNKNOWN_HASH);
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "M" : "Q";
        Reason expected = i ? REASON_NOT_A_QUERY : REASON_NONE;
        ck_assert_int_eq(examine(format(NAMED, name, extension, "")), REASON_UNKNOWN_HASH);
        ck_assert_int_eq(examine(format(NAMED, name, extension, text)), expected);
        ck_assert_int_eq(examine(format(NAMED, name, extension, "")), expected);
    }
    Request renamed =
        request_to("/graphql?operationName=M", JSON, format(NAMED, "Q", extension, ""));
    ck_assert_int_eq(graphql_examine(&renamed, true), REASON_NOT_A_QUERY);
}

TEST(a_response_is_judged_by_its_own_errors_member) {
    static const struct {
        const char *body;
        GraphqlResult result;
    } cases[] = {
        {"{'data': {'errors': [1]}}", GRAPHQL_CLEAN},
        {"{'data': {'a': '\\'errors\\''}, 'errors': []}", GRAPHQL_CLEAN},
        {"{'data': {}, 'errors': null}", GRAPHQL_CLEAN},
        {"{'data': {'a': '\\u0000'}, 'extensions': {}, 'errors': [{}]}", GRAPHQL_PARTIAL},
        {"{'data': {}, 'err\\u006Frs': [{}]}", GRAPHQL_PARTIAL},
        {"{'data': {'a': 1e999}, 'errors': [{}]}", GRAPHQL_PARTIAL},
        {"{'data': {'a': '\\ud800'}, 'error\\u0073': [{}]}", GRAPHQL_PARTIAL},
        {"{'errors': [{}], 'data': {}, 'errors': null}", GRAPHQL_PARTIAL},
        {"[{'errors': [{}]}]", GRAPHQL_PARTIAL},
        {"\xef\xbb\xbf{'errors': 'down'}", GRAPHQL_FAILED},
        {"{'errors': [{}], 'data': null}", GRAPHQL_FAILED},
        {"{'errors': [{'message': 'PersistedQueryNotFound'}]}", GRAPHQL_NEEDS_TEXT},
        {"{'errors': [{'extensions': {'code': 'PERSISTED_QUERY_NOT_FOUND'}}]}", GRAPHQL_NEEDS_TEXT},
        {"{'errors': [{'message': 'PersistedQueryNotFound', 'path': ['b']}]}", GRAPHQL_FAILED},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        ck_assert_msg(graphql_read_response(text_of(json(cases[i].body)), false) == cases[i].result,
                      "%s", cases[i].body);
    ck_assert_int_eq(graphql_read_response(TEXT("{}"), true), GRAPHQL_FAILED);
}

TEST(a_large_response_is_judged_by_its_outline) {
    static const struct {
        const char *before, *after;
        GraphqlResult result;
    } cases[] = {
        {"{'data': {'errors': [", "1]}}", GRAPHQL_CLEAN},
        {"{'errors': [ ], 'data': {'a': [", "1]}}", GRAPHQL_CLEAN},
        {"{'data': {'a': [", "1]}, 'errors': [ {'a': []}, {} ]}", GRAPHQL_PARTIAL},
        {"{'data': {'a': [", "1]}, '\\u0065rrors': ['a']}", GRAPHQL_PARTIAL},
        {"{'data': {'errors': [", "1]}", GRAPHQL_PARTIAL},
        {"{'data': null, 'errors': [", "1]}", GRAPHQL_FAILED},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char *body = json(
            format("%s%s%s", cases[i].before, repeated("{'a': ']}\\''}, ", 2000), cases[i].after));
        ck_assert_msg(graphql_read_response(text_of(body), false) == cases[i].result, "case %zu",
                      i);
    }
}

static bool is_purged_by(const char *query_data, const char *mutation_data, Time began) {
    Buffer held = {0};
    Buffer purged = {0};
    objects_tag_query(&held, text_of(json(format("{'data':%s}", query_data))), NOW);
    bool is_purged =
        !objects_tag_mutation(&purged, text_of(json(format("{'data':%s}", mutation_data))), began);
    char *tags = format(" %s ", string_of(buffer_text(&held)));
    for (Text rest = buffer_text(&purged); rest.size;)
        is_purged |= strstr(tags, format(" %s ", string_of(text_cut(&rest, ' ')))) != NULL;
    buffer_free(&held);
    buffer_free(&purged);
    return is_purged;
}

#define POST(id) "{'__typename':'Post','id':" id "}"
#define USER(more) "{'__typename':'User','id':1" more "}"

TEST(a_mutation_purges_the_objects_that_it_returns_or_their_type) {
    static const struct {
        const char *query, *mutation;
        bool is_purged;
    } cases[] = {
        {"{'a':" POST("1") "}", "{'edit':" POST("1") "}", true},
        {"{'a':" POST("'1'") "}", "{'edit':" POST("1") "}", true},
        {"{'a':" USER(",'posts':[[" POST("1") "]]") "}", "{'edit':" POST("1") "}", true},
        {"{'a':" POST("2") "}", "{'edit':" POST("1") "}", false},
        {"{'a':" USER("") "}", "{'edit':" POST("1") "}", false},
        {"{'a':" POST("'1 a,b'") "}", "{'edit':" POST("1") "}", false},
        {"{'a':" POST("2") "}", "{'add':" POST("3") "}", true},
        {"{'a':" USER("") "}", "{'add':" POST("3") "}", false},
        {"{'a':" USER(",'posts':[]") "}", "{'add':" POST("3") "}", true},
        {"{'a':" USER(",'last':null") "}", "{'add':" POST("3") "}", true},
        {"{'a':" USER(",'last':{'__typename':'Post'}") "}", "{'edit':" POST("1") "}", true},
        {"{'a':" USER(",'last':{'title':'a'}") "}", "{'edit':" POST("1") "}", true},
        {"{'a':" USER("") ",'count':1}", "{'edit':" POST("1") "}", true},
        {"{'a':" USER("") "}", "{'remove':true}", true},
        {"{'a':" USER("") "}", "{'edit':" POST("1") ",'remove':null}", true},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        ck_assert_msg(is_purged_by(cases[i].query, cases[i].mutation, NOW + 1) ==
                          cases[i].is_purged,
                      "case %zu", i);
    /* It was first seen while the mutation ran, which may have made it. */
    ck_assert(is_purged_by("{'a':" POST("2") "}", "{'add':" POST("1") "}", NOW - 1));
}

TEST(a_response_with_too_many_objects_is_tagged_by_their_types) {
    const char *posts = POST("0");
    for (int id = 1; id < 300; id++)
        posts = format("%s," POST("%d"), posts, id);
    is_purged_by("{'a':" POST("299") "}", "{}", NOW);
    ck_assert(is_purged_by(format("{'a':[%s]}", posts), "{'edit':" POST("299") "}", NOW + 1));
    ck_assert(!is_purged_by(format("{'a':[%s]}", posts), "{'edit':" USER("") "}", NOW + 1));
}

enum { CROWD = 2 * MEMO_WAYS };

static Memo memo;

/* The keys all fall into one set, so that writers meet. */
static void *crowd_memo(void *wrong) {
    for (uint64_t i = 0; i < 20000; i++) {
        Key key = {i % CROWD, 0};
        Key value = {key.high, key.high};
        memo_put(&memo, key, &value, sizeof value);
        key.high = (key.high + 3) % CROWD;
        if (memo_get(&memo, key, &value, sizeof value))
            *(int *)wrong += value.high != key.high || value.low != key.high;
    }
    return NULL;
}

TEST(a_crowded_memo_forgets_but_never_gives_the_value_of_another_key) {
    pthread_t other;
    int wrong[2] = {0};
    int kept = 0;
    pthread_create(&other, NULL, crowd_memo, &wrong[0]);
    crowd_memo(&wrong[1]);
    pthread_join(other, NULL);
    ck_assert_int_eq(wrong[0] + wrong[1], 0);
    for (uint64_t i = 0; i < CROWD; i++)
        kept += memo_get(&memo, (Key){i, 0}, &(Key){0}, sizeof(Key));
    ck_assert(kept > 0 && kept <= MEMO_WAYS);
}
