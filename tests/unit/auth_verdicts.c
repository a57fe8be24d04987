/* Judging requests: credentials, remembered verdicts, and the thread behind them. */
#include "auth/auth.h"
#include "auth/verdicts.h"
#include "base/metrics.h"
#include "harness/origin.h"
#include "harness/tokens.h"
#include "origin/transport.h"
#include "unit/fixtures.h"

#include <pthread.h>

#define WITH_SECRET "secret = " TOKEN_SECRET "\n"

static Auth *auth;
static Ledger *ledger;
static Loop *loop;

/* OpenSSL cleans up at exit, which it must not do under a thread that is fetching keys. */
static void stop_auth(void) {
    auth_stop(auth);
}

static Config *attached(const char *section) {
    Buffer errors = {0};
    Config *config = config_with(format("auth = a\nshare_by = sub\n"
                                        "[route /all]\nauth = a\nshare_by = all\n[auth a]\n%s",
                                        section));
    if (!auth) {
        auth = auth_new(ledger = ledger_new());
        loop = loop_new();
        ck_assert(transport_prepare() && atexit(stop_auth) == 0);
    }
    REQUIRE(auth_attach(auth, config, &errors), "%s", buffer_string(&errors));
    return config;
}

static Config *checked(const char *more) {
    return attached(format("check_url = http://127.0.0.1:%d/check\n%s", origin_port(), more));
}

typedef struct {
    Task done;
    AuthWait *wait;
    AuthVerdict verdict;
} Asker;

static void on_done(void *owner) {
    Asker *asker = owner;
    asker->verdict = auth_finish(asker->wait);
    loop_quit(loop);
}

static Asker *begin_judging(const Config *config, const char *url, const char *block) {
    const CacheRequest *request = request_of(config, url, block);
    Asker *asker = scratch(sizeof *asker);
    task_init(&asker->done, loop, on_done, asker);
    asker->verdict = auth_judge(request, clock_now());
    if (asker->verdict.result == AUTH_PENDING)
        asker->wait = auth_await(request, &asker->done);
    return asker;
}

static AuthVerdict finish_judging(Asker *asker) {
    while (asker->verdict.result == AUTH_PENDING)
        loop_run(loop);
    return asker->verdict;
}

static AuthVerdict judged(const Config *config, const char *url, const char *block) {
    return finish_judging(begin_judging(config, url, block));
}

#define assert_reason(verdict, expected) \
    ck_assert_str_eq(reason_info[(verdict).reason].name, expected)

static bool is_remembered(const Config *config, const char *url, const char *block, Time later) {
    return auth_judge(request_of(config, url, block), clock_now() + later).result == AUTH_PASSED;
}

TEST(a_token_is_verified_once_for_all_routes_and_remembered_until_exp) {
    Config *config = attached(WITH_SECRET);
    const char *ann = bearer_of(format("{'sub':'ann','exp':%f}", seconds_from_now(HOUR)));
    ck_assert(!is_remembered(config, "/", ann, 0));
    AuthVerdict verdict = judged(config, "/", ann);
    ck_assert(verdict.result == AUTH_PASSED && verdict.until <= clock_now() + HOUR + MILLISECOND);
    ck_assert(is_remembered(config, "/all", ann, 58 * MINUTE));
    ck_assert(!is_remembered(config, "/all", ann, HOUR + MILLISECOND));
    ck_assert_int_eq(metric_read(METRIC_AUTH_VERIFICATIONS), 1);

    const char *nobody = bearer_of("{}");
    assert_reason(judged(config, "/", nobody), "auth-claim");
    ck_assert(
        key_equal(judged(config, "/all", nobody).identity, judged(config, "/all", ann).identity));
}

TEST(a_token_passes_only_as_the_one_credential) {
    Config *config = attached(WITH_SECRET "credential_headers = Authorization, X-Token\n"
                                          "credential_cookies = jwt");
    const char *token = token_of(key_of_secret(TOKEN_SECRET), "{'sub':1}");
    Key usual = judged(config, "/", format("Authorization: Bearer %s\r\n", token)).identity;
    const struct {
        const char *block, *reason;
        bool is_apart;
    } cases[] = {
        {"authorization: Bearer %s\r\n", ""},
        {"X-Token: %s\r\n", ""},
        {"Cookie: a=1; jwt=%s; b=2\r\n", ""},
        {"Authorization: bearer %s\r\n", "", true},
        {"Authorization: JWT %s\r\n", "", true},
        {"Authorization: %s\r\n", "", true},
        {"X_Token: %s\r\n", "", true},
        {"Authorization: Basic %s\r\n", "auth-malformed"},
        {"Authorization: Bearer %s, Bearer x\r\n", "auth-signature"},
        {"Authorization: Bearer %s.x\r\n", "auth-malformed"},
        {format("X-Token: %%s%s\r\n", repeated("A", 17000)), "auth-malformed"},
        {"Authorization: Bearer %s\r\nAuthorization: Bearer %s\r\n", "auth-ambiguous"},
        {"Authorization: Bearer %s\r\nCookie: jwt=other\r\n", "auth-ambiguous"},
        {"X-Token: %s\r\nX_Token: other\r\n", "auth-ambiguous"},
        {"Cookie: jwt=%s\r\nCookie: jwt=\r\n", "auth-ambiguous"},
        {"Cookie: JWT=%s\r\n", "auth-missing"},
        {"Authorization: \r\n", "auth-missing"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AuthVerdict got = judged(config, "/", format(cases[i].block, token, token));
        REQUIRE(strcmp(reason_info[got.reason].name, cases[i].reason) == 0 &&
                    (got.reason || key_equal(got.identity, usual) != cases[i].is_apart),
                "%.60s gives \"%s\"", cases[i].block, reason_info[got.reason].name);
    }
}

TEST(junk_tokens_push_out_no_good_one) {
    Config *config = attached(WITH_SECRET "max_verdicts = 64");
    const char *ann = bearer_of("{'sub':'ann'}");
    judged(config, "/", ann);
    for (int i = 0; i < 500; i++)
        assert_reason(judged(config, "/",
                             format("Authorization: Bearer %s.e30.%04d\r\n",
                                    base64url("{'alg':'HS256'}"), i)),
                      "auth-signature");
    ck_assert(is_remembered(config, "/", ann, 0));
}

TEST(a_reload_keeps_verdicts_only_if_the_section_is_the_same) {
    const char *ann = bearer_of("{'sub':'ann'}");
    Config *first = attached(WITH_SECRET);
    judged(first, "/", ann);
    ck_assert(is_remembered(attached(WITH_SECRET), "/", ann, 0));
    assert_reason(judged(attached(WITH_SECRET "issuer = x"), "/", ann), "auth-issuer");
    assert_reason(judged(attached("secret = another " TOKEN_SECRET), "/", ann), "auth-signature");
    ck_assert(is_remembered(first, "/", ann, 0));
}

static void publish(const char *first, const char *second) {
    origin_answers(.body = format("{\"keys\":[%s,%s]}", key_public(first),
                                  second ? key_public(second) : "{}"));
}

static char *signed_by(const char *key) {
    return format("Authorization: Bearer %s\r\n", token_of(key, "{'sub':1}"));
}

static Config *with_jwks(const char *more) {
    return attached(format("jwks_url = http://127.0.0.1:%d/keys\n%s", origin_port(), more));
}

TEST(an_unknown_key_id_fetches_the_keys_again_but_seldom) {
    const char *old = key_generate("ES256", "old");
    const char *new = key_generate("ES256", "new");
    const char *ann = signed_by(old);
    publish(old, NULL);
    Config *config = with_jwks("");
    AWAIT(judged(config, "/", ann).result == AUTH_PASSED);
    publish(old, new);
    AWAIT(judged(config, "/", signed_by(new)).result == AUTH_PASSED);
    assert_fetches(2);
    ck_assert(is_remembered(config, "/", ann, 0));
    for (int i = 0; i < 20; i++)
        assert_reason(judged(config, "/", signed_by(key_generate("ES256", format("%d", i)))),
                      "auth-unknown-key");
    assert_fetches(2);
}

TEST(keys_outlast_a_failing_publisher_and_a_withdrawn_key_voids_its_tokens) {
    const char *old = key_generate("ES256", "old");
    const char *ann = signed_by(old);
    origin_answers(.status = 503);
    Config *config = with_jwks("jwks_refresh = 100ms");
    assert_reason(judged(config, "/", ann), "auth-no-keys");
    publish(old, NULL);
    AWAIT(judged(config, "/", ann).result == AUTH_PASSED);

    const Reply failures[] = {{.status = 500}, {.body = "<html>"}, {.size = 1 << 20}};
    for (size_t i = 0; i < COUNT(failures); i++) {
        origin_set(failures[i]);
        int64_t before = metric_read(METRIC_AUTH_KEY_FAILURES);
        AWAIT(metric_read(METRIC_AUTH_KEY_FAILURES) > before + 1);
        assert_reason(judged(config, "/", signed_by(old)), "");
    }
    publish(key_generate("ES256", "new"), NULL);
    AWAIT(!is_remembered(config, "/", ann, 0));
    assert_reason(judged(config, "/", ann), "auth-unknown-key");
}

TEST(a_section_ends_with_the_last_config_that_has_it) {
    publish(key_generate("ES256", "1"), NULL);
    Config *old = with_jwks("jwks_refresh = 100ms");
    AWAIT(origin_count() > 1);
    config_release(old);
    attached(WITH_SECRET);
    /* Another section, with the same period, measures the time in which the old one is silent. */
    attached(format("jwks_url = http://127.0.0.1:%d/new\njwks_refresh = 100ms", origin_port()));
    int before = origin_count();
    for (int seen = before + 2; seen < before + 5; seen++) {
        AWAIT(origin_count() >= seen);
        assert_has(origin_saw().head, "/new");
    }
}

TEST(a_publisher_that_hangs_holds_up_nobody_for_long) {
    const char *key = key_generate("ES256", "1");
    publish(key, NULL);
    origin_hold(HOLD_HEAD);
    Config *config = with_jwks("timeout = 1m");
    assert_reason(judged(config, "/", signed_by(key)), "auth-no-keys");
    origin_release();
    AWAIT(judged(config, "/", signed_by(key)).result == AUTH_PASSED);
    assert_fetches(1);
}

TEST(checks_of_one_credential_coalesce_and_serve_every_route) {
    Config *config = checked("timeout = 1m");
    const char *session = "Cookie: session=abc\r\nAccept-Language: de\r\n";
    origin_answers(.headers = "SUB: ann\r\n");
    origin_hold(HOLD_HEAD);
    Asker *leaver = begin_judging(config, "/", session);
    Asker *askers[20];
    for (size_t i = 0; i < COUNT(askers); i++)
        askers[i] = begin_judging(config, format("/secret/%zu", i), session);
    AWAIT(origin_count() == 1);
    auth_cancel(leaver->wait);
    origin_release();
    for (size_t i = 0; i < COUNT(askers); i++)
        ck_assert(finish_judging(askers[i]).result == AUTH_PASSED);
    ck_assert(leaver->verdict.result == AUTH_PENDING);
    ck_assert(is_remembered(config, "/all", session, 0));
    ck_assert(!is_remembered(config, "/all", session, 30 * SECOND));
    assert_fetches(1);
    ck_assert_str_eq(header(origin_saw(), "Cookie"), "session=abc");
    assert_lacks(origin_saw().head, "secret");
    assert_lacks(origin_saw().head, "language");
}

TEST(a_check_from_before_a_write_vouches_for_nothing_after_it) {
    Config *config = checked("timeout = 1m");
    const char *session = "Cookie: session=abc\r\n";
    Buffer purges = {0};
    origin_answers(.status = 200);
    origin_hold(HOLD_HEAD);
    Asker *before = begin_judging(config, "/all", session);
    AWAIT(origin_count() == 1);
    auth_add_purges(&purges, call_of(config, "POST", "/", "Cookie: csrf=1; session=abc\r\n", ""));
    ledger_apply(ledger, buffer_text(&purges), 0);
    Asker *after = begin_judging(config, "/all", session);
    AWAIT(origin_count() == 2);
    ledger_apply(ledger, buffer_text(&purges), 0);
    origin_release();
    assert_reason(finish_judging(before), "");
    assert_reason(finish_judging(after), "");
    ck_assert(!is_remembered(config, "/all", session, 0));
    judged(config, "/all", session);
    ck_assert(is_remembered(config, "/all", session, 0));
    buffer_free(&purges);
}

TEST(only_a_whole_2xx_with_the_claims_admits) {
    Config *config = checked("");
    const struct {
        Reply reply;
        const char *reason;
    } cases[] = {
        {{.status = 204, .headers = "Sub: 1\r\n", .body = ""}, ""},
        {{.headers = "Sub: \xff\r\n", .size = 1 << 20}, ""},
        {{.headers = "Sub:\r\n"}, "auth-claim"},
        {{.raw = "HTTP/1.1 103 Hint\r\nSub: 1\r\n\r\nHTTP/1.1 200 OK\r\n\r\n"}, "auth-claim"},
        {{.status = 401, .headers = "Sub: 1\r\n"}, "auth-refused"},
        {{.status = 302, .headers = "Sub: 1\r\nLocation: /login\r\n"}, "auth-refused"},
        {{.status = 429}, "auth-check-failed"},
        {{.headers = "Sub: 1\r\n", .size = 100, .is_cut = true}, "auth-check-failed"},
        {{.headers = format("Sub: 1\r\n%s", repeated("A: 0123456789\r\n", 5000))},
         "auth-check-failed"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        origin_set(cases[i].reply);
        Reason got = judged(config, "/", format("X-Api-Key: %zu\r\n", i)).reason;
        REQUIRE(strcmp(reason_info[got].name, cases[i].reason) == 0, "case %zu gives \"%s\"", i,
                reason_info[got].name);
    }
    assert_reason(judged(config, "/all", "X-Api-Key: 4\r\n"), "auth-refused");
    assert_fetches(COUNT(cases));
}

TEST(a_check_takes_several_parts_only_if_the_conf_names_them) {
    const char *both = "Cookie: s=1; theme=dark; s.sig=2\r\n";
    origin_answers(.status = 200);
    assert_reason(judged(checked(""), "/all", both), "auth-ambiguous");
    Config *config = checked("credential_cookies = s, s.sig");
    assert_reason(judged(config, "/all", both), "");
    ck_assert_str_eq(header(origin_saw(), "Cookie"), "s=1; s.sig=2");
    ck_assert(!is_remembered(config, "/all", "Cookie: s=1; s.sig=3\r\n", 0));
    assert_reason(judged(config, "/all", "Cookie: s=1; s.sig=2; s=3\r\n"), "auth-ambiguous");
}

TEST(a_check_that_is_told_the_url_vouches_for_that_url_alone) {
    Config *config = checked("check_per_url = on");
    const char *key = "X-Api-Key: 1\r\n";
    origin_answers(.status = 200);
    assert_reason(judged(config, "http://h/all?a=1", key), "");
    ck_assert_str_eq(header(origin_saw(), "X-Forwarded-Method"), "GET");
    ck_assert_str_eq(header(origin_saw(), "X-Forwarded-Uri"), "/all?a=1");
    ck_assert(is_remembered(config, "http://h/all?a=1", key, 0));
    ck_assert(!is_remembered(config, "http://h/all?a=2", key, 0));
    ck_assert(!is_remembered(config, "http://g/all?a=1", key, 0));
}

TEST(a_known_credential_does_not_queue_behind_junk) {
    Config *config = checked("check_ttl = 100ms\ntimeout = 1m");
    const char *ann = "X-Api-Key: ann\r\n";
    Asker *junk[100];
    origin_answers(.status = 200);
    judged(config, "/all", ann);
    AWAIT(!is_remembered(config, "/all", ann, 0));
    origin_hold(HOLD_HEAD);
    for (size_t i = 0; i < COUNT(junk); i++)
        junk[i] = begin_judging(config, "/all", format("X-Api-Key: %zu\r\n", i));
    AWAIT(origin_count() == 1 + 64);
    Asker *again = begin_judging(config, "/all", ann);
    AWAIT(origin_count() == 1 + 64 + 1);
    ck_assert_str_eq(header(origin_saw(), "X-Api-Key"), "ann");
    origin_release();
    assert_reason(finish_judging(again), "");
    for (size_t i = 0; i < COUNT(junk); i++)
        finish_judging(junk[i]);
}

TEST(nobody_waits_for_a_check_that_is_known_to_hang) {
    Config *config = checked("timeout = 200ms");
    origin_hold(HOLD_HEAD);
    for (int i = 0; metric_read(METRIC_AUTH_CHECK_FAILURES) < 5; i++)
        ck_assert(judged(config, "/all", format("X-Api-Key: %d\r\n", i)).result == AUTH_FAILED);
    int64_t before = metric_read(METRIC_AUTH_CHECKS);
    Asker *askers[30];
    for (size_t i = 0; i < COUNT(askers); i++)
        askers[i] = begin_judging(config, "/all", format("X-Api-Key: new-%zu\r\n", i));
    for (size_t i = 0; i < COUNT(askers); i++)
        ck_assert(finish_judging(askers[i]).result == AUTH_FAILED);
    ck_assert_int_lt(metric_read(METRIC_AUTH_CHECKS) - before, 10);
    origin_release();
    AWAIT(judged(config, "/all", "X-Api-Key: late\r\n").result == AUTH_PASSED);
}

static void list_claim(Text name, Key value, void *out) {
    buffer_format(out, "%.*s=" KEY_FORMAT " ", TEXT_ARGS(name), KEY_ARGS(value));
}

static const char *listed(const Config *config, const char *block) {
    Buffer out = {0};
    bool passes =
        auth_visit_claims(config->auths[0], request_of(config, "/", block), list_claim, &out);
    const char *text = passes ? string_of(buffer_text(&out)) : NULL;
    buffer_free(&out);
    return text;
}

TEST(claims_are_listed_as_share_by_names_them) {
    Config *config = attached(WITH_SECRET);
    const char *ann = listed(config, bearer_of("{'org':{'id':7},'sub':'ann'}"));
    const char *bob = listed(config, bearer_of("{'org':{'id':7},'sub':'bob'}"));
    ck_assert(strncmp(ann, "org.id=", 7) == 0 && strncmp(ann, bob, 44) == 0);
    ck_assert_str_ne(ann, bob);
    ck_assert(!listed(config, bearer_of("{'exp':1}")));

    config = checked("");
    origin_answers(.headers = "X-Tenant: 7\r\n");
    origin_hold(HOLD_HEAD);
    ck_assert(!listed(config, "X-Api-Key: 1\r\n"));
    origin_release();
    AWAIT(listed(config, "X-Api-Key: 1\r\n"));
    assert_has(listed(config, "X-Api-Key: 1\r\n"), "x-tenant=");
}

TEST(a_bad_auth_section_is_an_error_with_its_line) {
    static const char *const cases[][2] = {
        {"secret = short", "f:4: secret: a secret needs 32 bytes"},
        {"secret = -----BEGIN PUBLIC KEY----- and a good deal more", "f:4: secret: a PEM key"},
        {"key_file = junk", "f:4: key_file: this is neither"},
        {"key_file = absent", "f:4: key_file: cannot read"},
        {"jwks_url = file:///keys", "f:4: jwks_url must be http"},
        {"check_url = http://a:b@c/", "f:4: check_url must be http"},
        {"check_url = http://c/\nissuer = x", "f:5: issuer has no use without"},
        {WITH_SECRET "check_per_url = on", "f:5: check_per_url has no use without check_url"},
        {WITH_SECRET "algorithm = none", "f:5: algorithm must be"},
        {WITH_SECRET "require = a = b", "f:5: require takes"},
        {WITH_SECRET "credential_headers = Cookie", "f:5: credential_headers: name cookies"},
        {WITH_SECRET "check_url = http://c/", "f:3: [auth a] needs exactly one"},
    };
    write_file("junk", "junk");
    for (size_t i = 0; i < COUNT(cases); i++) {
        Buffer errors = {0};
        const char *conf = format("[upstream a]\nurl = http://a\n[auth a]\n%s", cases[i][0]);
        Config *config = config_parse(&(ConfigSource){.file = "f"}, text_of(conf), &errors);
        ck_assert(!config || !auth_check_config(config, &errors));
        assert_has(buffer_string(&errors), cases[i][1]);
        config_release(config);
        buffer_free(&errors);
    }
}

static Key key_numbered(uint64_t number) {
    return digest_of((Text){(const char *)&number, sizeof number});
}

TEST(a_full_table_drops_what_has_run_out_and_then_what_is_unused) {
    Verdicts *verdicts = verdicts_new(8);
    Remembered found;
    for (uint64_t i = 0; i < 8; i++)
        verdicts_put(verdicts, SHELF_GENUINE, key_numbered(i), NOW,
                     (Remembered){.until = i == 7 ? NOW + SECOND : NEVER});
    for (uint64_t i = 0; i < 8; i++)
        ck_assert(i == 3 ||
                  verdicts_find(verdicts, SHELF_GENUINE, key_numbered(i), NOW + MINUTE, &found));
    for (uint64_t i = 8; i < 10; i++) {
        verdicts_put(verdicts, SHELF_GENUINE, key_numbered(i), NOW + HOUR,
                     (Remembered){.until = NEVER});
        for (uint64_t j = 0; j <= i; j++)
            ck_assert(verdicts_find(verdicts, SHELF_GENUINE, key_numbered(j), 0, &found) ==
                      (j != 7 && (j != 3 || i == 8)));
    }
    verdicts_free(verdicts);
}

static atomic_bool is_reading_done;

static void *rewrite_verdicts(void *verdicts) {
    for (uint64_t i = 0; !is_reading_done; i++) {
        Key key = {i % 9 + 1, i % 9 + 1};
        verdicts_put(verdicts, SHELF_GENUINE, key, NOW, (Remembered){.identity = key});
    }
    return NULL;
}

TEST(verdicts_that_lack_a_claim_make_room_for_each_other) {
    Verdicts *verdicts = verdicts_new(8);
    Remembered found;
    for (uint64_t i = 0; i < 100; i++)
        verdicts_put(verdicts, SHELF_GENUINE, key_numbered(i), (Time)i * SECOND,
                     (Remembered){i < 7 ? REASON_NONE : REASON_AUTH_CLAIM, .until = HOUR});
    for (uint64_t i = 0; i < 7; i++)
        ck_assert(verdicts_find(verdicts, SHELF_GENUINE, key_numbered(i), 0, &found));
    verdicts_free(verdicts);
}

TEST(a_reader_never_gets_the_verdict_that_is_replacing_its_own) {
    Verdicts *verdicts = verdicts_new(8);
    pthread_t writer;
    pthread_create(&writer, NULL, rewrite_verdicts, verdicts);
    for (uint64_t i = 0, seen = 0; seen < 200000; i++) {
        Key key = {i % 9 + 1, i % 9 + 1};
        Remembered found;
        bool is_found = verdicts_find(verdicts, SHELF_GENUINE, key, NOW, &found);
        REQUIRE(!is_found || key_equal(found.identity, key), "another's identity");
        seen += is_found;
    }
    is_reading_done = true;
    pthread_join(writer, NULL);
    verdicts_free(verdicts);
}
