/* A table of fixed size that remembers a few bytes for a digest, and forgets when it is crowded.
 *
 * Any thread may use it, and none ever waits. It starts zeroed, and a static one takes memory only
 * as it fills, up to 2 MB. */
#pragma once

#include "base/digest.h"

#include <stdatomic.h>

enum { MEMO_SETS = 4096, MEMO_WAYS = 8, MEMO_VALUE_WORDS = 5 };
enum { MEMO_VALUE_SIZE = MEMO_VALUE_WORDS * sizeof(uint64_t) };

typedef struct {
    _Atomic uint64_t version; /* 0 if it is empty, and odd while it is written */
    _Atomic uint64_t high, low, words[MEMO_VALUE_WORDS];
} MemoSlot;

typedef struct {
    MemoSlot sets[MEMO_SETS][MEMO_WAYS];
} Memo;

/* `size` is at most MEMO_VALUE_SIZE. */
bool memo_get(const Memo *memo, Key key, void *value, size_t size);
void memo_put(Memo *memo, Key key, const void *value, size_t size);
