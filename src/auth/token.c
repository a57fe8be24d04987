#include "auth/token.h"

#include <jose/b64.h>
#include <jose/jws.h>
#include <openssl/err.h>
#include <stdlib.h>

/* A token that names no key must not cost a signature for each of a hundred. */
enum { KEYS_TRIED_MAX = 8 };

typedef struct {
    Text header, payload, signature;
} Parts;

static bool split(Text token, Parts *parts) {
    parts->header = text_cut(&token, '.');
    parts->payload = text_cut(&token, '.');
    parts->signature = token;
    return parts->header.size && parts->payload.size && token.size && !text_has(token, '.');
}

bool token_has_shape(Text token) {
    Parts parts;
    return split(token, &parts);
}

/* Parsers differ on which of two members of one name counts, so such an object is refused. */
static json_t *decode_object(Text part) {
    char *bytes = malloc(part.size);
    size_t size = bytes ? jose_b64_dec_buf(part.at, part.size, bytes, part.size) : SIZE_MAX;
    json_t *value = size == SIZE_MAX ? NULL : json_loadb(bytes, size, JSON_REJECT_DUPLICATES, NULL);
    free(bytes);
    if (json_is_object(value))
        return value;
    json_decref(value);
    return NULL;
}

/* The token's "alg" only finds the key. A key verifies with its own algorithm and no other. */
static bool suits(const json_t *key, const json_t *header) {
    const json_t *wanted = json_object_get(header, "kid");
    const json_t *id = json_object_get(key, "kid");
    return json_equal(json_object_get(key, "alg"), json_object_get(header, "alg")) &&
           (!wanted || !id || json_equal(wanted, id));
}

static void ignore_error(void *context, const char *file, int line, uint64_t error,
                         const char *format, va_list arguments) {
}

static bool is_signed_by(const Parts *parts, const json_t *key) {
    jose_cfg_t *quiet = jose_cfg();
    json_t *jws = json_pack("{ss%ss%ss%}", "protected", parts->header.at, parts->header.size,
                            "payload", parts->payload.at, parts->payload.size, "signature",
                            parts->signature.at, parts->signature.size);
    if (quiet)
        jose_cfg_set_err_func(quiet, ignore_error, NULL);
    bool is_signed = quiet && jws && jose_jws_ver(quiet, jws, NULL, key, true);
    ERR_clear_error();
    json_decref(jws);
    if (quiet)
        jose_cfg_decref(quiet);
    return is_signed;
}

static Reason check_signature(const Parts *parts, const json_t *header, const json_t *keys) {
    if (!json_is_string(json_object_get(header, "alg")))
        return REASON_AUTH_MALFORMED;
    /* RFC 7515 4.1.11: an extension that is not understood spoils the token, and none is. */
    if (json_object_get(header, "crit"))
        return REASON_AUTH_UNSUPPORTED;
    size_t tried = 0;
    for (size_t i = 0; i < json_array_size(keys) && tried < KEYS_TRIED_MAX; i++) {
        const json_t *key = json_array_get(keys, i);
        if (!suits(key, header))
            continue;
        if (is_signed_by(parts, key))
            return REASON_NONE;
        tried++;
    }
    return tried ? REASON_AUTH_SIGNATURE : keys ? REASON_AUTH_UNKNOWN_KEY : REASON_AUTH_NO_KEYS;
}

Reason token_verify(Text token, const json_t *keys, json_t **claims) {
    Parts parts;
    json_t *header = split(token, &parts) ? decode_object(parts.header) : NULL;
    Reason fault = header ? check_signature(&parts, header, keys) : REASON_AUTH_MALFORMED;
    json_decref(header);
    *claims = fault ? NULL : decode_object(parts.payload);
    return fault || *claims ? fault : REASON_AUTH_MALFORMED;
}

/* Leaves `moment` as it is if there is no such claim. False if that is not a number. */
static bool read_moment(const json_t *claims, const char *name, Time *moment) {
    const json_t *value = json_object_get(claims, name);
    const double latest = 1e12;
    if (json_is_number(value))
        *moment = time_scaled(SECOND, MAX(0, MIN(json_number_value(value), latest)));
    return !value || json_is_number(value);
}

static bool is_text(const json_t *value, Text text) {
    return json_is_string(value) && text_equal(text_of(json_string_value(value)), text);
}

/* RFC 7519 4.1.3: a token that names its audience is for nobody else. */
static bool is_for(const json_t *named, const Words *audience) {
    for (size_t i = 0; i < audience->count; i++) {
        if (is_text(named, audience->items[i]))
            return true;
        for (size_t j = 0; j < json_array_size(named); j++)
            if (is_text(json_array_get(named, j), audience->items[i]))
                return true;
    }
    return !named && !audience->count;
}

Reason token_check(const json_t *claims, const AuthConfig *config, Time wall, Time *expires) {
    Time begins = 0;
    *expires = NEVER;
    if (!read_moment(claims, "exp", expires) || !read_moment(claims, "nbf", &begins))
        return REASON_AUTH_MALFORMED;
    /* RFC 7800: such a token is good only with proof of a key, which the origin alone checks. */
    if (json_object_get(claims, "cnf"))
        return REASON_AUTH_UNSUPPORTED;
    if (wall >= *expires)
        return REASON_AUTH_EXPIRED;
    if (wall < begins)
        return REASON_AUTH_NOT_YET_VALID;
    if (config->issuer.size && !is_text(json_object_get(claims, "iss"), config->issuer))
        return REASON_AUTH_ISSUER;
    return is_for(json_object_get(claims, "aud"), &config->audience) ? REASON_NONE
                                                                     : REASON_AUTH_AUDIENCE;
}
