#include "harness/tokens.h"

#include <jose/b64.h>
#include <jose/jwk.h>
#include <jose/jws.h>
#include <jose/openssl.h>
#include <openssl/pem.h>

static json_t *parsed(const char *text) {
    json_t *value = json_loads(text, 0, NULL);
    REQUIRE(value, "no JSON: %s", text);
    return value;
}

/* Releases the value. */
static char *dumped(json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT);
    char *copy = format("%s", text);
    free(text);
    json_decref(value);
    return copy;
}

static char *encoded(const char *bytes) {
    size_t room = 2 * strlen(bytes) + 4;
    char *text = scratch(room);
    jose_b64_enc_buf(bytes, strlen(bytes), text, room);
    return text;
}

char *base64url(const char *json) {
    char *copy = format("%s", json);
    for (char *quote; (quote = strchr(copy, '\''));)
        *quote = '"';
    return encoded(copy);
}

char *key_generate(const char *algorithm, const char *id) {
    json_t *key = json_pack("{ssss*}", "alg", algorithm, "kid", id);
    REQUIRE(jose_jwk_gen(NULL, key), "cannot make a key for %s", algorithm);
    return dumped(key);
}

char *key_of_secret(const char *secret) {
    return dumped(json_pack("{ssss}", "kty", "oct", "k", encoded(secret)));
}

char *key_public(const char *key) {
    json_t *jwk = parsed(key);
    REQUIRE(jose_jwk_pub(NULL, jwk), "no public part in %s", key);
    return dumped(jwk);
}

char *key_as_pem(const char *key) {
    json_t *jwk = parsed(key);
    EVP_PKEY *pair = jose_openssl_jwk_to_EVP_PKEY(NULL, jwk);
    BIO *out = BIO_new(BIO_s_mem());
    char *bytes;
    REQUIRE(PEM_write_bio_PUBKEY(out, pair), "no PEM for %s", key);
    size_t size = (size_t)BIO_get_mem_data(out, &bytes);
    char *pem = string_of((Text){bytes, size});
    BIO_free(out);
    EVP_PKEY_free(pair);
    json_decref(jwk);
    return pem;
}

char *token_sign(const char *key, const char *header, const char *claims) {
    json_t *jwk = parsed(key);
    json_t *jws = json_pack("{ss}", "payload", base64url(claims));
    json_t *signature = json_pack("{ss}", "protected", base64url(header));
    json_object_del(jwk, "alg");
    REQUIRE(jose_jws_sig(NULL, jws, signature, jwk), "cannot sign with %s", header);
    char *token = format("%s.%s.%s", base64url(header), base64url(claims),
                         json_string_value(json_object_get(jws, "signature")));
    json_decref(signature);
    json_decref(jws);
    json_decref(jwk);
    return token;
}

char *token_of(const char *key, const char *claims) {
    json_t *jwk = parsed(key);
    const char *algorithm = json_string_value(json_object_get(jwk, "alg"));
    char *header = dumped(json_pack("{sssO*}", "alg", algorithm ? algorithm : "HS256", "kid",
                                    json_object_get(jwk, "kid")));
    json_decref(jwk);
    return token_sign(key, header, claims);
}

char *bearer_of(const char *claims) {
    return format("Authorization: Bearer %s\r\n", token_of(key_of_secret(TOKEN_SECRET), claims));
}

double seconds_from_now(Time offset) {
    return time_in_seconds(clock_wall() + offset);
}
