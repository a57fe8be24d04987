/* Keys: the first 128 bits of SHA-256, the same on every host. */
#pragma once

#include "base/text.h"

#include <openssl/sha.h>

typedef struct {
    uint64_t high, low;
} Key;

/* Plain data: a copy goes on from where the original stood. */
typedef struct {
    SHA256_CTX state;
} Digest;

void digest_start(Digest *digest);
/* Adds `text` after its length, so that no two different lists of parts give the same input. */
void digest_add(Digest *digest, Text text);
void digest_add_number(Digest *digest, uint64_t number);
void digest_add_key(Digest *digest, Key key);
void digest_add_raw(Digest *digest, Text text);
Key digest_finish(Digest *digest);
/* The digest of these raw bytes alone. */
Key digest_of(Text text);

static inline bool key_equal(Key a, Key b) {
    return a.high == b.high && a.low == b.low;
}

#define KEY_FORMAT "%016llx%016llx"
#define KEY_ARGS(key) (unsigned long long)(key).high, (unsigned long long)(key).low
