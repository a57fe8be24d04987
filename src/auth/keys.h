/* Reads keys. A key set is a JSON array of JWKs, each with the one algorithm that it verifies and
 * no private part. The caller owns it. */
#pragma once

#include "base/text.h"

#include <jansson.h>

enum { KEY_SET_SIZE_MAX = 256 * 1024, KEYS_MAX = 100 };

/* Each gives NULL and a `fault` for input that it cannot use. `algorithm` may be empty, and is for
 * keys that name none. */
json_t *keys_from_secret(Text secret, Text algorithm, const char **fault);
/* PEM, a JWK or a JWK set, with at least one usable key. */
json_t *keys_from_file(Text content, Text algorithm, const char **fault);
/* A published set. Keys of other kinds, and secrets, are left out, so it may come out empty. Then
 * too `fault` says why. */
json_t *keys_from_jwks(Text content, Text algorithm, const char **fault);

/* True if every key of `part` is in `whole`. */
bool keys_include(const json_t *whole, const json_t *part);
