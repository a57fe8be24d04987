/* The CRC-32 of gzip. zlib's own would be most of what watching a large body costs. */
#pragma once

#include "base/text.h"

/* `crc` is that of the bytes before, or 0. */
uint32_t crc_extend(uint32_t crc, Text data);
