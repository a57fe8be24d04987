#include "unit/fixtures.h"

#include "cache/key.h"
#include "http/target.h"

TEST(two_requests_have_one_key_only_if_their_keyed_parts_are_the_same) {
    enum { ASKS = 600 };
    static const char *const parts[] = {"a", "b", "x-b", "%00"};
    const Config *config = config_with("key_headers = X-A, X-B\nkey_cookies = a");
    const char *names[ASKS];
    Key keys[ASKS];
    for (int i = 0; i < ASKS; i++) {
        const char *lines[4];
        for (int j = 0; j < 4; j++) {
            const char *value = random_text(parts, COUNT(parts), 2);
            const char *pattern =
                (const char *[]){"/%s", "X-A: %s\r\n", "X-B: %s\r\n", "Cookie: a=%s\r\n"}[j];
            lines[j] = j && random_below(2) ? "" : format(pattern, value);
        }
        names[i] = format("%s %s%s%s", lines[0], lines[1], lines[2], lines[3]);
        keys[i] = request_of(config, lines[0],
                             format("X-Other: %d\r\n%s%s%s", i, lines[3], lines[1 + i % 2],
                                    lines[2 - i % 2]))
                      ->key;
        for (int j = 0; j < i; j++)
            REQUIRE(key_equal(keys[i], keys[j]) == !strcmp(names[i], names[j]), "%s and %s",
                    names[i], names[j]);
    }
}

/* Stored entries are found by this, so it must be the same in every release. */
TEST(a_key_is_stable_and_holds_the_upstream_and_policy) {
    Key key = request_of(config_with(""), "/a?b", "")->key;
    ck_assert_str_eq(format(KEY_FORMAT, KEY_ARGS(key)), "3ad8d76e9355c1beaf114d841435e239");
    ck_assert(
        key_equal(key, request_of(config_with("ttl = 5m"), "http://other.test/a?b", "")->key));
    static const char *const changes[] = {"set_request_header = X: 1", "strip_set_cookie = on",
                                          "pass_host = on",
                                          "upstream = b\n[upstream b]\nurl = http://b"};
    for (size_t i = 0; i < COUNT(changes); i++)
        ck_assert(!key_equal(key, request_of(config_with(changes[i]), "/a?b", "")->key));
}

TEST(credentials_are_known_by_name_and_by_setting) {
    const Config *config =
        config_with("[cache]\ncredential_headers = X-Who\nnot_credential_headers = X-Sort-Key");
    Text names = TEXT(
        "Cookie Authorization X-API-KEY SessionId X-Jwt X_Who X-User-Id Remote-User Remote-Name "
        "X-Tenant X-Api-Secret Client-Cert X-Signature X-UserID SSL_CLIENT_S_DN "
        "X-SSL-Client-Verify "
        "X-Amzn-Oidc-Data X-Amzn-Mtls-Clientcert X-MS-CLIENT-PRINCIPAL-ID X-ARR-ClientCert "
        "X-Goog-Authenticated-User-Email X-Endpoint-API-UserInfo Cf-Access-Client-Id l5d-client-id "
        "X-Consumer-ID X-Scope-OrgID X-Org-Id X-Hasura-Role Stripe-Account DPoP "
        "X-Pomerium-Claim-Sub "
        "Tailscale-User-Login Impersonate-Group X-Forwarded-Client-Cert X-Forwarded-Email eppn "
        "X-Analytics-Api-Key X-PostHog-Session-Token X-Trace-Auth X-Session-Id X-On-Behalf-Of "
        "iv-creds X-Sign X-Realm X-WX-OPENID X-Parse-Application-Id X-Shopify-Shop-Domain "
        "X-Store-Id X-Cart-Id X-Profile-Id X-Vault-Namespace Accept-Profile "
        "X-Client-Fingerprint X-Client-Serial X-Amzn-Request-Context X-WSSE X-Device-Id X-Site-Id "
        "X-SSO-Id X-Api-Pass "
        "Stripe-Context Fiware-Service MSCRMCallerID X-AnchorMailbox X-Telegram-Init-Data");
    Text harmless = TEXT(
        "X-Sort-Key Accept User-Agent X-Amz-User-Agent Sec-Fetch-User Sec-CH-UA Sec-WebSocket-Key "
        "X-CSRF-Token X-XSRF-TOKEN X-CSRFToken RequestVerificationToken Idempotency-Key "
        "X-Analytics-Session X-PostHog-Session-Id X-GA-Session-Id X-Request-Id traceparent "
        "X-B3-TraceId X-Requested-With Priority DNT Upgrade-Insecure-Requests Via CDN-Loop "
        "CF-IPCountry X-Envoy-Attempt-Count X-App-Version X-Client-Version Prefer Save-Data "
        "Postman-Token X-ARR-SSL Fastly-SSL X-Amzn-TLS-Version X-Amzn-TLS-Cipher-Suite");
    while (names.size) {
        Text name = text_cut(&names, ' ');
        ck_assert_msg(config_names_credential(config, name), "%s", string_of(name));
    }
    while (harmless.size) {
        Text name = text_cut(&harmless, ' ');
        ck_assert_msg(!config_names_credential(config, name), "%s", string_of(name));
    }
}

TEST(what_makes_a_request_personal_is_named) {
    const CacheRequest *request = request_of(config_with("key_cookies = id\ndrop_cookies = _ga"),
                                             "/", "X-Tenant: a\r\nCookie: _ga=1; id=2; cart=3\r\n");
    assert_text(cache_request_credential_name(request, TEXT("")), "X-Tenant");
    assert_text(cache_request_credential_name(request, TEXT("x-tenant")), "cart");
    assert_text(cache_request_credential_name(request, TEXT("x-tenant,cookie")), "");
}

TEST(only_a_kept_cookie_is_a_credential) {
    const Config *config = config_with("keep_cookies = id*\ndrop_cookies = idle");
    ck_assert(!request_of(config, "/", "Cookie: _ga=1; idle=2\r\n")->has_credentials);
    assert_text(
        cache_request_credential_name(request_of(config, "/", "Cookie: a=1; id2=2\r\n"), TEXT("")),
        "id2");
}

TEST(a_secret_in_the_url_is_a_credential_and_is_not_stored) {
    const Config *config = config_with("ttl = 1m");
    const CacheRequest *request =
        request_of(config, "/a?b=1&access_token=s3cret&apiKey=s3cret", "");
    ck_assert(request->has_url_secret && request->has_credentials);
    const char *url = string_of(entry_part(judge(request, 200, "", 0).entry, PART_URL));
    assert_has(url, "/a?b=1&access_token=~");
    assert_lacks(url, "s3cret");
    ck_assert(
        !request_of(config, "/a?pageToken=x&sort_key=y&design=z&token=", "")->has_credentials);
}

TEST(a_refresh_keeps_the_key_and_nothing_of_one_exchange) {
    const CacheRequest *request = request_of(
        config_with("key_cookies = id"), "/",
        "traceparent: 1\r\nX-Request-Id: 1\r\nIf-None-Match: 1\r\nRange: bytes=1-\r\n"
        "Cache-Control: no-store\r\nCookie: a=1;id=2;b=3\r\nCookie: c=4\r\nAccept: a/b\r\n");
    CacheRequest *refresh = cache_request_for_refresh(request);
    ck_assert_uint_eq(refresh->http.fields.count, 2);
    assert_text(fields_get(&refresh->http.fields, FIELD_COOKIE), "id=2");
    ck_assert(refresh->has_keyed_cookies && !refresh->has_unkeyed_credentials);
    cache_request_make_key(refresh);
    ck_assert(key_equal(refresh->key, request->key));
    cache_request_release(refresh);
}

#define AUTH "auth = a\nshare_by = sub\n[auth a]\ncheck_url = http://a\ncredential_cookies = sid\n"

static CacheRequest *admitted(const Config *config, uint64_t user, const char *block) {
    CacheRequest *request = scratch(sizeof *request);
    Request http = {.method = TEXT("GET"), .target = TEXT("/"), .fields = fields_of(block)};
    cache_request_read(request, config, &http, &(Buffer){0});
    cache_request_admit(request, (Key){.low = user}, NEVER);
    cache_request_make_key(request);
    return request;
}

TEST(admitted_requests_share_by_identity_whatever_the_origin_varies_on) {
    Cache *cache = cache_of(1 << 20);
    const Config *config = config_with(AUTH);
    put(cache, admitted(config, 0, "Authorization: one\r\n"),
        "Cache-Control: max-age=60\r\nVary: Authorization, Cookie\r\n", 1);
    ck_assert(use_at(cache, admitted(config, 0, "Authorization: two\r\n"), NOW) == USE_FRESH);
    ck_assert(use_at(cache, admitted(config, 0, "Cookie: sid=two\r\n"), NOW) == USE_FRESH);
    ck_assert(use_at(cache, admitted(config, 1, "Authorization: one\r\n"), NOW) == USE_NONE);
    ck_assert(use_at(cache, admitted(config, 0, "Cookie: sid=a; b=c\r\n"), NOW) == USE_NONE);
    ck_assert(use_at(cache, admitted(config, 0, "X-Api-Key: k\r\n"), NOW) == USE_NONE);
    ck_assert(use_at(cache, request_of(config, "/", "Authorization: one\r\n"), NOW) == USE_NONE);
    ck_assert(use_at(cache, request_of(config, "/", ""), NOW) == USE_NONE);
}

TEST(a_refusal_of_one_admitted_user_is_not_shared) {
    const CacheRequest *request = admitted(config_with(AUTH), 0, "Cookie: sid=a\r\n");
    ck_assert(request->has_keyed_cookies);
    ck_assert(judge(request, 401, "Cache-Control: public, max-age=60\r\n", 0).refusal);
    ck_assert(judge(request, 403, "Cache-Control: max-age=60\r\n", 0).refusal);
}

TEST(an_admission_outlives_a_reload_only_if_auth_and_share_by_do) {
    const CacheRequest *old = admitted(config_with(AUTH), 7, "Authorization: one\r\n");
    CacheRequest *same = cache_request_under(config_with("ttl = 1m\n" AUTH), old);
    ck_assert(same->is_admitted && key_equal(same->key, old->key));
    cache_request_release(same);
    ck_assert(!cache_request_under(config_with("share_by = tenant\n" AUTH), old));
    ck_assert(!cache_request_under(config_with(AUTH "credential_cookies = other"), old));
    ck_assert(!cache_request_under(config_with(""), old));
}

static bool is_same_variant(const char *first, const char *second) {
    const Config *config = config_with("");
    Text vary = TEXT("accept-language,x-a");
    return key_equal(cache_request_variant_key(request_of(config, "/", first), vary),
                     cache_request_variant_key(request_of(config, "/", second), vary));
}

TEST(variants_ignore_spelling_and_nothing_else) {
    ck_assert(is_same_variant("X-A: 1,2\r\n", "x-a: 1\r\nX-A:  2\r\n"));
    ck_assert(is_same_variant("Accept-Language: EN, de\r\n", "Accept-Language: en,DE\r\n"));
    ck_assert(!is_same_variant("X-A: a\r\n", "X-A: A\r\n"));
    ck_assert(!is_same_variant("X-A:\r\n", ""));
    ck_assert(!is_same_variant("X-A: en\r\n", "Accept-Language: en\r\n"));
}

TEST(a_variant_in_a_clients_first_language_serves_it_whatever_its_others) {
    Cache *cache = cache_of(1 << 20);
    const Config *config = config_with("");
    put(cache, request_of(config, "/", "Accept-Language: en, de\r\nX-A: 1\r\n"),
        "Cache-Control: max-age=60\r\nVary: Accept-Language, X-A\r\nContent-Language: de\r\n", 1);
    static const char *const lists[] = {"DE",     "fr;q=0.5, de;q=1.0", "de, fr;q=0.9",
                                        "de, fr", "de-CH, de;q=0.9",    "de;q=0",
                                        "de;q=x"};
    for (size_t i = 0; i < COUNT(lists); i++)
        ck_assert_int_eq(
            use_at(cache,
                   request_of(config, "/", format("Accept-Language: %s\r\nX-A: 1\r\n", lists[i])),
                   NOW),
            i < 3 ? USE_FRESH : USE_NONE);
    ck_assert_int_eq(
        use_at(cache, request_of(config, "/", "Accept-Language: de\r\nX-A: 2\r\n"), NOW), USE_NONE);
}

TEST(a_normal_path_has_no_dot_segment_and_is_its_own_normal_form) {
    static const char *const parts[] = {"/", "a", ".", "..", "%2e", "%2F", "%41", "/../"};
    for (int i = 0; i < 5000; i++) {
        BUFFER_ON_STACK(once, 128);
        BUFFER_ON_STACK(twice, 128);
        Text path = text_of(format("/%s", random_text(parts, COUNT(parts), 8)));
        path_add_normal(&once, path);
        path_add_normal(&twice, buffer_text(&once));
        ck_assert_str_eq(buffer_string(&once), buffer_string(&twice));
        ck_assert(!path_is_plain(path) || text_equal(path, buffer_text(&once)));
        assert_lacks(format("%s/", once.at), "/../");
        assert_lacks(once.at, "//");
    }
}
