/* Route options, and what the cache answers by itself. */
#include "test.h"

#include "harness/instance.h"
#include "harness/tokens.h"

#define GZIP "Accept-Encoding: br, gzip\r\n"
#define JSON "Content-Type: application/json\r\n"

TEST(conditionals_head_and_ranges_are_answered_from_the_cache) {
    origin_answers(.headers =
                       CACHEABLE "ETag: \"a\"\r\nLast-Modified: Tue, 01 Jan 2019 00:00:00 GMT\r\n",
                   .body = "0123456789");
    Instance *corral = instance_start("");
    ck_assert_str_eq(header(wire_read_head(begin(corral, "HEAD /", "", NULL)), "Content-Length"),
                     "10");
    assert_body(get(corral, "/"), "0123456789");
    assert_status(get_with(corral, "/", "If-None-Match: \"b\", W/\"a\"\r\n"), 304);
    assert_status(get_with(corral, "/", "If-Modified-Since: Wed, 02 Jan 2019 00:00:00 GMT\r\n"),
                  304);
    Message part = get_with(corral, "/", "Range: bytes=-3\r\nIf-Range: \"a\"\r\n");
    ck_assert_str_eq(part.body, "789");
    ck_assert_str_eq(header(part, "Content-Range"), "bytes 7-9/10");
    assert_body(get_with(corral, "/", "Range: bytes=-3\r\nIf-Range: \"b\"\r\n"), "0123456789");
    assert_status(get_with(corral, "/", "Range: bytes=10-\r\n"), 416);
    assert_status(get_with(corral, "/other", "Cache-Control: only-if-cached\r\n"), 504);
    assert_fetches(1);
}

TEST(a_passed_key_sends_its_range_to_the_origin) {
    origin_answers(.headers = "Cache-Control: no-store\r\n");
    Instance *corral = instance_start("");
    get(corral, "/");
    get_with(corral, "/", "Range: bytes=1-2\r\n");
    ck_assert_str_eq(header(origin_saw(), "Range"), "bytes=1-2");
}

TEST(query_options_shape_both_the_key_and_the_fetch) {
    Instance *corral = instance_start("ttl = 1m\nsort_query = on\ndrop_query = utm_*\n"
                                      "[route /kept]\nttl = 1m\nkeep_query = id");
    assert_body(get(corral, "/a?b=2&utm_source=x&a=1"), "1:");
    assert_has(origin_saw().head, "GET /a?a=1&b=2 ");
    assert_body(get(corral, "/a?a=1&b=2&utm_term=y"), "1:");
    assert_body(get(corral, "/kept?x=1&id=7"), "2:");
    assert_has(origin_saw().head, "GET /kept?id=7 ");
    purge_everywhere(corral, NULL, "{\"urls\": [\"/a?b=2&a=1\"]}");
    assert_body(get(corral, "/a?a=1&b=2"), "3:");
}

TEST(a_write_keeps_its_whole_query) {
    Instance *corral = instance_start("keep_query = page\nmethods = GET, POST");
    ask(corral, "DELETE /items?id=5", "", NULL);
    assert_has(origin_saw().head, "DELETE /items?id=5 ");
    ask(corral, "POST /graphql?id=5", JSON, "{\"query\": \"mutation { a }\"}");
    assert_has(origin_saw().head, "POST /graphql?id=5 ");
}

static Instance *start_below_v1(const char *conf) {
    return instance_with(.upstream = format("http://127.0.0.1:%d/v1", origin_port()), .conf = conf);
}

TEST(no_spelling_of_a_path_climbs_out_of_the_upstreams) {
    static const char *const cases[][2] = {
        {"/api/a//b%41", "/v1/a//b%41"},
        {"/api/a/../b", "/v1/b"},
        {"/api../b", "/v1/b"},
        {"/%61pi/%%32%65%%32%65/b", "/v1/%252e%252e/b"},
        {"/api..%2fb", NULL},
        {"/api..;/b", NULL},
        {"/api..\\b", NULL},
        {"/api/%2e%2e%2fb", NULL},
    };
    Instance *corral = start_below_v1("[route /api]\nstrip_prefix = on");
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_status(get(corral, cases[i][0]), cases[i][1] ? 200 : 400);
        if (cases[i][1])
            assert_has(origin_saw().head, format("GET %s ", cases[i][1]));
    }
}

TEST(a_redirect_to_the_origin_comes_back_through_corral) {
    static const char *const cases[][3] = {
        {"/api/a", "http://127.0.0.1:%d/v1/b/?c", "/api/b/?c"},
        {"/api/a", "/v1", "/api/"},
        {"/a", "http://127.0.0.1:%d/v1/b", "/b"},
        {"/a", "http://127.0.0.1:%d/v1//other.test", NULL},
        {"/a", "http://127.0.0.1:%d/v1/\t/other.test", NULL},
        {"/a", "http://127.0.0.1:%d/v1/api/b", NULL},
        {"/a", "http://127.0.0.1:%d/v10", NULL},
        {"/a", "https://127.0.0.1:%d/v1/b", NULL},
        {"/api/a", "//other.test/v1/b", NULL},
        {"/api/a", "b", NULL},
    };
    Instance *corral = start_below_v1("[route /api/]\nstrip_prefix = on");
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *sent = format(cases[i][1], origin_port());
        origin_answers(.status = 302, .headers = format("Location: %s\r\n", sent));
        ck_assert_str_eq(header(get(corral, cases[i][0]), "Location"),
                         cases[i][2] ? cases[i][2] : sent);
    }
}

TEST(keying_on_x_forwarded_for_keys_on_the_peer) {
    Instance *corral = instance_start("ttl = 1m\nkey_headers = X-Forwarded-For");
    assert_body(get(corral, "/"), "1:");
    ck_assert_str_eq(
        run("curl -sS --noproxy '*' --interface 127.0.0.2 127.0.0.1:%d", corral->port).output,
        "2:");
}

TEST(a_ttl_that_the_origin_overrules_is_explained) {
    origin_answers(.headers = "Cache-Control: no-cache\r\nETag: \"a\"\r\n");
    Instance *corral = instance_start("ttl = 1m");
    get(corral, "/");
    get(corral, "/");
    ck_assert_int_eq(count_of(instance_log(corral), "ignore_cache_control"), 1);
    assert_has(admin(corral, "/explain?url=/", NULL).body, "ignore_cache_control");
}

TEST(headers_are_set_and_removed_both_ways) {
    origin_answers(.headers = CACHEABLE "Server: old\r\nX-Mode: theirs\r\n");
    Instance *corral = instance_with(
            .prelude = "export API_KEY=s3cret",
            .conf = "set_request_header = X-Api-Key: ${API_KEY}\nremove_request_headers = Cookie\n"
                    "set_response_header = X-Mode: ours\nremove_response_headers = Server");
    for (int i = 0; i < 2; i++) {
        Message answer = get_with(corral, "/", "Cookie: a\r\nX-Api-Key: mine\r\n");
        assert_body(answer, "1:");
        assert_lacks(answer.head, "Server");
        assert_lacks(answer.head, "theirs");
        assert_has(answer.head, "X-Mode: ours");
    }
    ck_assert_str_eq(header(origin_saw(), "X-Api-Key"), "s3cret");
}

TEST(a_route_may_overrule_a_frameworks_defaults) {
    origin_answers(.headers = "Cache-Control: no-cache, private\r\nSet-Cookie: id=1\r\n");
    Instance *corral =
        instance_start("ttl = 1m\nignore_cache_control = on\n[route /both]\nttl = 1m\n"
                       "ignore_cache_control = on\nstrip_set_cookie = on");
    assert_cache_status(get(corral, "/"), "detail=set-cookie");
    assert_has(get(corral, "/both").head, "Set-Cookie");
    assert_lacks(get(corral, "/both").head, "Set-Cookie");
    assert_body(get(corral, "/both"), "2:");
    assert_has(ask(corral, "POST /both", "", "").head, "Set-Cookie");
}

TEST(strip_set_cookie_leaves_a_login_alone_and_replaces_no_session) {
    origin_answers(.status = 302, .headers = "Cache-Control: no-store\r\nSet-Cookie: id=1\r\n");
    Instance *corral = instance_start("[defaults]\nstrip_set_cookie = on\n"
                                      "[route /blind]\nremove_request_headers = Cookie");
    ck_assert_str_eq(header(get(corral, "/login"), "Set-Cookie"), "id=1");
    origin_answers(.headers = CACHEABLE "Set-Cookie: id=stranger\r\n");
    assert_lacks(get_with(corral, "/blind", "Cookie: id=1\r\n").head, "Set-Cookie");
}

TEST(a_range_of_items_goes_to_the_origin) {
    Instance *corral = instance_start("ttl = 1m");
    get(corral, "/");
    assert_body(get_with(corral, "/", "Range: items=10-19\r\n"), "2:");
    ck_assert_str_eq(header(origin_saw(), "Range"), "items=10-19");
    assert_body(get(corral, "/"), "1:");
}

static bool weaken_etag_for_gzip(Exchange *exchange, Reply *reply) {
    reply->is_gzip = strstr(header(exchange->request, "Accept-Encoding"), "gzip");
    reply->headers = reply->is_gzip ? CACHEABLE "ETag: W/\"v1\"\r\n" : CACHEABLE "ETag: \"v1\"\r\n";
    return true;
}

TEST(a_plain_client_gets_the_plain_bodys_own_etag) {
    origin_answers(.script = weaken_etag_for_gzip, .body = repeated("text ", 100));
    Instance *corral = instance_start("");
    ck_assert_str_eq(header(get_with(corral, "/", GZIP), "Vary"), "Accept-Encoding");
    assert_cache_status(get_with(corral, "/", GZIP), "hit");
    for (int i = 0; i < 2; i++)
        ck_assert_str_eq(header(get(corral, "/"), "ETag"), "\"v1\"");
    assert_cache_status(get_with(corral, "/", GZIP), "hit");
    assert_fetches(2);
}

TEST(a_search_over_max_body_purges_no_other) {
    Instance *corral = instance_start("ttl = 1m\nmethods = GET, POST\nmax_body = 1KB");
    assert_body(ask(corral, "POST /search", "", "shoes"), "1:shoes");
    assert_status(ask(corral, "POST /search", "", repeated("x", 2000)), 200);
    assert_body(ask(corral, "POST /search", "", "shoes"), "1:shoes");
}

TEST(links_to_the_origin_come_back_through_corral) {
    const char *links =
        "<%s/a?page=2,3>; rel=next; title=\"</v1/x>\", <https://other.test/v1/>, <%s/b>, <";
    const char *origin = format("http://127.0.0.1:%d/v1", origin_port());
    origin_answers(.headers = format(CACHEABLE "Link: %s\r\n", format(links, origin, "/v1")));
    Instance *corral = start_below_v1("[route GET /api/]\nstrip_prefix = on");
    for (int i = 0; i < 2; i++)
        ck_assert_str_eq(header(get(corral, "/api/a"), "Link"), format(links, "/api", "/api"));
}

TEST(a_slow_clock_at_the_origin_is_logged_once_and_stops_nothing) {
    origin_answers(.headers = CACHEABLE "Date: Tue, 01 Jan 2019 00:00:00 GMT\r\n");
    Instance *corral = instance_start("");
    get(corral, "/a");
    get(corral, "/b");
    assert_cache_status(get(corral, "/a"), "hit");
    ck_assert_int_eq(count_of(instance_log(corral), "behind ours"), 1);
}

TEST(a_write_purges_its_routes_list_on_every_instance) {
    Instance **fleet =
        fleet_of(2, "[defaults]\nttl = 1m\n[route GET /p/{id}/reviews]\ntags = p-{id}\n"
                    "[route PUT /p/{id}]\non_write_purge = /p?*, p-{id}");
    static const char *const urls[] = {"/p?page=2", "/p/7/reviews", "/p/8/reviews"};
    for (int i = 0; i < 6; i++)
        assert_body(get(fleet[i / 3], urls[i % 3]), format("%d:", i % 3 + 1));
    assert_lacks(get(fleet[1], urls[1]).head, "p-7");
    ask(fleet[0], "PUT /p/7", "", "");
    AWAIT(metric(fleet[1], "purges_total") == metric(fleet[0], "purges_total"));
    assert_body(get(fleet[1], urls[0]), "5:");
    assert_body(get(fleet[1], urls[1]), "6:");
    assert_body(get(fleet[1], urls[2]), "3:");
}

TEST_EACH(tags_may_come_in_any_header_and_be_passed_on, 2) {
    origin_answers(.headers = CACHEABLE "xkey: a b\r\nSurrogate-Key: c\r\nCorral-Tags: d\r\n");
    Instance *corral = instance_start(format("tag_headers = XKey\npass_tags = %d", which));
    get(corral, "/");
    purge_everywhere(corral, NULL, "{\"tags\": [\"d\"]}");
    Message hit = get(corral, "/");
    assert_body(hit, "1:");
    ck_assert_str_eq(header(hit, "xkey"), which ? "a b" : "");
    ck_assert_str_eq(header(hit, "Surrogate-Key"), which ? "c" : "");
    assert_lacks(hit.head, "Corral-Tags");
    purge_everywhere(corral, NULL, "{\"tags\": [\"b\"]}");
    assert_body(get(corral, "/"), "2:");
}

TEST(not_found_has_a_lifetime_of_its_own) {
    origin_answers(.status = 404);
    Instance *corral = instance_start("ttl = 1m\n[route /kept]\nnot_found_ttl = 1m");
    assert_cache_status(get(corral, "/"), "detail=status");
    get(corral, "/kept");
    assert_cache_status(get(corral, "/kept"), "hit");
}

TEST(routes_pick_by_host_and_longest_prefix) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral =
        instance_start("[route /api/]\nstrip_prefix = on\n[route /api/live]\nbypass = on\n"
                       "[route shop.test/]\npass_host = on");
    get(corral, "/api/a?b");
    assert_has(origin_saw().head, "GET /a?b ");
    assert_cache_status(get(corral, "/api/live/1"), "fwd=bypass");
    assert_body(get_with(corral, "/api/a?b", "Host: other.test\r\n"), "1:");
    assert_body(get_with(corral, "/api/a?b", "Host: Shop.test:81\r\n"), "3:");
    ck_assert_str_eq(header(origin_saw(), "Host"), "shop.test:81");
    assert_body(get_with(corral, "/api/a?b", "Host: shop.test:82\r\n"), "4:");
}

TEST(a_route_may_let_clients_force_a_revalidation) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("allow_client_no_cache = on");
    get(corral, "/");
    assert_body(get_with(corral, "/", "Cache-Control: no-cache\r\n"), "2:");
    assert_body(get(corral, "/"), "2:");
}

TEST(a_cached_post_is_keyed_by_body_and_type_and_is_no_write) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("methods = GET, POST");
    get(corral, "/");
    assert_body(ask(corral, "POST /", JSON, "{}"), "2:{}");
    assert_body(ask(corral, "POST /", "Content-Type: text/plain\r\n", "{}"), "3:{}");
    Wire *wire = begin(corral, "POST /", JSON "Transfer-Encoding: chunked\r\n", NULL);
    wire_send(wire, "1\r\n{\r\n1\r\n}\r\n0\r\n\r\n");
    assert_body(wire_finish(wire), "2:{}");
    assert_body(get(corral, "/"), "1:");
}

static char *unzipped(Message message) {
    FILE *file = fopen("body.gz", "we");
    fwrite(message.body, 1, message.size, file);
    fclose(file);
    return run("gzip -dc body.gz").output;
}

TEST_EACH(one_fetch_serves_gzip_and_plain_clients, 4) {
    const char *text = repeated("some words ", which / 2 ? 100000 : 100);
    origin_answers(.headers = CACHEABLE JSON "ETag: \"a\"\r\n", .body = text, .is_gzip = which % 2);
    Instance *corral = instance_start("");
    Herd zipped = herd_gather(ALONE(corral), 1, "/", GZIP);
    Message plain = herd_finish(herd_gather(ALONE(corral), 1, "/", ""))[0];
    herd_finish(zipped);
    assert_body(plain, text);
    assert_lacks(plain.head, "Content-Encoding");
    Message gzip;
    AWAIT(*header(gzip = get_with(corral, "/", GZIP), "Content-Encoding"));
    ck_assert(strcmp(unzipped(gzip), text) == 0);
    ck_assert_str_ne(header(gzip, "ETag"), header(plain, "ETag"));
    ck_assert_str_eq(header(gzip, "Vary"), "Accept-Encoding");
    ck_assert_str_eq(header(plain, "Vary"), "Accept-Encoding");
    assert_status(get_with(corral, "/", format(GZIP "If-None-Match: %s\r\n", header(gzip, "ETag"))),
                  304);
    assert_status(get_with(corral, "/", format("If-None-Match: %s\r\n", header(plain, "ETag"))),
                  304);
    assert_fetches(1);
}

TEST(a_gzip_download_is_not_resumed_with_plain_bytes) {
    origin_answers(.headers = CACHEABLE JSON "Last-Modified: Tue, 01 Jan 2019 00:00:00 GMT\r\n",
                   .size = 5000);
    Instance *corral = instance_start("");
    const char *resume = "Range: bytes=100-\r\nIf-Range: Tue, 01 Jan 2019 00:00:00 GMT\r\n";
    get(corral, "/");
    assert_status(get_with(corral, "/", resume), 206);
    assert_status(get_with(corral, "/", format(GZIP "%s", resume)), 200);
}

TEST(no_transform_and_unknown_codings_are_left_alone) {
    Instance *corral = instance_start("");
    origin_answers(.headers = "Cache-Control: max-age=60, no-transform\r\n" JSON, .size = 5000);
    get_with(corral, "/fixed", GZIP);
    assert_pattern(get_with(corral, "/fixed", GZIP), 5000);
    origin_answers(.headers = CACHEABLE JSON "Content-Encoding: br\r\n", .size = 5000);
    get_with(corral, "/br", GZIP);
    assert_pattern(get_with(corral, "/br", GZIP), 5000);
    assert_fetches(2);
}

static bool zip_if_asked(Exchange *exchange, Reply *reply) {
    reply->is_gzip = strstr(header(exchange->request, "Accept-Encoding"), "gzip");
    return true;
}

TEST(decompression_is_bounded) {
    const char *text = repeated("0", 3 << 20);
    origin_answers(.headers = CACHEABLE, .body = text, .script = zip_if_asked);
    Instance *corral = instance_start("[cache]\nmax_object = 1MB");
    get_with(corral, "/", GZIP);
    assert_body(get(corral, "/"), text);
    ck_assert_int_lt(metric(corral, "cache_stored_bytes"), 1 << 20);
}

/* The worked files of conf/, with the tests' origin as their upstream. */
static Instance *start_worked(const char *name) {
    return instance_with(.conf = read_file(format("%s/conf/%s.conf", project, name)),
                         .prelude =
                             "export RATES_API_KEY=s3cret SHOP_JWT_SECRET='" TOKEN_SECRET "'");
}

TEST(the_catalogue_conf_shares_pages_and_keeps_carts_apart) {
    Instance *corral = start_worked("catalogue");
    AWAIT(metric(corral, "cache_entries") == 1);
    assert_cache_status(get(corral, "/products/trending"), "hit");
    assert_body(get_with(corral, "/products/1?utm_source=a", "Cookie: _ga=1\r\n"), "2:");
    assert_body(get_with(corral, "/products/1", "Cookie: id=ann\r\n"), "2:");
    assert_body(get_with(corral, "/cart", "Cookie: id=ann\r\n"), "3:id=ann");
    assert_body(get_with(corral, "/cart", "Cookie: id=bob\r\n"), "4:id=bob");
    assert_body(ask(corral, "PUT /products/1", "Authorization: ann\r\n", ""), "5:ann");
    assert_cache_status(get(corral, "/products/1"), "miss");
}

TEST(the_per_user_conf_gives_each_token_its_own_entries) {
    Instance *corral = start_worked("per-user");
    for (int i = 0; i < 2; i++) {
        assert_body(get_with(corral, "/api/me", "Authorization: ann\r\n"), "1:ann");
        assert_body(get_with(corral, "/api/me", "Authorization: bob\r\n"), "2:bob");
    }
    ask(corral, "PUT /api/me", "Authorization: ann\r\n", "");
    assert_body(get_with(corral, "/api/me", "Authorization: ann\r\n"), "4:ann");
}

static const char *shopper(const char *name, int tenant) {
    return bearer_of(format("{'iss':'https://id.example.com','aud':'shop','sub':'%s','tenant':%d}",
                            name, tenant));
}

TEST(the_shop_conf_shares_by_user_and_by_tenant_and_follows_writes) {
    static const struct {
        const char *target, *for_colleague, *for_stranger, *after_write;
    } pages[] = {{"/products?page=2", "hit", "hit", "miss"},  {"/products/1", "hit", "hit", "miss"},
                 {"/products/1/stock", "hit", "hit", "miss"}, {"/products/2", "hit", "hit", "hit"},
                 {"/prices/1", "hit", "miss", "miss"},        {"/orders", "miss", "miss", "hit"}};
    origin_answers(.headers = "Cache-Control: max-age=600\r\n");
    Instance *corral = start_worked("shop");
    for (size_t i = 0; i < COUNT(pages); i++) {
        const char *target = pages[i].target;
        get_with(corral, target, shopper("ann", 1));
        assert_cache_status(get_with(corral, target, shopper("bob", 1)), pages[i].for_colleague);
        assert_cache_status(get_with(corral, target, shopper("eve", 2)), pages[i].for_stranger);
    }
    ask(corral, "PUT /products/1", shopper("eve", 2), "new");
    for (size_t i = 0; i < COUNT(pages); i++)
        assert_cache_status(get_with(corral, pages[i].target, shopper("ann", 1)),
                            pages[i].after_write);
}

TEST(the_third_party_conf_adds_the_key_and_spares_the_quota) {
    origin_answers(.headers = "Cache-Control: no-store\r\nSet-Cookie: id=1\r\n");
    Instance *corral = start_worked("third-party");
    assert_body(get(corral, "/rates/latest?b=1&a=2"), "1:Bearer s3cret");
    assert_has(origin_saw().head, "GET /latest?a=2&b=1 ");
    assert_cache_status(get(corral, "/rates/latest?a=2&b=1"), "hit");
    ck_assert_int_eq(metric(corral, "upstream_slots"), 4);
}
