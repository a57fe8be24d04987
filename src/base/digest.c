/* OpenSSL's EVP interface allocates for each digest, which a hit must not; this one does not. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "base/digest.h"

#include <endian.h>

void digest_start(Digest *digest) {
    SHA256_Init(&digest->state);
}

void digest_add_raw(Digest *digest, Text text) {
    SHA256_Update(&digest->state, text.at, text.size);
}

/* Seven bits to a byte, so that a usual key fits one SHA-256 block. */
void digest_add_number(Digest *digest, uint64_t number) {
    char bytes[10];
    size_t size = 0;
    for (; number > 0x7f; number >>= 7)
        bytes[size++] = (char)(number | 0x80);
    bytes[size++] = (char)number;
    digest_add_raw(digest, (Text){bytes, size});
}

void digest_add(Digest *digest, Text text) {
    digest_add_number(digest, text.size);
    digest_add_raw(digest, text);
}

void digest_add_key(Digest *digest, Key key) {
    uint64_t words[] = {htobe64(key.high), htobe64(key.low)};
    digest_add_raw(digest, (Text){(const char *)words, sizeof words});
}

Key digest_finish(Digest *digest) {
    uint64_t words[SHA256_DIGEST_LENGTH / sizeof(uint64_t)];
    SHA256_Final((unsigned char *)words, &digest->state);
    return (Key){be64toh(words[0]), be64toh(words[1])};
}

Key digest_of(Text text) {
    Digest digest;
    digest_start(&digest);
    digest_add_raw(&digest, text);
    return digest_finish(&digest);
}
