/* A key file or a published key set, which gives keys or a reason, and never a private part. */
#include "auth/keys.h"
#include "auth/token.h"
#include "fuzz/common.h"

static void try_keys(json_t *keys, const char *fault) {
    /* Unsigned, with the algorithms RS256 and ES256. */
    static const char *const tokens[] = {"eyJhbGciOiJSUzI1NiJ9.e30.AAAA",
                                         "eyJhbGciOiJFUzI1NiJ9.e30.AAAA"};
    assert(!fault == (json_array_size(keys) > 0) && json_array_size(keys) <= KEYS_MAX);
    for (size_t i = 0; i < json_array_size(keys); i++)
        assert(!json_object_get(json_array_get(keys, i), "d"));
    for (size_t i = 0; i < COUNT(tokens); i++) {
        json_t *claims;
        Reason reason = token_verify(text_of(tokens[i]), keys, &claims);
        assert(reason);
    }
    json_decref(keys);
}

void fuzz(Text input) {
    const char *fault;
    json_t *keys = keys_from_file(input, TEXT(""), &fault);
    try_keys(keys, fault);
    keys = keys_from_jwks(input, TEXT(""), &fault);
    try_keys(keys, fault);
}
