/* Other spellings of the faults in impolite.c, writes.c and sharing.c. */
#include "test.h"

#include "harness/instance.h"

#define PUBLIC "Cache-Control: public, max-age=600\r\n"
#define GZIP "Accept-Encoding: gzip\r\n"

/* Answers every conditional request with a 304 whose fields are the reply's. */
static bool confirm_anything(Exchange *exchange, Reply *reply) {
    if (!strstr(exchange->request.head, "\r\nIf-"))
        return true;
    wire_send(exchange->wire, "HTTP/1.1 304 Not Modified\r\nConnection: close\r\n%s\r\n",
              reply->headers);
    return false;
}

TEST(no_304_gives_one_users_body_to_another) {
    static const char *const renewals[] = {"", "Vary:\r\n", "Vary: Accept\r\nVary: Origin\r\n",
                                           "Vary: X-Whoever\r\n", "Connection: Vary\r\n"};
    Instance *corral = instance_start("");
    for (size_t i = 0; i < COUNT(renewals); i++) {
        const char *url = format("/%zu", i);
        origin_answers(.headers = EXPIRED("") "ETag: \"a\"\r\nVary: Accept\r\nVary: x-who\r\n");
        get_with(corral, url, "X-Who: ann\r\n");
        origin_answers(.headers = format(PUBLIC "%s", renewals[i]), .script = confirm_anything);
        assert_cache_status(get_with(corral, url, "X-Who: ann\r\n"), "fwd-status=304");
        assert_has(get_with(corral, url, "X-Who: bob\r\n").body, "bob");
        assert_lacks(get(corral, url).body, "ann");
    }
}

TEST(a_304_that_forbids_sharing_is_obeyed) {
    static const char *const renewals[] = {CACHEABLE "Set-Cookie: id=ann\r\n",
                                           "Cache-Control: private, max-age=600\r\n",
                                           CACHEABLE "Vary: *\r\n", CACHEABLE "Vary: X-Who\r\n"};
    Instance *corral = instance_start("");
    for (size_t i = 0; i < COUNT(renewals); i++) {
        const char *url = format("/%zu", i);
        origin_answers(.headers = EXPIRED("") "ETag: \"a\"\r\n", .body = "old");
        get(corral, url);
        origin_answers(.headers = renewals[i], .script = confirm_anything);
        assert_body(get_with(corral, url, "X-Who: ann\r\n"), "old");
        origin_answers(.headers = CACHEABLE, .body = "new");
        assert_body(get_with(corral, url, "X-Who: bob\r\n"), "new");
    }
}

TEST(no_304_gives_gzip_to_a_plain_client) {
    static const char *const renewals[] = {"Set-Cookie: id=1\r\n", "Cache-Control: private\r\n",
                                           "Cache-Control: max-age=600, no-transform\r\n"};
    const char *text = repeated("text ", 100);
    Instance *corral = instance_start("");
    for (size_t i = 0; i < COUNT(renewals); i++) {
        const char *url = format("/%zu", i);
        origin_answers(.headers = EXPIRED("") "ETag: \"a\"\r\n", .body = text, .is_gzip = true);
        get_with(corral, url, GZIP);
        origin_answers(.headers = renewals[i], .body = text, .script = confirm_anything);
        Message answer = get(corral, url);
        assert_lacks(answer.head, "Content-Encoding");
        assert_body(answer, text);
    }
}

TEST(a_304_about_another_version_renews_nothing_whatever_the_validator) {
    static const char *const validators[][2] = {
        {"ETag: W/\"a\"", "ETag: W/\"b\""},
        {"ETag: \"a\"", "ETag: \"A\""},
        {"Last-Modified: Tue, 01 Jan 2019 00:00:00 GMT", "ETag: \"b\""},
        {"Last-Modified: Tue, 01 Jan 2019 00:00:00 GMT",
         "Last-Modified: Mon, 31 Dec 2018 00:00:00 GMT"}};
    Instance *corral = instance_start("");
    for (size_t i = 0; i < COUNT(validators); i++) {
        const char *url = format("/%zu", i);
        origin_answers(.headers = format(EXPIRED("") "%s\r\n", validators[i][0]), .body = "old");
        get(corral, url);
        origin_answers(.headers = format(CACHEABLE "%s\r\n", validators[i][1]), .body = "new",
                       .script = confirm_anything);
        assert_body(get(corral, url), "new");
    }
}

static bool vary_only_for_a_site(Exchange *exchange, Reply *reply) {
    const char *site = header(exchange->request, "Origin");
    reply->headers =
        *site ? format(PUBLIC "Vary: Origin\r\nAccess-Control-Allow-Origin: %s\r\n", site) : PUBLIC;
    return true;
}

TEST_EACH(cors_is_right_when_vary_comes_only_with_an_origin, 3) {
    origin_answers(.script = vary_only_for_a_site);
    Instance *corral = instance_start("");
    for (int i = which; i < which + 6; i++) {
        const char *site = (const char *[]){"", "https://a.test", "null"}[i % 3];
        Message answer = get_with(corral, "/", *site ? format("Origin: %s\r\n", site) : "");
        ck_assert_str_eq(header(answer, "Access-Control-Allow-Origin"), site);
    }
}

static const struct {
    const char *conf, *vary, *credential;
    int status;
} revocations[] = {{"key_headers = X-Api-Key", "", "X-Api-Key: k\r\n", 403},
                   {"", "Vary: Authorization\r\n", "Authorization: Bearer k\r\n", 401},
                   {"", "Vary: X-User-Id\r\n", "X-User-Id: 1\r\n", 403},
                   {"", "", "", 401}};

TEST_EACH(a_refusal_ends_the_stale_window_however_the_entry_is_keyed, COUNT(revocations)) {
    const char *credential = revocations[which].credential;
    const char *url = *credential ? "/" : "/?api_key=k";
    origin_answers(.headers = format(EXPIRED(", stale-while-revalidate=600") "%s",
                                     revocations[which].vary));
    Instance *corral = instance_start(revocations[which].conf);
    get_with(corral, url, credential);
    origin_answers(.status = revocations[which].status);
    assert_status(get_with(corral, url, credential), 200);
    AWAIT(metric(corral, "refresh_failures_total") == 1);
    assert_status(get_with(corral, url, credential), revocations[which].status);
}

TEST(only_a_range_of_bytes_is_cut_from_the_cache) {
    static const char *const ranges[] = {"0-9", "rows=0-9", "Items=5-", "entries=:5:5"};
    Instance *corral = instance_start("ttl = 1m");
    for (size_t i = 0; i < 2 * COUNT(ranges); i++) {
        Message part = get_with(corral, "/", format("Range: %s\r\n", ranges[i / 2]));
        assert_body(part, format("%d:", origin_count()));
        ck_assert_str_eq(header(origin_saw(), "Range"), ranges[i / 2]);
        ck_assert_str_ne(get(corral, "/").body, part.body);
    }
}

TEST(a_head_with_any_signature_stays_a_head) {
    static const char *const signed_heads[][2] = {
        {"/a", "X-Signature: 1\r\n"}, {"/b", "Authorization: Digest response=1\r\n"},
        {"/c", "DPoP: 1\r\n"},        {"/d?X-Amz-Signature=1", ""},
        {"/e?sv=1&sig=1", ""},        {"/f?hmac=1", ""},
        {"/g?t=1&sign=1", ""}};
    Instance *corral = instance_start("ttl = 1m");
    for (size_t i = 0; i < COUNT(signed_heads); i++) {
        const char *line = format("HEAD %s", signed_heads[i][0]);
        assert_status(wire_read_head(begin(corral, line, signed_heads[i][1], NULL)), 200);
        assert_has(origin_saw().head, line);
    }
}

/* The origin's ETags for gzip and for plain. NULL if it never compresses. */
static const char *const etags[][2] = {
    {"\"v1-gzip\"", "\"v1\""}, {"\"v1\"", "\"v1\""}, {NULL, "\"v1\""}, {"\"v2\"", "\"v1\""}};
static int etag_style;

static bool check_if_match(Exchange *exchange, Reply *reply) {
    const char *const *own = etags[etag_style];
    const char *wanted = header(exchange->request, "If-Match");
    reply->is_gzip = own[0] && strstr(header(exchange->request, "Accept-Encoding"), "gzip");
    reply->headers =
        format(CACHEABLE "Content-Type: text/plain\r\nETag: %s\r\n%s", own[!reply->is_gzip],
               etag_style == 3 ? "Vary: Accept-Encoding\r\n" : "");
    reply->status = *wanted && strcmp(wanted, own[!reply->is_gzip]) != 0 ? 412 : 200;
    return true;
}

TEST_EACH(the_etag_of_any_hit_works_in_a_write, COUNT(etags)) {
    etag_style = which;
    origin_answers(.script = check_if_match, .body = repeated("text ", 1000));
    Instance *corral = instance_start("");
    for (int i = 0; i < 4; i++) {
        const char *url = format("/%d", i);
        const char *writer = i % 2 ? GZIP : "";
        get_with(corral, url, i / 2 ? GZIP : "");
        Message read;
        AWAIT(strstr(header(read = get_with(corral, url, writer), "Cache-Status"), "hit") &&
              !*writer == !*header(read, "Content-Encoding"));
        const char *condition = format("%sIf-Match: %s\r\n", writer, header(read, "ETag"));
        REQUIRE(ask(corral, format("PUT %s", url), condition, "x").status == 200, "%d: %s", i,
                origin_saw().head);
    }
}

static bool weaken_when_compressing(Exchange *exchange, Reply *reply) {
    reply->is_gzip = strstr(header(exchange->request, "Accept-Encoding"), "gzip");
    reply->headers = reply->is_gzip ? CACHEABLE "ETag: W/\"1\"\r\nVary: Accept-Encoding, X-Who\r\n"
                                    : CACHEABLE "ETag: \"1\"\r\nVary: X-Who\r\n";
    return true;
}

TEST(gzip_and_plain_clients_do_not_hide_each_others_variants) {
    const char *body = repeated("text ", 100);
    origin_answers(.script = weaken_when_compressing, .body = body);
    Instance *corral = instance_start("");
    for (int i = 0; i < 3; i++) {
        assert_has(get_with(corral, "/", GZIP "X-Who: ann\r\n").head, "ETag: W/");
        assert_body(get_with(corral, "/", "X-Who: bob\r\n"), body);
    }
    ck_assert_int_eq(origin_count(), 2);
}

TEST(strip_set_cookie_spares_whatever_is_not_stored) {
    static const Reply unstored[] = {
        {.headers = "Cache-Control: private\r\nSet-Cookie: id=1\r\n"},
        {.status = 401, .headers = "Set-Cookie: id=1\r\n"},
        {.status = 303, .headers = "Location: /\r\nSet-Cookie: id=1\r\n"},
        {.headers = CACHEABLE "Vary: *\r\nSet-Cookie: id=1\r\n"}};
    Instance *corral = instance_start("ttl = 1m\nstrip_set_cookie = on");
    for (size_t i = 0; i < 2 * COUNT(unstored); i++) {
        origin_set(unstored[i / 2]);
        ck_assert_str_eq(header(get(corral, format("/%zu", i / 2)), "Set-Cookie"), "id=1");
        ck_assert_str_eq(header(ask(corral, "POST /login", "", "x"), "Set-Cookie"), "id=1");
    }
}

TEST(surrogate_control_decides_what_is_stored) {
    static const struct {
        const char *headers;
        bool is_stored;
    } cases[] = {{"Surrogate-Control: max-age=60\r\n", true},
                 {CACHEABLE "Surrogate-Control: content=\"ESI/1.0\"\r\n", true},
                 {CACHEABLE "Surrogate-Control: NO-STORE\r\n", false},
                 {CACHEABLE "Surrogate-Control: max-age=0\r\n", false},
                 {"Cache-Control: private\r\nSurrogate-Control: max-age=60\r\n", false},
                 {"CDN-Cache-Control: no-store\r\nSurrogate-Control: max-age=60\r\n", false}};
    Instance *corral = instance_start("");
    for (size_t i = 0; i < COUNT(cases); i++) {
        origin_answers(.headers = cases[i].headers);
        const char *first = get(corral, format("/%zu", i)).body;
        REQUIRE(!strcmp(first, get(corral, format("/%zu", i)).body) == cases[i].is_stored, "%s",
                cases[i].headers);
    }
}

TEST(no_answer_links_to_the_origin_whether_stored_or_not) {
    const char *origin = format("http://127.0.0.1:%d", origin_port());
    origin_answers(.headers = format("Link: <%s/a>; rel=next\r\nLink: <%s?p=2>; rel=last\r\n"
                                     "Content-Location: %s/b\r\n",
                                     origin, origin, origin));
    Instance *corral = instance_start("");
    assert_lacks(get(corral, "/").head, origin);
    assert_lacks(get_with(corral, "/", "Range: items=0-9\r\n").head, origin);
    assert_lacks(ask(corral, "POST /", "", "x").head, origin);
}

TEST(a_failed_write_leaves_no_stale_window_on_any_instance) {
    static const char *const methods[] = {"POST", "PATCH", "DELETE"};
    Instance **fleet = fleet_of(2, "stale_while_revalidate = 10m");
    for (size_t i = 0; i < COUNT(methods); i++) {
        const char *url = format("/%zu", i);
        origin_answers(.headers = CACHEABLE, .body = "old");
        get(fleet[0], url);
        get(fleet[1], url);
        origin_answers(.status = (const int[]){500, 503, 507}[i]);
        ask(fleet[0], format("%s %s", methods[i], url), "", "x");
        origin_answers(.headers = CACHEABLE, .body = "new");
        AWAIT(metric(fleet[1], "purges_total") >= metric(fleet[0], "purges_total"));
        assert_body(get(fleet[1], url), "new");
        assert_body(get(fleet[0], url), "new");
    }
}

TEST(a_soft_purge_ends_with_any_answer_that_cannot_be_stored) {
    static const Reply answers[] = {{.status = 410},
                                    {.status = 302, .headers = "Location: /login\r\n"},
                                    {.headers = "Cache-Control: no-store\r\n"},
                                    {.headers = CACHEABLE "Set-Cookie: id=2\r\n"}};
    Instance *corral = instance_start("");
    for (size_t i = 0; i < 2 * COUNT(answers); i++) {
        const char *url = format("/%zu", i);
        const char *token = i % 2 ? "Authorization: Bearer ann\r\n" : "";
        origin_answers(.headers = PUBLIC, .body = "old");
        get(corral, url);
        purge_everywhere(corral, NULL, format("{\"urls\": [\"%s\"], \"soft\": true}", url));
        origin_set(answers[i / 2]);
        assert_body(get_with(corral, url, token), "old");
        AWAIT(metric(corral, "cache_entries") == 0);
    }
}

TEST_EACH(a_copy_that_is_purged_during_its_refetch_stands_in_for_no_failure, 2) {
    origin_answers(.headers = EXPIRED(", stale-if-error=600"), .body = "old");
    Instance *corral = instance_start("");
    get(corral, "/");
    origin_set(which ? (Reply){.status = 503} : (Reply){.raw = "nonsense\r\n\r\n"});
    Herd herd = herd_gather(ALONE(corral), 1, "/", "");
    purge_everywhere(corral, NULL, "{\"urls\": [\"/\"]}");
    assert_status(herd_finish(herd)[0], which ? 503 : 502);
}

static bool send_the_users_file(Exchange *exchange, Reply *reply) {
    reply->body = header(exchange->request, "Cookie");
    return confirm_anything(exchange, reply);
}

/* These are the headers of Express's sendFile, whose ETag is the file's size and time. */
TEST_EACH(public_with_no_lifetime_shares_no_users_file, 2) {
    origin_answers(.headers = "Cache-Control: public, max-age=0\r\nETag: W/\"6-1\"\r\n",
                   .script = send_the_users_file);
    Instance *corral = instance_start(which ? "min_ttl = 1m" : "");
    assert_body(get_with(corral, "/report", "Cookie: id=ann\r\n"), "id=ann");
    assert_body(get_with(corral, "/report", "Cookie: id=bob\r\n"), "id=bob");
}

TEST_EACH(a_date_confirms_a_copy_only_if_its_second_was_over, 2) {
    const char *headers = format("Cache-Control: no-cache\r\n"
                                 "Last-Modified: Tue, 01 Jan 2019 00:00:00 GMT\r\n"
                                 "Date: Tue, 01 Jan 2019 00:0%d:00 GMT\r\n",
                                 which);
    Instance *corral = instance_start("");
    origin_answers(.headers = headers, .body = "old");
    get(corral, "/");
    origin_answers(.headers = headers, .body = "new", .script = confirm_anything);
    assert_body(get(corral, "/"), which ? "old" : "new");
}

TEST_EACH(a_move_or_a_copy_purges_its_destination, 3) {
    origin_answers(.headers = CACHEABLE, .body = "old");
    Instance *corral = instance_start("");
    get(corral, "/b");
    origin_answers(.headers = CACHEABLE, .body = "new");
    const char *line = (const char *[]){"MOVE /a", "COPY /a", "POST /a"}[which];
    assert_status(ask(corral, line, "Destination: /b\r\n", ""), 200);
    assert_body(get(corral, "/b"), which < 2 ? "new" : "old");
}
