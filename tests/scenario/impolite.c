/* Origins that change their minds, and requests that must reach them as they were sent. */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

#define PUBLIC "Cache-Control: public, max-age=600\r\n"
#define JSON "Content-Type: application/json\r\n"

static bool is_explained_as(const Instance *corral, const char *url, const char *headers,
                            const char *part) {
    return strstr(
        admin(corral, "/explain", format("{\"url\": \"%s\", \"headers\": [%s]}", url, headers))
            .body,
        part);
}

TEST_EACH(a_url_that_turns_cacheable_is_cached_by_a_fleet, 2) {
    Instance *corral = fleet_of(1, "")[0];
    const char *cookie = which ? "Cookie: a\r\n" : "";
    for (int i = 0; i < 100; i++) {
        const char *url = format("/%d", i);
        origin_answers(.status = which ? 503 : 200,
                       .headers = CACHEABLE "Cache-Control: no-store\r\nSet-Cookie: a\r\n");
        for (int failures = 0; failures <= which; failures++)
            get_with(corral, url, cookie);
        origin_answers(.headers = PUBLIC, .body = "good");
        assert_body(get_with(corral, url, cookie), "good");
        assert_cache_status(get_with(corral, url, cookie), "hit");
    }
}

static bool narrow_vary_on_304(Exchange *exchange, Reply *reply) {
    reply->headers = *header(exchange->request, "If-None-Match")
                         ? PUBLIC "ETag: \"a\"\r\nVary: Accept\r\n"
                         : EXPIRED(", public") "ETag: \"a\"\r\nVary: Accept, Authorization\r\n";
    return true;
}

TEST(a_304_never_narrows_vary) {
    origin_answers(.script = narrow_vary_on_304);
    Instance **fleet = fleet_of(2, "");
    get_with(fleet[0], "/", "Authorization: ann\r\n");
    assert_cache_status(get_with(fleet[0], "/", "Authorization: ann\r\n"), "fwd-status=304");
    assert_body(get_with(fleet[0], "/", "Authorization: bob\r\n"), "3:bob");
    assert_body(get(fleet[1], "/"), "4:");
    assert_body(get_with(fleet[1], "/", "Authorization: ann\r\n"), "1:ann");
}

static bool confirm_another_version(Exchange *exchange, Reply *reply) {
    if (!*header(exchange->request, "If-None-Match"))
        return true;
    wire_send(exchange->wire, "HTTP/1.1 304 Not Modified\r\nConnection: close\r\n%s\r\n",
              reply->headers);
    return false;
}

TEST(a_304_with_another_etag_renews_nothing) {
    origin_answers(.headers = EXPIRED("") "ETag: \"a\"\r\n", .body = "old");
    Instance *corral = instance_start("");
    get(corral, "/");
    origin_answers(.headers = CACHEABLE "ETag: \"b\"\r\n", .body = "new",
                   .script = confirm_another_version);
    assert_body(get(corral, "/"), "new");
    assert_body(get(corral, "/"), "new");
    assert_fetches(3);
}

TEST(a_refused_token_loses_its_own_entry) {
    origin_answers(.headers = EXPIRED(""));
    Instance *corral = instance_start("key_headers = Authorization\nstale_while_revalidate = 10m");
    get_with(corral, "/", "Authorization: Bearer ann\r\n");
    origin_answers(.status = 401);
    assert_status(get_with(corral, "/", "Authorization: Bearer ann\r\n"), 200);
    AWAIT(metric(corral, "cache_entries") == 0);
    assert_status(get_with(corral, "/", "Authorization: Bearer ann\r\n"), 401);
}

static const Reply after_soft_purge[] = {
    {.status = 401}, {.status = 403}, {.status = 404}, {.headers = "Cache-Control: private\r\n"}};

TEST_EACH(a_softly_purged_entry_is_gone_after_a_refresh_that_is_refused,
          2 * COUNT(after_soft_purge)) {
    const char *cookie = which % 2 ? "Cookie: id=1\r\n" : "";
    origin_answers(.headers = PUBLIC, .body = "old");
    Instance *corral = instance_start("");
    get(corral, "/");
    purge_everywhere(corral, NULL, "{\"urls\": [\"/\"], \"soft\": true}");
    origin_set(after_soft_purge[which / 2]);
    assert_body(get_with(corral, "/", cookie), "old");
    AWAIT(metric(corral, "cache_entries") == 0);
    ck_assert_str_ne(get_with(corral, "/", cookie).body, "old");
}

static bool rotate_session(Exchange *exchange, Reply *reply) {
    if (exchange->number > 1 && *header(exchange->request, "Cookie"))
        reply->headers = "Set-Cookie: id=next\r\n";
    return true;
}

TEST_EACH(no_background_fetch_spends_a_session, 3) {
    origin_answers(.headers = which == 2
                                  ? EXPIRED(", stale-while-revalidate=600") "Vary: Cookie\r\n"
                                  : EXPIRED(", public, stale-while-revalidate=600"),
                   .script = rotate_session);
    Instance *corral = instance_start(which == 1 ? "key_cookies = id" : "");
    get_with(corral, "/", "Cookie: id=first\r\n");
    Message second = get_with(corral, "/", "Cookie: id=first\r\n");
    AWAIT(origin_count() == 2);
    ck_assert_str_eq(header(origin_saw(), "Cookie"), which ? "id=first" : "");
    ck_assert_str_eq(header(second, "Set-Cookie"), which ? "id=next" : "");
}

static bool is_untraced(Message fetch) {
    return strstr(fetch.head, "GET /traced ") && !strcasestr(fetch.head, "traceparent");
}

TEST(a_timer_replays_no_secret_and_no_trace) {
    origin_answers(.headers = "Cache-Control: max-age=1\r\n");
    Instance *corral = instance_start("refresh_beta = 0");
    get(corral, "/once");
    while (!is_explained_as(corral, "/once", "", "needs revalidation"))
        get(corral, "/?access_token=secret");
    ck_assert_int_eq(metric(corral, "timed_refreshes_total"), 0);

    /* Every client sends a trace, so only a refresh that drops it can come without one. The demand
     * goes on, or the timer might lapse. */
    AWAIT(get_with(corral, "/traced", "traceparent: 00-1-2-01\r\n").status == 200 &&
          metric(corral, "timed_refreshes_total") > 0 && is_untraced(origin_saw()));
}

TEST(a_signed_request_reaches_the_origin_as_it_was_signed) {
    const char *signature = "Authorization: AWS4-HMAC-SHA256 Signature=1\r\n";
    origin_answers(.headers = PUBLIC);
    Instance *corral = instance_start("");
    assert_status(wire_read_head(begin(corral, "HEAD /head", signature, NULL)), 200);
    assert_has(origin_saw().head, "HEAD /head ");
    get_with(corral, "/part", format("%sRange: bytes=0-0\r\n", signature));
    ck_assert_str_eq(header(origin_saw(), "Range"), "bytes=0-0");
    get_with(corral, "/whole", format("%sAccept-Encoding: br, gzip\r\n", signature));
    ck_assert_str_eq(header(origin_saw(), "Accept-Encoding"), "br, gzip");
}

static const char *const graphql_errors[] = {
    "{\"errors\": [{\"message\": \"once\"}]}",
    "{\"data\": {\"a\": null}, \"errors\": [{\"message\": \"once\"}]}",
    "{\"data\": {\"a\": null}, \"\\u0065rrors\": [{\"message\": \"once\"}]}",
};

TEST_EACH(a_graphql_response_with_errors_is_never_stored, 2 * COUNT(graphql_errors)) {
    const char *query = "{\"query\": \"{ a }\"}";
    const char *good = "{\"data\": {\"errors\": [1]}}";
    Instance *corral = instance_start("ttl = 1m\nmethods = GET, POST");
    origin_answers(.headers = JSON, .body = format("%s%500s", graphql_errors[which / 2], ""),
                   .is_gzip = which % 2);
    assert_cache_status(ask(corral, "POST /api", JSON "Accept-Encoding: gzip\r\n", query),
                        "graphql-errors");
    assert_cache_status(get(corral, "/api?query=%7Ba%7D"), "graphql-errors");
    origin_answers(.headers = JSON, .body = good);
    assert_body(ask(corral, "POST /api", JSON, query), good);
    assert_cache_status(ask(corral, "POST /api", JSON, query), "hit");
}

TEST_EACH(stale_stands_in_only_for_graphql_errors_without_data, 2) {
    Instance *corral = instance_start("");
    origin_answers(.headers = EXPIRED(""), .body = "{\"data\": {}}");
    get(corral, "/graphql?query=%7Ba%7D");
    origin_answers(.headers = CACHEABLE, .body = graphql_errors[which]);
    assert_body(get(corral, "/graphql?query=%7Ba%7D"),
                which ? graphql_errors[which] : "{\"data\": {}}");
}

static bool keep_html_private(Exchange *exchange, Reply *reply) {
    reply->headers = strstr(header(exchange->request, "Accept"), "html")
                         ? "Cache-Control: private\r\nVary: Accept, Cookie\r\n"
                         : CACHEABLE "Vary: Accept, Cookie\r\n";
    return true;
}

TEST_EACH(a_private_variant_does_not_stop_the_others_from_coalescing, 2) {
    origin_answers(.script = keep_html_private);
    RedisServer *redis = which ? redis_start("") : NULL;
    Instance **fleet = which ? fleet_of(2, "") : ALONE(instance_start(""));
    get_with(fleet[0], "/", "Accept: text/html\r\n");
    if (redis)
        redis_await_settled(redis);
    Message *answers = herd_finish(herd_gather(fleet, 20, "/", "Accept: application/json\r\n"));
    for (int i = 0; i < 20; i++)
        assert_body(answers[i], "2:");
    assert_body(get_with(fleet[0], "/", "Accept: text/html\r\n"), "3:");
}

TEST(a_public_url_that_fails_is_spared_by_clients_with_cookies) {
    origin_answers(.headers = PUBLIC);
    Instance *corral = instance_start("");
    get(corral, "/");
    purge_everywhere(corral, NULL, "{\"urls\": [\"/\"]}");
    origin_answers(.status = 503);
    Message *answers = herd_finish(herd_gather(ALONE(corral), 200, "/", "Cookie: visitor=%d\r\n"));
    for (int i = 0; i < 200; i++)
        assert_status(answers[i], 503);
    assert_fetches(3);
}

TEST(a_fetch_is_timed_to_the_end_of_its_body) {
    origin_answers(.headers = CACHEABLE, .body = "slow");
    Instance *corral = instance_start("");
    origin_hold(HOLD_BODY);
    Wire *wire = begin_get(corral, "/");
    Message answer = wire_read_head(wire);
    usleep(300 * 1000); /* an origin that must really be slow */
    origin_release();
    wire_read_body(wire, &answer);
    AWAIT(metric(corral, "cache_entries") == 1);
    const char *member = strstr(admin(corral, "/explain?url=/", NULL).body, "\"fetch_seconds\":");
    ck_assert(strtod(strchr(member, ':') + 1, NULL) >= 0.3);
}

TEST(a_borrower_of_a_language_leaves_the_timer_to_its_owner) {
    origin_answers(
            .headers =
                "Cache-Control: max-age=30\r\nVary: Accept-Language\r\nContent-Language: de\r\n");
    Instance *corral = instance_start("refresh_beta = 0");
    get_with(corral, "/", "Accept-Language: de\r\n");
    for (Time end = clock_now() + SECOND / 2; clock_now() < end;)
        assert_body(get_with(corral, "/", "Accept-Language: de, en;q=0.5\r\n"), "1:de");
    ck_assert(!is_explained_as(corral, "/", "\"Accept-Language: de\"", "by timer"));
    instance_reload(corral, "refresh_beta = 0\nrefresh_lead = 27s");
    AWAIT(get_with(corral, "/", "Accept-Language: de\r\n").status == 200 &&
          metric(corral, "timed_refreshes_total"));
    AWAIT(origin_count() == 2);
    ck_assert_str_eq(header(origin_saw(), "Accept-Language"), "de");
}

TEST(a_range_from_the_start_of_a_cold_chunked_body_streams) {
    origin_answers(.headers = CACHEABLE, .body = "firstlater", .is_chunked = true);
    Instance *corral = instance_start("");
    origin_hold(HOLD_BODY);
    Wire *wire = begin(corral, "GET /", "Range: bytes=0-\r\n", NULL);
    assert_status(wire_read_head(wire), 200);
    assert_has(string_of(wire_take(wire, 100)), "first");
    wire_reset(wire);
}

static bool compress_if_asked(Exchange *exchange, Reply *reply) {
    reply->is_gzip = strstr(header(exchange->request, "Accept-Encoding"), "gzip");
    return true;
}

/* Python's requests, for one, sends these two headers together. */
#define PART_OR_GZIP "Range: bytes=2-4\r\nAccept-Encoding: gzip\r\n"

TEST_EACH(a_client_never_gets_a_piece_of_what_the_origin_compressed_for_it, 2) {
    origin_answers(.headers = which ? CACHEABLE "Accept-Ranges: bytes\r\nVary: Accept-Encoding\r\n"
                                    : CACHEABLE,
                   .body = repeated("0123456789", 50), .script = compress_if_asked);
    Instance *corral = instance_start("");
    ck_assert_str_eq(get_with(corral, "/cold", PART_OR_GZIP).body, "234");
    size_t whole = get_with(corral, "/", "Accept-Encoding: gzip\r\n").size;
    Message answer = get_with(corral, "/", PART_OR_GZIP);
    assert_status(answer, 200);
    ck_assert_uint_eq(answer.size, whole);
    ck_assert_str_eq(get_with(corral, "/", "Range: bytes=2-4\r\n").body, "234");
    assert_fetches(2);
}

TEST(a_file_that_is_kept_compressed_has_ranges) {
    origin_answers(.headers = CACHEABLE "Accept-Ranges: bytes\r\n", .body = repeated("a", 500),
                   .is_gzip = true);
    Message answer = get_with(instance_start(""), "/", PART_OR_GZIP);
    assert_status(answer, 206);
    ck_assert_str_eq(header(answer, "Content-Encoding"), "gzip");
}

TEST(max_forwards_is_heeded) {
    Instance *corral = instance_start("");
    assert_status(ask(corral, "OPTIONS /", "Max-Forwards: 0\r\n", NULL), 200);
    assert_status(ask(corral, "TRACE /", "Max-Forwards: 0\r\n", NULL), 405);
    assert_fetches(0);
    ask(corral, "OPTIONS /", "Max-Forwards: 3\r\n", NULL);
    ck_assert_str_eq(header(origin_saw(), "Max-Forwards"), "2");
    get_with(corral, "/", "Max-Forwards: 0\r\n");
    ck_assert_str_eq(header(origin_saw(), "Max-Forwards"), "0");
}

TEST(the_client_that_asked_gets_its_cookie_with_a_decoded_body) {
    const char *text = repeated("some words ", 100000);
    origin_answers(.headers = CACHEABLE JSON "Set-Cookie: id=1\r\n", .body = text, .is_gzip = true);
    Instance *corral = instance_start("strip_set_cookie = on");
    Message first = get(corral, "/");
    assert_body(first, text);
    ck_assert_str_eq(header(first, "Set-Cookie"), "id=1");
    assert_lacks(get(corral, "/").head, "Set-Cookie");
}
