/* A token as it comes, and the same bytes as the header and claims of one with a good signature. */
#include "auth/token.h"
#include "auth/claims.h"
#include "auth/keys.h"
#include "fuzz/common.h"

#include <jose/b64.h>
#include <jose/jws.h>

#define SECRET "thirty-two bytes or more, for the fuzzer"

static const Config *config;
static json_t *keys;

static void prepare(void) {
    Buffer errors = {0};
    const char *fault;
    config = config_parse(&(ConfigSource){0},
                          TEXT("[upstream a]\nurl = http://a\n[route /]\nauth = a\n"
                               "share_by = sub, a.b\n[auth a]\naudience = a\nissuer = i\n"
                               "require = scope=read\nsecret = " SECRET),
                          &errors);
    keys = keys_from_secret(TEXT(SECRET), TEXT(""), &fault);
    assert(config && keys);
}

static void ignore_claim(Text name, Key value, void *context) {
}

static Reason examine(Text token) {
    json_t *claims;
    Time expires;
    Key identity;
    Reason fault = token_verify(token, keys, &claims);
    assert(fault ? !claims : token_has_shape(token));
    if (fault)
        return fault;
    token_check(claims, config->auths[0], 1000 * SECOND, &expires);
    claims_meet_require(claims, config->auths[0]);
    claims_identify(claims, config->auths[0], &config->auths[0]->require, &identity);
    claims_find(claims, config->auths[0], TEXT("a.b.c"));
    json_t *hashed = claims_hashed(claims);
    claims_visit(hashed, ignore_claim, NULL);
    json_decref(hashed);
    json_decref(claims);
    return REASON_NONE;
}

static void examine_signed(Text header, Text claims) {
    json_t *jws = json_pack("{so}", "payload", jose_b64_enc(claims.at, claims.size));
    json_t *any_header = jose_b64_enc(header.at, header.size);
    bool is_signed = jose_jws_sig(NULL, jws, NULL, json_array_get(keys, 0));
    assert(is_signed);
    const json_t *headers[] = {json_object_get(jws, "protected"), any_header};
    for (size_t i = 0; i < COUNT(headers); i++) {
        Buffer token = {0};
        buffer_format(&token, "%s.%s.%s", json_string_value(headers[i]),
                      json_string_value(json_object_get(jws, "payload")),
                      json_string_value(json_object_get(jws, "signature")));
        Reason fault = examine(buffer_text(&token));
        assert(fault || json_equal(headers[i], headers[0]));
        buffer_free(&token);
    }
    json_decref(any_header);
    json_decref(jws);
}

void fuzz(Text input) {
    if (!config)
        prepare();
    Reason fault = examine(input);
    assert(fault);
    Text header = text_cut(&input, '\n');
    examine_signed(header, input);
}
