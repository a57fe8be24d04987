/* Keys, tokens and claims: the pure parts of auth. */
#include "auth/claims.h"
#include "auth/keys.h"
#include "auth/token.h"
#include "harness/tokens.h"
#include "unit/fixtures.h"

static const AuthConfig *section_with(const char *settings) {
    return config_with(format("[auth a]\nsecret = " TOKEN_SECRET "\n%s", settings))->auths[0];
}

/* The name of the reason why a token fails under the keys in `file`, or "". */
static const char *verified(const char *file, const char *algorithm, const char *token) {
    const char *fault;
    json_t *claims;
    json_t *keys = keys_from_file(text_of(file), text_of(algorithm), &fault);
    REQUIRE(keys, "%s: %s", fault, file);
    Reason reason = token_verify(text_of(token), keys, &claims);
    ck_assert_int_eq(!reason, claims != NULL);
    json_decref(claims);
    json_decref(keys);
    return reason_info[reason].name;
}

static json_t *claims_of(const char *json) {
    const char *fault;
    json_t *claims;
    json_t *keys = keys_from_secret(TEXT(TOKEN_SECRET), TEXT(""), &fault);
    token_verify(text_of(token_of(key_of_secret(TOKEN_SECRET), json)), keys, &claims);
    json_decref(keys);
    REQUIRE(claims, "%s did not verify", json);
    return *(json_t **)scratch(sizeof(void *)) = claims;
}

static const char *const algorithms[] = {"RS256", "RS512", "PS256", "ES256",
                                         "ES384", "ES512", "HS256", "HS512"};

TEST_EACH(each_algorithm_verifies_and_no_changed_token_does, COUNT(algorithms)) {
    const char *key = key_generate(algorithms[which], "1");
    bool is_secret = algorithms[which][0] == 'H';
    const char *file = is_secret ? key : key_public(key);
    char *token = token_of(key, "{'sub':'ann'}");
    ck_assert_str_eq(verified(file, "", token), "");
    if (!is_secret)
        ck_assert_str_eq(verified(key_as_pem(key), algorithms[which], token), "");
    for (int i = 0; i < 20; i++) {
        char *changed = format("%s", token);
        char *place = &changed[random_below((int)strlen(token) - 1)];
        *place = *place == 'A' ? 'B' : 'A';
        ck_assert_str_ne(verified(file, "", changed), "");
        *place = '\0';
        ck_assert_str_ne(verified(file, "", changed), "");
    }
}

TEST(the_key_decides_the_algorithm) {
    const char *key = key_generate("RS256", NULL);
    const char *pem = key_as_pem(key);
    ck_assert_str_eq(verified(pem, "", token_of(key, "{}")), "");
    ck_assert_str_eq(verified(pem, "", token_sign(key, "{'alg':'PS256'}", "{}")),
                     "auth-unknown-key");
    ck_assert_str_eq(verified(pem, "", token_of(key_of_secret(pem), "{}")), "auth-unknown-key");
    ck_assert_str_eq(verified(pem, "", format("%s.e30.AA", base64url("{'alg':'none'}"))),
                     "auth-unknown-key");
    ck_assert_str_eq(verified(pem, "", format("%s.e30.", base64url("{'alg':'none'}"))),
                     "auth-malformed");
    /* A key's own word comes before the conf's. */
    ck_assert_str_eq(verified(key_public(key), "PS256", token_of(key, "{}")), "");
}

TEST(a_key_is_found_by_its_id_and_never_taken_from_the_token) {
    const char *first = key_generate("ES256", "1");
    const char *second = key_generate("ES256", "2");
    const char *stranger = key_generate("ES256", "3");
    const char *set = format("{\"keys\":[%s,%s]}", key_public(first), key_public(second));
    const struct {
        const char *key, *header, *claims, *reason;
    } cases[] = {
        {second, "{'alg':'ES256','kid':'2'}", "{}", ""},
        {second, "{'alg':'ES256'}", "{}", ""},
        {second, "{'alg':'ES256','kid':'1'}", "{}", "auth-signature"},
        {second, "{'alg':'ES256','kid':2}", "{}", "auth-unknown-key"},
        {stranger, "{'alg':'ES256','kid':'3'}", "{}", "auth-unknown-key"},
        {stranger, format("{'alg':'ES256','jwk':%s}", key_public(stranger)), "{}",
         "auth-signature"},
        {first, "{'alg':'ES256','crit':['x'],'x':1}", "{}", "auth-unsupported"},
        {first, "{'alg':'ES256','kid':'2','kid':'1'}", "{}", "auth-malformed"},
        {first, "{'alg':'ES256'}", "{'sub':'ann','sub':'bob'}", "auth-malformed"},
        {first, "{'alg':'ES256'}", "{'sub':'ann\\u0000bob'}", "auth-malformed"},
        {first, "{'alg':'ES256'}", "['sub']", "auth-malformed"},
        {first, "{'alg':'ES256'}", repeated("{'a':", 2200), "auth-malformed"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *got =
            verified(set, "", token_sign(cases[i].key, cases[i].header, cases[i].claims));
        REQUIRE(strcmp(got, cases[i].reason) == 0, "case %zu gives \"%s\"", i, got);
    }
}

TEST(registered_claims_are_checked) {
    static const struct {
        const char *settings, *claims, *reason;
    } cases[] = {
        {"", "{}", ""},
        {"", "{'exp':1000000000.5}", ""},
        {"", "{'exp':1e300}", ""},
        {"", "{'exp':1000000000}", "auth-expired"},
        {"", "{'exp':-1e300}", "auth-expired"},
        {"", "{'exp':'2000000000'}", "auth-malformed"},
        {"", "{'exp':null}", "auth-malformed"},
        {"", "{'nbf':1000000000}", ""},
        {"", "{'nbf':1000000001}", "auth-not-yet-valid"},
        {"", "{'cnf':{'jkt':'a'}}", "auth-unsupported"},
        {"", "{'iss':'anyone'}", ""},
        {"issuer = https://id", "{'iss':'https://id'}", ""},
        {"issuer = https://id", "{'iss':'https://id/'}", "auth-issuer"},
        {"issuer = https://id", "{'iss':['https://id']}", "auth-issuer"},
        {"issuer = https://id", "{}", "auth-issuer"},
        {"audience = shop", "{'aud':'shop'}", ""},
        {"audience = app, shop", "{'aud':['other','shop']}", ""},
        {"audience = shop", "{'aud':'shopping'}", "auth-audience"},
        {"audience = shop", "{'aud':[]}", "auth-audience"},
        {"audience = shop", "{}", "auth-audience"},
        {"", "{'aud':'another-api'}", "auth-audience"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Time expires;
        Reason got = token_check(claims_of(cases[i].claims), section_with(cases[i].settings), WALL,
                                 &expires);
        REQUIRE(strcmp(reason_info[got].name, cases[i].reason) == 0, "%s gives \"%s\"",
                cases[i].claims, reason_info[got].name);
    }
}

TEST(require_looks_into_lists_and_scopes) {
    static const struct {
        const char *require, *claims;
        bool is_met;
    } cases[] = {
        {"exp", "{'exp':1}", true},
        {"exp", "{'exp':null}", false},
        {"token_type=access", "{'token_type':'access'}", true},
        {"token_type=access", "{'token_type':'refresh'}", false},
        {"scope=read", "{'scope':'openid read write'}", true},
        {"scope=read", "{'scope':'reader'}", false},
        {"realm_access.roles=buyer", "{'realm_access':{'roles':['a','buyer']}}", true},
        {"groups=staff", "{'groups':['former staff']}", false},
        {"verified=true, level=2", "{'verified':true,'level':2}", true},
        {"verified=true, level=2", "{'verified':false,'level':2}", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        REQUIRE(claims_meet_require(claims_of(cases[i].claims),
                                    section_with(format("require = %s", cases[i].require))) ==
                    cases[i].is_met,
                "%s of %s", cases[i].require, cases[i].claims);
}

TEST(users_share_only_if_their_claims_are_equal) {
    enum { SAME, APART, MISSING };
    static const struct {
        const char *share_by, *first, *second;
        int expected;
    } cases[] = {
        {"all", "{'sub':1}", "{}", SAME},
        {"t", "{'t':'a','sub':1}", "{'sub':2,'t':'\\u0061'}", SAME},
        {"t", "{'t':{'a':1,'b':[2]}}", "{'t':{'b': [2],'a':1}}", SAME},
        {"t", "{'t':1}", "{'t':'1'}", APART},
        {"t", "{'t':true}", "{'t':'true'}", APART},
        {"t", "{'t':['a','b']}", "{'t':['a,b']}", APART},
        {"t", "{'t':9007199254740993}", "{'t':9007199254740992}", APART},
        {"t", "{'t':'a'}", "{'t':'A'}", APART},
        {"t, u", "{'t':'ab','u':'c'}", "{'t':'a','u':'bc'}", APART},
        {"sub", "{'sub':1,'iss':'a'}", "{'sub':1,'iss':'b'}", APART},
        {"app.t", "{'app':{'t':1,'u':1}}", "{'app':{'t':1,'u':2}}", SAME},
        {"app.t", "{'app':{'t':1}}", "{'app':{'t':2}}", APART},
        {"https://a.example/t", "{'https://a.example/t':1}", "{'https://a.example/t':2}", APART},
        {"https://a.io/c.org", "{'https://a.io/c':{'org':1,'u':1}}", "{'https://a.io/c':{'org':1}}",
         SAME},
        {"custom:t", "{'custom:t':'a'}", "{'custom:t':'a'}", SAME},
        {"t", "{'t':1}", "{'T':1}", MISSING},
        {"t", "{'t':1}", "{'t':null}", MISSING},
        {"t, u", "{'t':1,'u':1}", "{'t':1}", MISSING},
        {"app.t", "{'app':{'t':1}}", "{'app':'t'}", MISSING},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const Route *route =
            request_of(
                config_with(format("[route /a]\nauth = a\nshare_by = %s\n[auth a]\nsecret = %s",
                                   cases[i].share_by, TOKEN_SECRET)),
                "/a", "")
                ->route;
        Key first;
        Key second;
        ck_assert(
            claims_identify(claims_of(cases[i].first), route->auth, &route->share_by, &first));
        int got =
            !claims_identify(claims_of(cases[i].second), route->auth, &route->share_by, &second)
                ? MISSING
            : key_equal(first, second) ? SAME
                                       : APART;
        REQUIRE(got == cases[i].expected, "%s and %s give %d", cases[i].first, cases[i].second,
                got);
    }
}

TEST(a_key_file_that_cannot_be_used_says_why) {
    make_certificate("issuer");
    const char *pem = key_as_pem(key_generate("ES256", NULL));
    const struct {
        const char *content, *algorithm, *fault;
    } cases[] = {
        {read_file("issuer.pem"), "", NULL},
        {format("# both\n%s%s", pem, read_file("issuer.pem")), "", NULL},
        {format("\xef\xbb\xbf\n %s", key_generate("ES256", NULL)), "", NULL},
        {read_file("issuer.key"), "", "private key"},
        {run("openssl genrsa 1024 2>log | openssl rsa -RSAPublicKey_out 2>log").output, "",
         "2,048"},
        {run("openssl genpkey -algorithm ed25519 | openssl pkey -pubout").output, "", "RSA or EC"},
        {pem, "RS256", "does not suit"},
        {format("%s%.60s", pem, pem), "", "neither whole PEM"},
        {"", "", "neither"},
        {"{\"keys\":[]}", "", "no key"},
        {"{\"keys\":", "", "not JSON"},
        {key_of_secret("short"), "", "32 bytes"},
        {key_of_secret(TOKEN_SECRET), "HS512", "64 for HS512"},
        {"{\"kty\":\"EC\",\"crv\":\"P-256\",\"x\":\"AA\",\"y\":\"AA\"}", "", "malformed"},
        {"{\"kty\":\"RSA\",\"use\":\"enc\"}", "", "not for verifying"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *fault;
        json_t *keys =
            keys_from_file(text_of(cases[i].content), text_of(cases[i].algorithm), &fault);
        REQUIRE(cases[i].fault ? !keys && strstr(fault, cases[i].fault) : keys && !fault,
                "case %zu gives: %s", i, fault ? fault : "keys");
        json_decref(keys);
    }
}

TEST(a_published_set_is_bounded_and_gives_only_public_signing_keys) {
    const char *fault;
    const char *key = key_generate("ES256", "1");
    json_t *keys = keys_from_jwks(
        text_of(format("{\"keys\":[7,{\"kty\":\"OKP\"},%s,%s]}", key_of_secret(TOKEN_SECRET), key)),
        TEXT(""), &fault);
    ck_assert_uint_eq(json_array_size(keys), 1);
    ck_assert(!fault && !json_object_get(json_array_get(keys, 0), "d"));
    json_decref(keys);
    const char *many = format("{\"keys\":[%s{}]}", repeated("{},", KEYS_MAX));
    ck_assert(!keys_from_jwks(text_of(many), TEXT(""), &fault));
    assert_has(fault, "more than 100");
    const char *large = format("{\"keys\":[%s]}%s", key, repeated(" ", KEY_SET_SIZE_MAX));
    ck_assert(!keys_from_jwks(text_of(large), TEXT(""), &fault));
    assert_has(fault, "over 256 KB");
}
