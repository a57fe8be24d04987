/* Nobody gets someone else's answer. */
#include "test.h"

#include "harness/instance.h"

static void assert_each_has_its_own(Instance **fleet, const char *name) {
    for (int round = 0; round < 2; round++) {
        Message *answers =
            herd_finish(herd_gather(fleet, 20, "/me", format("%s: user-%%d\r\n", name)));
        for (int i = 0; i < 20; i++)
            ck_assert_str_eq(strchr(answers[i].body, ':'), format(":user-%d", i));
    }
}

static const char *const unshareable[] = {
    "Cache-Control: private, max-age=60\r\n",
    "Cache-Control: no-store\r\n",
    "Cache-Control: no-cache\r\n",
    "Cache-Control: max-age=0\r\n",
    "Cache-Control: public, max-age=60\r\nSet-Cookie: id=1\r\n",
    "Cache-Control: max-age=60\r\nVary: *\r\n",
};

TEST_EACH(a_personal_answer_goes_only_to_who_asked, 2 * COUNT(unshareable)) {
    origin_answers(.headers = unshareable[which / 2]);
    assert_each_has_its_own(fleet_of(2, "ttl = 1m"), which % 2 ? "Cookie" : "X-Who");
}

TEST(an_answer_without_a_lifetime_is_not_shared_and_the_log_says_so_once) {
    Instance *corral = instance_start("");
    assert_each_has_its_own(ALONE(corral), "X-Who");
    assert_cache_status(get(corral, "/"), "detail=no-lifetime");
    ck_assert_int_eq(count_of(instance_log(corral), "ttl = 1m"), 1);
}

TEST_EACH(no_route_setting_lifts_the_rule_on_credentials, 3) {
    origin_answers(.headers = which ? "" : CACHEABLE);
    const char *conf =
        (const char *[]){"", "ttl = 1m", "ttl = 1m\nignore_cache_control = on"}[which];
    Instance **fleet = fleet_of(2, conf);
    get(fleet[0], "/me");
    assert_each_has_its_own(fleet, "Authorization");
    assert_cache_status(get_with(fleet[0], "/me", "X-Api-Key: k\r\n"), "detail=credentials");
    assert_body(get(fleet[1], "/me"), "1:");
}

TEST(a_public_answer_is_shared_with_credentials) {
    origin_answers(.headers = "Cache-Control: public, max-age=60\r\n", .body = "all");
    herd_finish(herd_gather(fleet_of(2, ""), 20, "/", "Cookie: user-%d\r\n"));
    assert_fetches(1);
}

TEST_EACH(keying_on_one_credential_shares_nothing_of_another, 2) {
    origin_answers(.headers = which ? CACHEABLE : "Cache-Control: private\r\n");
    assert_each_has_its_own(fleet_of(2, "key_headers = Authorization\nttl = 1m"), "Cookie");
}

TEST_EACH(a_keyed_or_varied_credential_gives_a_cache_for_each_user, 3) {
    origin_answers(.headers = which == 2 ? CACHEABLE "Vary: Cookie\r\n" : CACHEABLE);
    Instance **fleet =
        fleet_of(2, (const char *[]){"key_headers = Cookie", "key_cookies = id", ""}[which]);
    for (int i = 0; i < 2; i++) {
        assert_body(get_with(fleet[i], "/", "Cookie: id=ann\r\n"), "1:id=ann");
        assert_body(get_with(fleet[i], "/", "Cookie: id=bob\r\n"), "2:id=bob");
    }
}

TEST(personal_passes_do_not_stop_anonymous_clients_from_coalescing) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("");
    get_with(corral, "/", "Cookie: a\r\n");
    herd_finish(herd_gather(ALONE(corral), 20, "/", ""));
    assert_fetches(2);
}

TEST_EACH(a_cold_herd_makes_one_fetch_for_each_variant, 2) {
    static const char *const languages[] = {"en", "de", "fr"};
    origin_answers(.headers = CACHEABLE "Vary: Accept-Language\r\n");
    Instance **fleet = which ? fleet_of(3, "") : ALONE(instance_start(""));
    Herd herds[3];
    for (int i = 0; i < 3; i++)
        herds[i] = herd_gather(fleet, 30, "/", format("Accept-Language: %s\r\n", languages[i]));
    origin_release();
    origin_hold(HOLD_HEAD);
    AWAIT(origin_count() == 3);
    for (int i = 0; i < 3; i++) {
        Message *answers = herd_finish(herds[i]);
        for (int j = 0; j < 30; j++)
            ck_assert_str_eq(strchr(answers[j].body, ':') + 1, languages[i]);
    }
    assert_fetches(3);
}

TEST_EACH(two_bodies_that_differ_in_their_last_byte_never_cross, 2) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("methods = GET, POST\nmax_body = 64KB");
    const char *start = repeated("x", which ? 70000 : 60000);
    for (int i = 0; i < 4; i++) {
        const char *body = format("%s%d", start, i % 2);
        ck_assert(strcmp(strchr(ask(corral, "POST /", "", body).body, ':') + 1, body) == 0);
    }
    assert_fetches(which ? 4 : 2);
}

TEST(a_withheld_field_goes_only_to_the_client_that_asked) {
    origin_answers(.headers = "Cache-Control: max-age=60, private=\"X-Mine\"\r\nX-Mine: 1\r\n");
    Instance *corral = instance_start("");
    ck_assert_str_eq(header(get(corral, "/"), "X-Mine"), "1");
    Message second = get(corral, "/");
    assert_body(second, "1:");
    ck_assert_str_eq(header(second, "X-Mine"), "");
}

TEST(a_stranger_cannot_tell_the_origin_where_it_is) {
    Instance *corral = instance_start("");
    get_with(
        corral, "/",
        "Host: evil.test\r\nX-Forwarded-Host: evil.test\r\nForwarded: host=evil.test\r\n"
        "X_Forwarded_Host: evil.test\r\nX-Forwarded-For: evil.test\r\nX-Real-IP: evil.test\r\n");
    assert_lacks(origin_saw().head, "evil.test");
    ck_assert_str_eq(header(origin_saw(), "X-Forwarded-For"), "127.0.0.1");
}

TEST(what_a_trusted_proxy_says_is_passed_on_and_keyed) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral =
        instance_start("[server]\ntrusted_proxies = 127.0.0.0/8\naccess_log = access");
    assert_body(get_with(corral, "/", "X-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Host: a\r\n"),
                "1:");
    ck_assert_str_eq(header(origin_saw(), "X-Forwarded-For"), "192.0.2.1, 127.0.0.1");
    assert_body(get_with(corral, "/", "X-Forwarded-For: 192.0.2.2\r\nX-Forwarded-Host: a\r\n"),
                "1:");
    assert_body(get_with(corral, "/", "X-Forwarded-Host: b\r\n"), "2:");
    AWAIT(strstr(read_file("access"), "\"client\":\"192.0.2.2\""));
}

TEST(dot_segments_get_no_other_routes_policy) {
    Instance *corral = instance_start("[route /public/]\nttl = 1m");
    for (int i = 1; i <= 4; i++) {
        const char *target = i <= 2 ? "/public/../admin" : "/public/..%2Fadmin";
        assert_body(get(corral, target), format("%d:", i));
        assert_has(origin_saw().head, target);
    }
}

TEST(requests_that_mean_something_else_bypass_the_cache) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("");
    get(corral, "/");
    assert_body(ask(corral, "GET /", "", "body"), "2:body");
    assert_body(get_with(corral, "/", "X-HTTP-Method-Override: DELETE\r\n"), "3:");
    assert_body(get_with(corral, "/", "X-Original-URL: /admin\r\n"), "4:");
    assert_body(get_with(corral, "/", "Cache-Control: no-cache\r\n"), "1:");
}

TEST_EACH(a_user_named_by_a_gateway_keeps_their_answer, 3) {
    const char *name = (const char *[]){"X-User-Id", "Remote-User", "Client-Cert"}[which];
    Instance *corral = instance_start("ttl = 1m");
    assert_body(get_with(corral, "/", format("%s: ann\r\n", name)), "1:");
    assert_body(get_with(corral, "/", format("%s: bob\r\n", name)), "2:");
    assert_body(get_with(corral, "/", "X-CSRF-Token: a\r\nIdempotency-Key: a\r\n"), "3:");
    assert_body(get(corral, "/"), "3:");
}

static bool allow_its_origin(Exchange *exchange, Reply *reply) {
    const char *site = header(exchange->request, "Origin");
    reply->headers =
        *site ? format(CACHEABLE "Access-Control-Allow-Origin: %s\r\n", site) : CACHEABLE;
    return true;
}

TEST(each_site_gets_the_cors_header_that_the_origin_would_give_it) {
    origin_answers(.script = allow_its_origin);
    Instance *corral = instance_start("");
    for (int i = 0; i < 6; i++) {
        const char *site = (const char *[]){"", "https://a.test", "https://b.test"}[i % 3];
        Message answer = get_with(corral, "/", *site ? format("Origin: %s\r\n", site) : "");
        ck_assert_str_eq(header(answer, "Access-Control-Allow-Origin"), site);
    }
    assert_fetches(3);
}

TEST(preflights_are_cached_by_what_they_ask) {
    static const char *const preflights[] = {
        "Origin: a\r\nAccess-Control-Request-Method: PUT\r\n",
        "Origin: b\r\nAccess-Control-Request-Method: PUT\r\n",
        "Origin: a\r\nAccess-Control-Request-Method: DELETE\r\n",
        "Origin: a\r\nAccess-Control-Request-Method: PUT\r\nAccess-Control-Request-Headers: x\r\n"};
    Instance *corral = instance_start("ttl = 1m\nmethods = GET, OPTIONS");
    for (int i = 0; i < 8; i++)
        assert_body(ask(corral, "OPTIONS /", preflights[i % 4], NULL), format("%d:", i % 4 + 1));
    assert_has(origin_saw().head, "OPTIONS / ");
    assert_body(get_with(corral, "/", "Origin: a\r\n"), "5:");
}

TEST(no_hit_bears_the_first_clients_request_id) {
    origin_answers(.headers = CACHEABLE "X-Request-Id: first-id\r\nX-Correlation-Id: 1\r\n"
                                        "X-Debug: id=first-id\r\nX-Frame-Options: SAMEORIGIN\r\n");
    Instance *corral = instance_start("");
    Message first = get_with(corral, "/", "X-Request-Id: first-id\r\nX-Trace-Id: SAMEORIGIN\r\n");
    ck_assert_int_eq(count_of(first.head, "first-id"), 2);
    Message hit = get(corral, "/");
    assert_body(hit, "1:");
    assert_lacks(hit.head, "first-id");
    assert_lacks(hit.head, "X-Correlation-Id");
    assert_has(hit.head, "X-Frame-Options");
}

TEST(a_token_that_the_origin_hands_out_goes_only_to_who_asked) {
    origin_answers(.headers = "Authorization: Bearer anns\r\nX-Auth-Token: anns\r\n"
                              "X-Refresh-Token: anns\r\nMcp-Session-Id: anns\r\n"
                              "X-Next-Page-Token: 2\r\n");
    Instance *corral = instance_start("ttl = 1m");
    ck_assert_int_eq(count_of(get(corral, "/").head, "anns"), 4);
    Message hit = get(corral, "/");
    assert_body(hit, "1:");
    assert_lacks(hit.head, "anns");
    assert_has(hit.head, "X-Next-Page-Token: 2");
}

TEST(keep_cookies_hides_the_rest_from_the_origin_and_the_cache) {
    Instance *corral = instance_start("ttl = 1m\nkeep_cookies = id\nkey_cookies = id");
    assert_body(get_with(corral, "/", "Cookie: _ga=1; id=ann; b=2\r\n"), "1:id=ann");
    assert_body(get_with(corral, "/", "Cookie: id=ann; _ga=2\r\n"), "1:id=ann");
    assert_body(get_with(corral, "/", "Cookie: _ga=3\r\n"), "2:");
    assert_body(get(corral, "/"), "2:");
}

TEST(no_write_goes_out_with_a_lent_key) {
    Instance *corral = instance_start("refuse_writes = on\nmethods = GET, POST\nmax_body = 1KB");
    assert_status(ask(corral, "DELETE /", "", NULL), 405);
    assert_status(ask(corral, "POST /", "", "{\"query\": \"mutation { a }\"}"), 405);
    assert_status(ask(corral, "POST /", "", repeated(" ", 2000)), 405);
    assert_body(ask(corral, "POST /", "", "shoes"), "1:shoes");
}

TEST(the_client_that_asked_gets_its_cookie_with_a_converted_body_too) {
    origin_answers(.headers = CACHEABLE "Set-Cookie: id=1\r\n", .is_gzip = true,
                   .body = repeated("text ", 100));
    Instance *corral = instance_start("strip_set_cookie = on");
    ck_assert_str_eq(header(get(corral, "/"), "Set-Cookie"), "id=1");
    assert_lacks(get(corral, "/").head, "Set-Cookie");
    assert_fetches(1);
}
