/* Which route a request takes, and what a write on it purges. */
#include "unit/fixtures.h"

#include "cache/invalidation.h"
#include "route/mapping.h"
#include "route/match.h"

TEST(the_most_specific_route_wins) {
    const Config *config = config_with(
        "[route /a/{id}]\n[route GET /a/{id}]\n[route /a/new]\n[route /a/{id}/stock]\n"
        "[route /a/{id}/*]\n[route /a/]\n[route /a/{$}]\n[route /{any}/7/x]\n[route /{any}/x]\n"
        "[route PUT,DELETE /b]\n[route shop.test/a]\n[route POST shop.testing/]");
    static const char *const cases[][4] = {
        {"GET", "", "/a/7", "GET /a/{id}"},
        {"HEAD", "", "/a/7/", "GET /a/{id}"},
        {"PUT", "", "/a/7", "/a/{id}"},
        {"GET", "", "/a/newest", "/a/new"},
        {"GET", "", "/a/ne", "GET /a/{id}"},
        {"GET", "", "/a/7/stock/", "/a/{id}/stock"},
        {"GET", "", "/a/7/stocks", "/a/{id}/*"},
        {"GET", "", "/a/7/x", "/a/{id}/*"},
        {"GET", "", "/c/7/x", "/{any}/7/x"},
        {"GET", "", "/a/", "/a/{$}"},
        {"GET", "", "/a", "/"},
        {"PUT", "", "/b/x", "PUT,DELETE /b"},
        {"GET", "", "/b/x", "/{any}/x"},
        {"GET", "shop.test", "/a/7", "shop.test/a"},
        {"GET", "shop.test", "/b/x", "/{any}/x"},
        {"GET", "shop.tes", "/a/7", "GET /a/{id}"},
        {"GET", "shop.testing", "/a/7", "GET /a/{id}"},
        {"OPTIONS", "", "*", "default"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_text(
            route_find(config, text_of(cases[i][0]), text_of(cases[i][1]), text_of(cases[i][2]))
                ->section.name,
            cases[i][3]);
}

/* The rule as the manual gives it: a digit for each step from the left, so that the greatest wins.
 * Empty if the route does not match. */
static const char *rank_of(const Route *route, const char *path) {
    const char *rank = "";
    for (const char *pattern = route->path.at; *pattern;) {
        bool is_placeholder = *pattern == '{';
        if (is_placeholder ? !*path : *pattern != *path)
            return "";
        rank = format("%s%d", rank, is_placeholder ? 2 : 3);
        pattern += is_placeholder ? strcspn(pattern, "/") : 1;
        path += is_placeholder ? strcspn(path, "/") : 1;
    }
    if (route->path_kind == PATH_IS_PREFIX)
        return format("%s1", rank);
    return !*path ? format("%s4", rank) : strcmp(path, "/") == 0 ? format("%s34", rank) : "";
}

static const char *random_route(void) {
    const char *name = "";
    for (int i = random_below(3); i >= 0; i--)
        name = format("%s/%s", name,
                      (const char *[]){"a", "b", "ab", format("{p%d}", i)}[random_below(4)]);
    return format("[route %s%s]\n", name, random_below(3) ? "" : "/*");
}

TEST(any_path_gets_the_route_that_ranks_highest) {
    static const char *const parts[] = {"a", "b", "a/", "b/", "ab/"};
    int checked = 0;
    for (int round = 0; round < 100; round++) {
        const char *conf = "[upstream a]\nurl = http://a\n[route /]\n";
        for (int i = 0; i < 8; i++)
            conf = format("%s%s", conf, random_route());
        Buffer errors = {0};
        Config *config = config_parse(&(ConfigSource){0}, text_of(conf), &errors);
        REQUIRE(config || strstr(buffer_string(&errors), "ties with"), "%s", errors.at);
        for (int i = 0; config && i < 30; i++, checked++) {
            const char *path = format("/%s", random_text(parts, COUNT(parts), 5));
            const Route *found = route_find(config, TEXT("GET"), TEXT(""), text_of(path));
            for (size_t j = 0; j + 1 < config->route_count; j++)
                REQUIRE(strcmp(rank_of(found, path), rank_of(config->routes[j], path)) >= 0,
                        "%s took %s in:\n%s", path, found->section.name.at, conf);
        }
        config_release(config);
        buffer_free(&errors);
    }
    ck_assert_int_gt(checked, 1000);
}

/* What becomes of a stored GET of `url` after the write. */
static Use use_after(const char *conf, const char *url, const char *method, const char *target,
                     const char *body, int status) {
    const Config *config = config_with(conf);
    Cache *cache = cache_of(1 << 20);
    CacheRequest *read = request_of(config, format("http://shop.test%s", url), "");
    put(cache, read, "Cache-Control: max-age=60\r\n", 1);
    Buffer list = {0};
    Fields none = fields_of("");
    invalidation_add_write(&list,
                           call_of(config, method, format("http://shop.test%s", target), "", body),
                           status, &none);
    cache_purge(cache, buffer_text(&list), 0);
    buffer_free(&list);
    return use_at(cache, read, NOW);
}

TEST(a_write_purges_what_its_route_lists_and_nothing_else) {
    const char *conf =
        "[route GET /p/{id}/reviews]\ntags = product-{id}\n[route PUT /p/{id}]\n"
        "on_write_purge = /p?*, /p/{id}/stock, product-{id}, /find?p={id}, /files/{id}/*";
    static const struct {
        const char *written, *read;
        bool is_purged;
    } cases[] = {
        {"/p/7", "/p/7", true},
        {"/p/7", "/p", true},
        {"/p/7", "/p/?page=2", true},
        {"/p/7/", "/p/7/stock/", true},
        {"/p/%37", "/p/7/reviews?page=2", true},
        {"/p/7", "/files/7/a", true},
        {"/p/7", "/p/8", false},
        {"/p/7", "/p/70/reviews", false},
        {"/p/7", "/files/70/a", false},
        {"/p/a@b", "/p/a%40b/stock", true},
        {"/p/a%2cb", "/p/a,b/stock", true},
        {"/p/a%2cb", "/p/a,b/reviews", true},
        {"/p/auth0|1", "/p/auth0|1/stock", true},
        {"/p/auth0%7c1", "/files/auth0|1/a", true},
        {"/p/o'b@x", "/p/o'b%40x/stock", true},
        {"/p/a:b%3Ac", "/p/a:b%3Ac/stock", true},
        {"/p/!$(),:@", "/p/%21%24%28%29%2C%3A%40/stock", true},
        {"/p/%21%24%28%29%2C%3A%40", "/p/!%24()%2C%3A%40/stock", true},
        {"/p/a%20b", "/find?p=a+b", true},
        {"/p/a%20b", "/find?p=a%20b", true},
        {"/p/a+b", "/find?p=a+b", false},
        {"/p/a%2Fb", "/find?p=a/b", true},
        {"/p/a%2Fb", "/files/a/b/c", false},
        {"/p/a&b", "/find?p=a%26b", true},
        {"/p/a&b", "/find?p=a&b", false},
        {"/p/*", "/p/7/stock", false},
        {"/p/7", "/p/x%20product-7/reviews", false},
        {"/p/7", "/p/x,product-7/reviews", false},
        {"/p/a%0d%0ab", "/p/a%0D%0Ab/reviews", true},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        ck_assert_msg(use_after(conf, cases[i].read, "PUT", cases[i].written, "", 200) ==
                          (cases[i].is_purged ? USE_NONE : USE_FRESH),
                      "%s after %s", cases[i].read, cases[i].written);
    ck_assert(use_after(conf, "/p", "PUT", "/p/7", "", 0) == USE_NONE);
    ck_assert(use_after(conf, "/p", "PUT", "/p/7", "", 403) == USE_FRESH);
}

TEST_EACH(a_write_purges_each_spelling_of_a_path_that_has_a_pattern, 3) {
    const char *conf = format("[route %s/p/{id}]", (const char *[]){"", "GET ", "PUT "}[which]);
    static const char *const same[][2] = {
        {"/p/7/", "/p/7"}, {"/p/7", "/p/7/"}, {"/p/a%40b", "/p/a@b"}, {"/p/7?notify=1", "/p/7"}};
    for (size_t i = 0; i < COUNT(same); i++)
        ck_assert_msg(use_after(conf, same[i][1], "PUT", same[i][0], "", 200) == USE_NONE,
                      "%s after %s", same[i][1], same[i][0]);
    ck_assert(use_after(conf, "/p/70", "PUT", "/p/7", "", 200) == USE_FRESH);
}

TEST(a_write_that_fails_with_a_5xx_only_expires) {
    Buffer list = {0};
    Fields none = fields_of("");
    invalidation_add_write(
        &list, call_of(config_with("on_write_purge = a, /b*"), "PUT", "/", "", ""), 503, &none);
    Text rest = buffer_text(&list);
    ck_assert_uint_eq(purge_count(rest), 3);
    for (Purge purge; purge_next(&rest, &purge);)
        ck_assert(purge.mode == PURGE_EXPIRE);
    buffer_free(&list);
}

TEST(a_write_purges_its_url_whichever_route_holds_the_entry) {
    static const char *const confs[] = {
        "[route GET /a]\nsort_query = on", "[route PUT /a]\nsort_query = on",
        "[route GET shop.test/a]",         "[route PUT shop.test/a]",
        "[route GET /a]\npass_host = on",  "[route PUT /a]\npass_host = on"};
    for (size_t i = 0; i < COUNT(confs); i++) {
        ck_assert(use_after(confs[i], "/a?y&x", "PUT", "/a?y&x", "", 204) == USE_NONE);
        ck_assert(use_after(format("%s\n[route PUT /b]\non_write_purge = /a?*", confs[i]), "/a?y&x",
                            "PUT", "/b", "", 204) == USE_NONE);
    }
    ck_assert(use_after("", "/a?access_token=x", "PUT", "/a?access_token=%78", "", 204) ==
              USE_NONE);
}

TEST_EACH(a_mutation_purges_the_queries_that_go_by_get, 2) {
    const char *conf = which ? "methods = GET, POST" : "";
    const char *url = "/api?query=%7Ba%7D";
    ck_assert(use_after(conf, url, "POST", "/api", "{\"query\": \"mutation { a }\"}", 200) ==
              USE_NONE);
    ck_assert(use_after(conf, url, "POST", "/api", "{\"name\": \"a\"}", 200) == USE_FRESH);
}

static bool is_write_unread(const Config *config, const char *url) {
    CacheRequest request;
    Request http = {.method = TEXT("POST"),
                    .target = text_of(url),
                    .fields = fields_of(""),
                    .body_size = 1 << 20};
    cache_request_read(&request, config, &http, &(Buffer){0});
    ck_assert(request.bypass == REASON_REQUEST_BODY);
    return cache_request_is_write(&request, request.bypass);
}

TEST(a_body_over_max_body_is_a_write_only_where_graphql_is_spoken) {
    const Config *config = config_with("methods = GET, POST\nttl = 1m");
    cache_request_examine(call_of(config, "POST", "/api", "", "{\"query\": {\"match\": 1}}"));
    ck_assert(!is_write_unread(config, "/api"));
    ck_assert(is_write_unread(config, "/graphql"));
    cache_request_examine(call_of(config, "POST", "/api", "", "{\"query\": \"{ a }\"}"));
    ck_assert(is_write_unread(config, "/api"));
}

TEST(each_rule_passes_or_refuses_only_what_it_names) {
    const Config *config = config_with(
        "bypass_headers = X-Preview\nbypass_cookies = draft_*\nbypass_query = live\n"
        "keep_cookies = id\nkeep_query = page\nrefuse_writes = on\nmethods = GET, OPTIONS");
    static const struct {
        const char *method, *url, *block;
        Reason bypass;
    } cases[] = {
        {"GET", "/?alive=1", "Cookie: a=draft_1\r\nRange: Bytes=1-2\r\n", REASON_NONE},
        {"GET", "/", "x-preview: 1\r\n", REASON_BYPASS_RULE},
        {"GET", "/", "Cookie: a=1; draft_7=1\r\n", REASON_BYPASS_RULE},
        {"GET", "/?page=1&%6cive", "", REASON_BYPASS_RULE},
        {"GET", "/", "Range: items=10-19\r\n", REASON_RANGE_UNIT},
        {"HEAD", "/", "Range: 10-19\r\n", REASON_RANGE_UNIT},
        {"DELETE", "/?live", "", REASON_WRITE_REFUSED},
        {"POST", "/", "", REASON_WRITE_REFUSED},
        {"GET", "/", "X-HTTP-Method-Override: DELETE\r\n", REASON_WRITE_REFUSED},
        {"OPTIONS", "/", "Origin: a\r\n", REASON_METHOD},
        {"OPTIONS", "/", "Origin: a\r\nAccess-Control-Request-Method: PUT\r\n", REASON_NONE},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        ck_assert_msg(call_of(config, cases[i].method, cases[i].url, cases[i].block, "")->bypass ==
                          cases[i].bypass,
                      "%s %s %s", cases[i].method, cases[i].url, cases[i].block);
}

TEST(a_location_is_mapped_however_it_spells_the_origin) {
    static const char *const cases[][3] = {
        {"http://api:80", "http://api/a", "/a"},
        {"http://api", "http://API:80/a?b", "/a?b"},
        {"https://api:443/v1", "https://api/v1/a", "/a"},
        {"https://api", "https://api:443", "/"},
        {"http://api:9000", "//api:9000/a", "/a"},
        {"http://api:9000", "https://api:9000/a", NULL},
        {"http://[::1]", "http://[::1]:80/a", "/a"},
        {"http://api", "https://api/a", NULL},
        {"http://api", "http://api:8080/a", NULL},
        {"http://api", "http://api.example/a", NULL},
        {"http://api", "http://api:80@example/a", NULL},
        {"http://api:9000", "http://api/a", NULL},
        {"http://api:9000", "ws://api:9000/a", NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const Config *config = config_of(format("[upstream default]\nurl = %s\n", cases[i][0]));
        Buffer url = {0};
        bool is_mapped =
            mapping_add_client_url(&url, request_of(config, "/", "")->route, text_of(cases[i][1]));
        ck_assert_msg(is_mapped == (cases[i][2] != NULL), "%s", cases[i][1]);
        assert_text(buffer_text(&url), is_mapped ? cases[i][2] : "");
        buffer_free(&url);
    }
}
