/* After Aumasson and Bernstein, 2012. OpenSSL's own needs an allocation, which a hit must not. */
#include "base/siphash.h"

#include <endian.h>
#include <stdlib.h>
#include <unistd.h>

static Key secret;

__attribute__((constructor)) static void draw_secret(void) {
    if (getentropy(&secret, sizeof secret) != 0)
        abort();
}

Key siphash_secret(void) {
    return secret;
}

static uint64_t rotate(uint64_t word, unsigned bits) {
    return word << bits | word >> (64 - bits);
}

static inline void mix(uint64_t v[4], int rounds) {
    for (int i = 0; i < rounds; i++) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

static inline void absorb(uint64_t v[4], uint64_t word) {
    v[3] ^= word;
    mix(v, 2);
    v[0] ^= word;
}

static inline uint64_t squeeze(uint64_t v[4]) {
    mix(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

Key siphash(Key key, Text text) {
    uint64_t v[] = {key.high ^ 0x736f6d6570736575U, key.low ^ 0x646f72616e646f6dU ^ 0xee,
                    key.high ^ 0x6c7967656e657261U, key.low ^ 0x7465646279746573U};
    uint64_t word;
    size_t done = 0;
    for (; done + sizeof word <= text.size; done += sizeof word) {
        memcpy(&word, text.at + done, sizeof word);
        absorb(v, le64toh(word));
    }
    word = (uint64_t)text.size << 56;
    for (size_t i = 0; done + i < text.size; i++)
        word |= (uint64_t)(unsigned char)text.at[done + i] << (8 * i);
    absorb(v, word);
    v[2] ^= 0xee;
    uint64_t first = squeeze(v);
    v[1] ^= 0xdd;
    return (Key){first, squeeze(v)};
}
