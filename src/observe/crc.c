#include "observe/crc.h"

#include <zlib.h>

static uint32_t extend_by_zlib(uint32_t crc, Text data) {
    return data.size ? (uint32_t)crc32_z(crc, (const Bytef *)data.at, data.size) : crc;
}

#ifdef __x86_64__
#include <immintrin.h>

enum { LANES = 4, BLOCK_SIZE = LANES * sizeof(__m128i) };

/* Carry-less multiplication folds each block into the next, and the last then has the remainder of
 * the whole. The factors are x^544 and x^480 modulo the polynomial, with their bits reversed. */
__attribute__((target("pclmul"))) static uint32_t extend_by_folding(uint32_t crc, Text data) {
    const __m128i factors = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
    __m128i lanes[LANES];
    memcpy(lanes, data.at, BLOCK_SIZE);
    lanes[0] ^= _mm_cvtsi32_si128((int)~crc);
    for (data = text_after(data, BLOCK_SIZE); data.size >= BLOCK_SIZE;
         data = text_after(data, BLOCK_SIZE)) {
#pragma GCC unroll 4
        for (size_t i = 0; i < LANES; i++)
            lanes[i] = _mm_clmulepi64_si128(lanes[i], factors, 0x00) ^
                       _mm_clmulepi64_si128(lanes[i], factors, 0x11) ^
                       _mm_loadu_si128((const __m128i_u *)(const void *)data.at + i);
    }
    char last[BLOCK_SIZE];
    memcpy(last, lanes, BLOCK_SIZE);
    return extend_by_zlib(extend_by_zlib(UINT32_MAX, (Text){last, BLOCK_SIZE}), data);
}
#endif

uint32_t crc_extend(uint32_t crc, Text data) {
#ifdef __x86_64__
    if (data.size >= BLOCK_SIZE && __builtin_cpu_supports("pclmul"))
        return extend_by_folding(crc, data);
#endif
    return extend_by_zlib(crc, data);
}
