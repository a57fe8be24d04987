/* A keyed hash for tables that never leave the process. Where the CPU has no SHA instructions, it
 * is several times as fast as a digest. On any thread. */
#pragma once

#include "base/digest.h"

/* SipHash-2-4 with 128 bits of output. To hash several parts, let each result be the next key. */
Key siphash(Key key, Text text);
/* The first key: random, and the same for the life of the process. */
Key siphash_secret(void);
