#include "test.h"

#include "harness/graphql.h"
#include "harness/instance.h"
#include "harness/redis.h"

#define JSON "Content-Type: application/json\r\n"
#define ROUTE "methods = GET, POST\nttl = 1m\n"
#define QUERY "{ a }"
#define MUTATION "mutation { a }"
#define DATA "{\"data\": {\"a\": 1}}"
#define ERRORS "{\"errors\": [{}]}"
#define NOT_FOUND "{\"errors\": [{\"message\": \"PersistedQueryNotFound\"}]}"

static Message post(const Instance *corral, const char *body) {
    return ask(corral, "POST /graphql", JSON, body);
}

static Instance *start(const char *conf) {
    origin_answers(.headers = JSON, .body = DATA);
    return instance_start(format(ROUTE "%s", conf));
}

/* Whether a request leaves another query in the cache. */
static bool spares_others(const Instance *corral, const char *body, Reply reply) {
    origin_answers(.headers = JSON, .body = DATA);
    post(corral, body_with_text("{ other }"));
    origin_set(reply);
    post(corral, body);
    return strstr(header(post(corral, body_with_text("{ other }")), "Cache-Status"), "; hit");
}

TEST(a_hash_hits_by_post_and_get_once_its_text_has_been_seen) {
    Instance *corral = start("");
    assert_cache_status(post(corral, body_with_hash(QUERY)), "unknown-hash");
    assert_cache_status(get(corral, target_with_hash(QUERY)), "unknown-hash");
    assert_cache_status(post(corral, body_with_both(QUERY)), "stored");
    assert_cache_status(post(corral, body_with_hash(QUERY)), "; hit");
    assert_cache_status(get(corral, target_with_hash(QUERY)), "stored");
    assert_cache_status(get(corral, target_with_hash(QUERY)), "; hit");
    assert_fetches(4);
}

TEST(a_route_that_caches_no_post_takes_a_hash_by_get_as_any_other_get) {
    origin_answers(.headers = CACHEABLE, .body = DATA);
    Instance *corral = instance_start("");
    get(corral, target_with_hash(QUERY));
    assert_cache_status(get(corral, target_with_hash(QUERY)), "; hit");
    post(corral, body_with_both(QUERY));
    assert_cache_status(get(corral, target_with_hash(QUERY)), "; hit");
    post(corral, body_with_hash(MUTATION));
    assert_cache_status(get(corral, target_with_hash(QUERY)), "stored");
}

TEST(a_persisted_mutation_always_runs) {
    Instance *corral = start("");
    post(corral,
         format("{\"query\": \"" QUERY "\", \"extensions\": %s}", persisted_extension(MUTATION)));
    assert_cache_status(post(corral, body_with_hash(MUTATION)), "unknown-hash");
    post(corral, body_with_both(MUTATION));
    for (int i = 0; i < 2; i++) {
        assert_cache_status(post(corral, body_with_hash(MUTATION)), "not-a-query");
        assert_cache_status(get(corral, target_with_hash(MUTATION)), "not-a-query");
    }
    assert_fetches(7);
    ck_assert(!spares_others(corral, body_with_hash(MUTATION), (Reply){.body = DATA}));
}

TEST(an_unknown_hash_purges_only_if_the_origin_ran_it) {
    Instance *corral = start("");
    const char *body = body_with_hash(QUERY);
    ck_assert(spares_others(corral, body, (Reply){.body = NOT_FOUND}));
    ck_assert(spares_others(corral, body,
                            (Reply){.body = format(NOT_FOUND "%500s", ""), .is_gzip = true}));
    ck_assert(spares_others(corral, body, (Reply){.body = NOT_FOUND, .is_chunked = true}));
    ck_assert(spares_others(corral, body, (Reply){404, .body = NOT_FOUND}));
    ck_assert(!spares_others(corral, body, (Reply){.body = DATA}));
    ck_assert(!spares_others(corral, body, (Reply){.body = "{\"errors\": [{}]}"}));
    ck_assert(!spares_others(corral, body, (Reply){.size = 300000}));
}

TEST(a_hash_that_is_learnt_while_it_is_at_the_origin_purges_nothing) {
    Instance *corral = start("");
    origin_hold(HOLD_HEAD);
    Wire *unknown = begin(corral, "POST /graphql", JSON, body_with_hash(QUERY));
    AWAIT(origin_count() == 1);
    Wire *teaching = begin(corral, "POST /graphql", JSON, body_with_both(QUERY));
    AWAIT(origin_count() == 2);
    origin_release();
    assert_body(wire_finish(unknown), DATA);
    assert_body(wire_finish(teaching), DATA);
    assert_cache_status(post(corral, body_with_hash(QUERY)), "; hit");
}

TEST_EACH(an_origin_that_has_forgotten_a_hash_is_sent_its_text_again, 2) {
    Instance *corral = start("");
    origin_answers(.headers = EXPIRED(""), .body = "{\"data\": {\"a\": 0}}");
    post(corral, body_with_both(QUERY));
    origin_answers(which ? 404 : 200, .headers = CACHEABLE, .body = NOT_FOUND);
    for (int i = 0; i < 3; i++)
        ck_assert_str_eq(post(corral, body_with_hash(QUERY)).body, NOT_FOUND);
    origin_answers(.body = DATA);
    assert_body(post(corral, body_with_both(QUERY)), DATA);
    assert_has(origin_saw().body, QUERY);
    assert_cache_status(post(corral, body_with_hash(QUERY)), "; hit");
}

TEST_EACH(a_route_can_ask_the_client_for_the_text_of_an_unknown_hash, 2) {
    Instance *corral = start(which ? "refuse_writes = on" : "graphql_unknown_hash = ask");
    Message asking =
        ask(corral, "POST /graphql", JSON "Origin: https://a.example\r\n", body_with_hash(QUERY));
    assert_has(asking.body, "PersistedQueryNotFound");
    ck_assert_str_eq(header(asking, "Access-Control-Allow-Origin"), "https://a.example");
    ck_assert_str_eq(header(asking, "Cache-Control"), "no-store");
    assert_fetches(0);
    post(corral, body_with_both(QUERY));
    assert_cache_status(post(corral, body_with_hash(QUERY)), "; hit");
    assert_status(post(corral, body_with_both(MUTATION)), which ? 405 : 200);
    assert_status(post(corral, body_with_hash(MUTATION)), which ? 405 : 200);
    assert_fetches(which ? 1 : 3);
}

TEST(a_fleet_shares_the_hashes_that_name_queries) {
    RedisServer *redis = redis_start("");
    origin_answers(.headers = JSON, .body = DATA);
    Instance **fleet = fleet_of(3, ROUTE);
    post(fleet[0], body_with_both(QUERY));
    redis_await_settled(redis);
    assert_body(post(fleet[1], body_with_hash(QUERY)), DATA);
    assert_fetches(1);
    assert_cache_status(get(fleet[2], target_with_hash(QUERY)), "stored");
    post(fleet[0], body_with_both(MUTATION));
    assert_cache_status(post(fleet[1], body_with_hash(MUTATION)), "unknown-hash");
    ck_assert_str_eq(redis_say(redis, "ZCARD corral:{log}:queries"), "1");
    ck_assert_int_gt(strtol(redis_say(redis, "TTL corral:{log}:queries"), NULL, 10), 0);
}

TEST(the_fleet_forgets_the_hashes_that_were_used_longest_ago) {
    RedisServer *redis = redis_start("");
    run("redis-cli -p %d eval \"for i = 1, 32768 do redis.call('ZADD', KEYS[1], i, i) end\" "
        "1 'corral:{log}:queries'",
        redis->port);
    post(start(""), body_with_both(QUERY));
    AWAIT(strcmp(redis_say(redis, "ZRANGE corral:{log}:queries 0 0"), "2") == 0);
    ck_assert_str_eq(redis_say(redis, "ZCARD corral:{log}:queries"), "32768");
}

TEST(an_unknown_hash_is_answered_while_redis_is_silent) {
    Relay *link = relay_start(redis_start(""));
    origin_answers(.headers = JSON, .body = NOT_FOUND);
    Instance *corral = instance_with(.conf = ROUTE, .redis = link->url);
    AWAIT(metric(corral, "redis_up") == 1);
    link->state = LINK_SILENT;
    wire_reset(begin(corral, "POST /graphql", JSON, body_with_hash("{ left }")));
    assert_body(post(corral, body_with_hash(QUERY)), NOT_FOUND);
}

TEST(subscriptions_and_batches_of_queries_pass_and_purge_nothing) {
    Instance *corral = start("");
    const char *batch = format("[%s, %s]", body_with_text(QUERY), body_with_both("{ b }"));
    Reply reply = {.body = DATA};
    assert_cache_status(post(corral, batch), "not-a-query");
    ck_assert(spares_others(corral, batch, reply));
    ck_assert(spares_others(corral, body_with_text("subscription { a }"), reply));
    ck_assert(!spares_others(corral, format("[%s]", body_with_text(MUTATION)), reply));
}

TEST_EACH(a_mutation_purges_queries_that_came_by_either_method, 3) {
    Instance *corral = start("max_body = 1KB");
    post(corral, body_with_text(QUERY));
    get(corral, "/graphql?query=%7Ba%7D");
    if (which == 2)
        get(corral, "/graphql?query=mutation%7Ba%7D");
    else
        post(corral, body_with_text(format(MUTATION "%*s", which * 5000, "")));
    assert_cache_status(post(corral, body_with_text(QUERY)), "stored");
    assert_cache_status(get(corral, "/graphql?query=%7Ba%7D"), "stored");
}

TEST(a_mutation_that_gets_a_4xx_purges_only_if_it_ran) {
    Instance *corral = start("");
    const char *body = body_with_text("mutation { a b }");
    ck_assert(spares_others(corral, body, (Reply){400, .body = "{\"errors\": [{}]}"}));
    ck_assert(spares_others(corral, body, (Reply){403, .size = 300000}));
    ck_assert(spares_others(corral, body, (Reply){422, .body = ""}));
    ck_assert(!spares_others(corral, body,
                             (Reply){403, .body = "{\"data\": {\"a\": 1}, \"errors\": [{}]}"}));
}

TEST(a_4xx_in_json_purges_unless_it_can_be_seen_that_nothing_ran) {
    Instance *corral = start("");
    const char *body = body_with_text(MUTATION);
    const char *batch = format("[%s, %s]", body, body_with_text("{ unknown }"));
    const char *large = format("{\"errors\": [{}],%20000s\"data\": {}}", "");
    ck_assert(spares_others(corral, body, (Reply){400, .headers = JSON, .body = ERRORS}));
    ck_assert(spares_others(corral, batch, (Reply){400, .headers = JSON, .body = "[" ERRORS "]"}));
    ck_assert(!spares_others(corral, batch,
                             (Reply){400, .headers = JSON, .body = "[" DATA ", " ERRORS "]"}));
    ck_assert(!spares_others(corral, body, (Reply){403, .headers = JSON, .body = large}));
    ck_assert(!spares_others(corral, body,
                             (Reply){403, .headers = JSON, .body = large, .is_gzip = true}));
    ck_assert(!spares_others(
        corral, body, (Reply){403, .headers = JSON "Content-Encoding: br\r\n", .body = "opaque"}));
}

TEST_EACH(a_stale_copy_stands_in_for_errors_only_without_a_credential, 4) {
    Instance *corral = start("key_headers = Authorization");
    const char *headers = which % 2 ? JSON "Authorization: revoked\r\n" : JSON;
    origin_answers(.headers = EXPIRED(""), .body = DATA);
    ask(corral, "POST /graphql", headers, body_with_text(QUERY));
    origin_answers(which / 2 ? 500 : 200, .headers = JSON, .body = ERRORS);
    for (int i = 0; i < 3; i++)
        ck_assert_str_eq(ask(corral, "POST /graphql", headers, body_with_text(QUERY)).body,
                         which % 2 ? ERRORS : DATA);
}

TEST(clients_that_accept_different_types_do_not_share_a_post) {
    Instance *corral = start("");
    const char *modern = JSON "Accept: application/graphql-response+json\r\n";
    ask(corral, "POST /graphql", modern, body_with_text(QUERY));
    assert_cache_status(ask(corral, "POST /graphql", modern, body_with_text(QUERY)), "; hit");
    assert_cache_status(post(corral, body_with_text(QUERY)), "stored");
}

TEST(a_search_for_the_text_of_a_mutation_purges_nothing) {
    Instance *corral = instance_start("ttl = 1m");
    get(corral, "/search?query=shoes");
    assert_body(get(corral, "/search?query=mutation%7Ba%7D"), "2:");
    assert_body(get(corral, "/search?query=shoes"), "1:");
}

TEST_EACH(errors_at_the_end_of_a_large_response_are_found, 4) {
    Instance *corral = start("");
    const char *body =
        format("{\"data\": {\"a\": [%s1]}, \"errors\": [{}]}", repeated("1234567,", 130000));
    origin_answers(.headers = JSON, .body = body, .is_gzip = which % 2, .is_chunked = which / 2);
    for (int i = 0; i < 2; i++) {
        Message answer =
            ask(corral, "POST /graphql", JSON "Accept-Encoding: gzip\r\n", body_with_text(QUERY));
        ck_assert(answer.is_whole);
        assert_cache_status(answer, "graphql-errors");
    }
    assert_fetches(2);
}

TEST_EACH(a_response_in_a_coding_that_cannot_be_read_is_not_stored, 2) {
    Instance *corral = start(which ? "compress = off" : "");
    origin_answers(.headers = CACHEABLE "Content-Encoding: br\r\n", .body = "opaque");
    for (int i = 0; i < 2; i++)
        assert_body(
            ask(corral, "POST /graphql", JSON "Accept-Encoding: br\r\n", body_with_text(QUERY)),
            "opaque");
    assert_fetches(2);
}

static bool fail_once(Exchange *exchange, Reply *reply) {
    reply->body = exchange->number == 1 ? "{\"data\": null, \"errors\": [{}]}" : DATA;
    return true;
}

TEST(a_resolvers_error_reaches_one_client_of_a_herd) {
    Instance *corral = start("");
    origin_answers(.script = fail_once);
    Message *answers = herd_finish(herd_gather(ALONE(corral), 10, "/graphql?query=%7Ba%7D", ""));
    int failed = 0;
    for (int i = 0; i < 10; i++)
        failed += strcmp(answers[i].body, DATA) != 0;
    ck_assert_int_eq(failed, 1);
    assert_fetches(2);
}

static bool fail_twice_and_prefer_brotli(Exchange *exchange, Reply *reply) {
    if (strstr(header(exchange->request, "Accept-Encoding"), "br"))
        *reply = (Reply){200, .headers = JSON "Content-Encoding: br\r\n", .body = "opaque"};
    else
        reply->body = exchange->number <= 2 ? ERRORS : DATA;
    return true;
}

TEST(a_query_that_has_failed_is_stored_again_though_its_clients_accept_brotli) {
    Instance *corral = start("");
    const char *headers = JSON "Accept-Encoding: gzip, br\r\n";
    origin_answers(.script = fail_twice_and_prefer_brotli);
    for (int i = 0; i < 3; i++)
        ask(corral, "POST /graphql", headers, body_with_text(QUERY));
    assert_cache_status(ask(corral, "POST /graphql", headers, body_with_text(QUERY)), "; hit");
}

/* The request's last word is "Type:id", and the response holds that object. */
static bool return_object(Exchange *exchange, Reply *reply) {
    Text rest = text_of(strrchr(exchange->request.body, ' ') + 1);
    char *type = string_of(text_cut(&rest, ':'));
    reply->body = format("{\"data\": {\"a\": {\"__typename\": \"%s\", \"id\": \"%s\"}}}%500s", type,
                         string_of(text_cut(&rest, '}')), "");
    return true;
}

static bool is_fetched(const Instance *corral, const char *object) {
    int before = origin_count();
    post(corral, body_with_text(format("{ %s}", object)));
    return origin_count() > before;
}

TEST_EACH(a_route_can_have_mutations_purge_only_their_objects, 2) {
    RedisServer *redis = redis_start("");
    origin_answers(.script = return_object, .is_gzip = which);
    Instance **fleet = fleet_of(2, ROUTE "graphql_purge = objects");
    static const char *const objects[] = {"Post:1", "Post:2", "User:1"};
    static const struct {
        const char *object;
        bool purges[COUNT(objects)];
    } mutations[] = {{"Post:1", {true, false, false}}, {"Post:3", {true, true, false}}};
    for (size_t i = 0; i < COUNT(objects); i++) {
        ck_assert(is_fetched(fleet[0], objects[i]));
        redis_await_settled(redis);
        ck_assert(!is_fetched(fleet[1], objects[i]));
    }
    for (size_t turn = 0; turn < COUNT(mutations); turn++) {
        post(fleet[which], body_with_text(format("mutation { %s}", mutations[turn].object)));
        AWAIT(metric(fleet[0], "purges_total") == metric(fleet[1], "purges_total"));
        for (size_t i = 0; i < COUNT(objects); i++)
            ck_assert_int_eq(is_fetched(fleet[1], objects[i]), mutations[turn].purges[i]);
    }
}

TEST(a_mutation_that_says_too_little_purges_the_whole_endpoint) {
    Instance *corral = start("graphql_purge = objects");
    const char *user = "{\"data\": {\"a\": {\"__typename\": \"User\", \"id\": 1}}}";
    const char *post_1 = "{\"data\": {\"a\": {\"__typename\": \"Post\", \"id\": 1}}";
    const char *answers[] = {"{\"data\": {\"remove\": true}}",
                             format("%s, \"errors\": [{}]}", post_1),
                             format("%s%20000s}", post_1, "")};
    for (size_t i = 0; i < COUNT(answers); i++) {
        origin_answers(.body = user);
        assert_cache_status(post(corral, body_with_text(QUERY)), "stored");
        origin_answers(.body = answers[i]);
        assert_body(post(corral, body_with_text(MUTATION)), answers[i]);
    }
    origin_answers(.body = user);
    assert_cache_status(post(corral, body_with_text(QUERY)), "stored");
}

TEST(a_304_keeps_the_objects_of_its_entry) {
    Instance *corral = start("graphql_purge = objects");
    const char *target = "/graphql?query=%7Ba%7D";
    origin_answers(.headers = EXPIRED("") "ETag: \"1\"\r\n",
                   .body = "{\"data\": {\"a\": {\"__typename\": \"Post\", \"id\": 1}}}");
    get(corral, target);
    origin_answers(.headers = CACHEABLE "ETag: \"1\"\r\n");
    assert_cache_status(get(corral, target), "304");
    origin_answers(.script = return_object);
    post(corral, body_with_text("mutation { User:1}"));
    assert_cache_status(get(corral, target), "; hit");
    post(corral, body_with_text("mutation { Post:1}"));
    origin_answers(.body = DATA);
    assert_body(get(corral, target), DATA);
}

TEST(the_graphql_conf_keeps_users_apart_and_caches_only_queries) {
    origin_answers(.headers = JSON, .body = DATA);
    Instance *corral = instance_start(read_file(format("%s/conf/graphql.conf", project)));
    const char *users[] = {JSON, JSON "Authorization: ann\r\n", JSON "Authorization: bob\r\n"};
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT(users); i++) {
            assert_cache_status(ask(corral, "POST /graphql", users[i], body_with_both(QUERY)),
                                "stored");
            assert_cache_status(ask(corral, "POST /graphql", users[i], body_with_hash(QUERY)),
                                "; hit");
        }
        assert_cache_status(post(corral, body_with_text(MUTATION)), "not-a-query");
    }
    assert_fetches(8);
}
