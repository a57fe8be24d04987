#include "graphql/memo.h"

#include "base/random.h"

#include <assert.h>

static bool holds(const MemoSlot *slot, Key key) {
    return slot->high == key.high && slot->low == key.low;
}

bool memo_get(const Memo *memo, Key key, void *value, size_t size) {
    assert(size <= MEMO_VALUE_SIZE);
    for (size_t way = 0; way < MEMO_WAYS; way++) {
        const MemoSlot *slot = &memo->sets[key.low % MEMO_SETS][way];
        uint64_t version = slot->version;
        if (!version || version % 2 || !holds(slot, key))
            continue;
        uint64_t words[MEMO_VALUE_WORDS];
        for (size_t i = 0; i < MEMO_VALUE_WORDS; i++)
            words[i] = slot->words[i];
        if (slot->version != version)
            return false;
        memcpy(value, words, size);
        return true;
    }
    return false;
}

static MemoSlot *find_slot(Memo *memo, Key key) {
    MemoSlot *set = memo->sets[key.low % MEMO_SETS];
    for (size_t way = 0; way < MEMO_WAYS; way++)
        if (!set[way].version || holds(&set[way], key))
            return &set[way];
    return &set[random_number() % MEMO_WAYS];
}

void memo_put(Memo *memo, Key key, const void *value, size_t size) {
    assert(size <= MEMO_VALUE_SIZE);
    uint64_t words[MEMO_VALUE_WORDS] = {0};
    memcpy(words, value, size);
    MemoSlot *slot = find_slot(memo, key);
    uint64_t version = slot->version;
    /* Of two writers, one gives way and takes another slot. */
    while (version % 2 || !atomic_compare_exchange_strong(&slot->version, &version, version + 1)) {
        slot = &memo->sets[key.low % MEMO_SETS][random_number() % MEMO_WAYS];
        version = slot->version;
    }
    slot->high = key.high;
    slot->low = key.low;
    for (size_t i = 0; i < MEMO_VALUE_WORDS; i++)
        slot->words[i] = words[i];
    slot->version = version + 2;
}
