#include "auth/keys.h"

#include <jose/b64.h>
#include <jose/jwk.h>
#include <jose/openssl.h>
#include <openssl/err.h>
#include <openssl/pem.h>

/* The least is RFC 7518's, and the most keeps a signature quick to refuse. */
enum { RSA_BYTES_LEAST = 256, RSA_BYTES_MOST = 1024, SECRET_BYTES_MOST = 1024 };

static const char no_memory[] = "out of memory";

/* Of each kind of key, the first is its usual algorithm. */
static const struct Algorithm {
    const char *name, *type, *curve;
    size_t secret_bytes;
} algorithms[] = {
    {"RS256", "RSA", ""},     {"RS384", "RSA", ""},     {"RS512", "RSA", ""},
    {"PS256", "RSA", ""},     {"PS384", "RSA", ""},     {"PS512", "RSA", ""},
    {"ES256", "EC", "P-256"}, {"ES384", "EC", "P-384"}, {"ES512", "EC", "P-521"},
    {"HS256", "oct", "", 32}, {"HS384", "oct", "", 48}, {"HS512", "oct", "", 64},
};

static Text member(const json_t *object, const char *name) {
    return text_of(json_string_value(json_object_get(object, name)));
}

static const struct Algorithm *algorithm_of(const json_t *jwk, Text fallback) {
    Text name = json_object_get(jwk, "alg") ? member(jwk, "alg") : fallback;
    for (const struct Algorithm *each = algorithms; each < algorithms + COUNT(algorithms); each++)
        if ((!name.size || text_like(name, text_of(each->name))) &&
            text_equal(member(jwk, "kty"), text_of(each->type)) &&
            text_equal(member(jwk, "crv"), text_of(each->curve)))
            return each;
    return NULL;
}

static size_t decoded_size(const json_t *jwk, const char *name) {
    Text text = member(jwk, name);
    size_t size = jose_b64_dec_buf(text.at, text.size, NULL, 0);
    return size == SIZE_MAX ? 0 : size;
}

static const char *material_fault(const json_t *key, const struct Algorithm *algorithm) {
    size_t size = decoded_size(key, algorithm->secret_bytes ? "k" : "n");
    if (algorithm->secret_bytes) {
        unsigned char bytes[SECRET_BYTES_MOST];
        bool fits = size >= algorithm->secret_bytes && size <= sizeof bytes;
        return fits && jose_b64_dec(json_object_get(key, "k"), bytes, size) == size
                   ? NULL
                   : "a secret needs 32 bytes or more (48 for HS384, 64 for HS512), up to 1,024; "
                     "if the API must keep this one, use check_url";
    }
    if (!*algorithm->curve &&
        (size < RSA_BYTES_LEAST || size > RSA_BYTES_MOST + 1 || decoded_size(key, "e") > 8))
        return "an RSA key needs 2,048 to 8,192 bits, and a small exponent";
    EVP_PKEY *parsed = jose_openssl_jwk_to_EVP_PKEY(NULL, key);
    EVP_PKEY_free(parsed);
    ERR_clear_error();
    return parsed ? NULL : "the key's numbers are malformed";
}

static json_t *public_part(const json_t *jwk, const struct Algorithm *algorithm) {
    static const char *const kept[] = {"kty", "kid", "crv", "x", "y", "n", "e", "k"};
    json_t *key = json_pack("{ss}", "alg", algorithm->name);
    for (size_t i = 0; key && i < COUNT(kept); i++) {
        Text value = member(jwk, kept[i]);
        /* Some publishers pad their base64, which libjose refuses. */
        while (strcmp(kept[i], "kid") != 0 && text_ends(value, TEXT("=")))
            value.size--;
        if (value.size && json_object_set_new(key, kept[i], json_stringn(value.at, value.size))) {
            json_decref(key);
            key = NULL;
        }
    }
    return key;
}

/* Returns why the key was left out, or NULL. */
static const char *add_key(json_t *keys, const json_t *jwk, Text fallback) {
    const struct Algorithm *algorithm = algorithm_of(jwk, fallback);
    if (!algorithm)
        return "the key is not RSA, EC (P-256, P-384, P-521) or a secret, or does not suit its "
               "algorithm";
    if (!jose_jwk_prm(NULL, jwk, false, "verify"))
        return "the key is not for verifying signatures";
    if (json_array_size(keys) == KEYS_MAX)
        return "there are more than 100 keys";
    json_t *key = public_part(jwk, algorithm);
    const char *fault = key ? material_fault(key, algorithm) : no_memory;
    if (!fault && json_array_append(keys, key))
        fault = no_memory;
    json_decref(key);
    return fault;
}

static json_t *unless_fault(json_t *keys, const char *fault) {
    if (!fault)
        return keys;
    json_decref(keys);
    return NULL;
}

json_t *keys_from_secret(Text secret, Text algorithm, const char **fault) {
    json_t *keys = json_array();
    json_t *jwk = json_pack("{ssso}", "kty", "oct", "k", jose_b64_enc(secret.at, secret.size));
    /* Anyone could sign with a public key that was taken for a secret. */
    *fault = text_contains_like(secret, TEXT("-----BEGIN")) ? "a PEM key belongs in key_file"
             : keys && jwk                                  ? add_key(keys, jwk, algorithm)
                                                            : no_memory;
    json_decref(jwk);
    return unless_fault(keys, *fault);
}

static json_t *keys_from_list(const json_t *list, Text algorithm, bool takes_secrets,
                              const char **fault) {
    bool fits = json_array_size(list) <= KEYS_MAX;
    json_t *keys = fits ? json_array() : NULL;
    *fault = keys ? "there is no key" : fits ? no_memory : "there are more than 100 keys";
    for (size_t i = 0; keys && i < json_array_size(list); i++) {
        const json_t *jwk = json_array_get(list, i);
        *fault = takes_secrets || !text_equal(member(jwk, "kty"), TEXT("oct"))
                     ? add_key(keys, jwk, algorithm)
                     : "a secret that is published is no secret";
        if (*fault == no_memory)
            return unless_fault(keys, *fault);
    }
    if (json_array_size(keys))
        *fault = NULL;
    return keys;
}

static json_t *keys_from_json(Text content, Text algorithm, bool is_file, const char **fault) {
    if (content.size > KEY_SET_SIZE_MAX) {
        *fault = "the key set is over 256 KB";
        return NULL;
    }
    json_t *root = json_loadb(content.at, content.size, JSON_REJECT_DUPLICATES, NULL);
    json_t *list = is_file && json_object_get(root, "kty")
                       ? json_pack("[O]", root)
                       : json_incref(json_object_get(root, "keys"));
    *fault = "this is not JSON with a list of \"keys\"";
    json_t *keys = json_is_array(list) ? keys_from_list(list, algorithm, is_file, fault) : NULL;
    json_decref(list);
    json_decref(root);
    return keys;
}

json_t *keys_from_jwks(Text content, Text algorithm, const char **fault) {
    return keys_from_json(text_without_bom(content), algorithm, false, fault);
}

static EVP_PKEY *key_of_block(const char *label, const unsigned char *bytes, long size) {
    if (strcmp(label, PEM_STRING_PUBLIC) == 0)
        return d2i_PUBKEY(NULL, &bytes, size);
    if (strcmp(label, PEM_STRING_RSA_PUBLIC) == 0)
        return d2i_PublicKey(EVP_PKEY_RSA, NULL, &bytes, size);
    X509 *certificate = d2i_X509(NULL, &bytes, size);
    EVP_PKEY *key = X509_get_pubkey(certificate);
    X509_free(certificate);
    return key;
}

static const char *add_block(json_t *keys, const char *label, const unsigned char *bytes, long size,
                             Text algorithm) {
    if (strstr(label, "PRIVATE"))
        return "this is a private key; give the public one, from \"openssl pkey -pubout\"";
    EVP_PKEY *key = key_of_block(label, bytes, size);
    json_t *jwk = key ? jose_openssl_jwk_from_EVP_PKEY(NULL, key) : NULL;
    const char *fault =
        jwk ? add_key(keys, jwk, algorithm) : "a PEM block is not a public RSA or EC key";
    json_decref(jwk);
    EVP_PKEY_free(key);
    return fault;
}

static json_t *keys_from_pem(Text content, Text algorithm, const char **fault) {
    json_t *keys = json_array();
    BIO *input = BIO_new_mem_buf(content.at, (int)content.size);
    char *label;
    char *headers;
    unsigned char *bytes;
    long size;
    *fault = keys && input ? NULL : no_memory;
    while (!*fault && PEM_read_bio(input, &label, &headers, &bytes, &size)) {
        *fault = add_block(keys, label, bytes, size, algorithm);
        OPENSSL_free(label);
        OPENSSL_free(headers);
        OPENSSL_free(bytes);
    }
    if (!*fault &&
        (!json_array_size(keys) || ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE))
        *fault = "this is neither whole PEM nor a JWK";
    ERR_clear_error();
    BIO_free(input);
    return keys;
}

json_t *keys_from_file(Text content, Text algorithm, const char **fault) {
    Text rest = content = content.size ? text_without_bom(content) : TEXT("");
    while (rest.size && char_is_one_of(rest.at[0], " \t\r\n"))
        rest = text_after(rest, 1);
    json_t *keys = text_starts(rest, TEXT("{")) ? keys_from_json(content, algorithm, true, fault)
                                                : keys_from_pem(content, algorithm, fault);
    return unless_fault(keys, *fault);
}

bool keys_include(const json_t *whole, const json_t *part) {
    for (size_t i = 0; i < json_array_size(part); i++) {
        bool is_found = false;
        for (size_t j = 0; !is_found && j < json_array_size(whole); j++)
            is_found = json_equal(json_array_get(part, i), json_array_get(whole, j));
        if (!is_found)
            return false;
    }
    return true;
}
