/* An entry's value in Redis, with its checksum put right so that the fuzzer gets past it. */
#include "fuzz/common.h"

#include "fleet/lease_state.h"
#include "persist/record.h"

enum { RECORD_START = 96 };

void fuzz(Text input) {
    static Cache *cache;
    if (!cache)
        cache = cache_new(1 << 20);
    Buffer value = {0};
    buffer_add(&value, input);
    buffer_add_binary(&value, record_checksum(text_after(input, RECORD_START)), 4);
    redisReply left = {.type = REDIS_REPLY_INTEGER};
    redisReply text = {.type = REDIS_REPLY_STRING, .str = value.at, .len = value.size};
    redisReply reply = {
        .type = REDIS_REPLY_ARRAY, .elements = 3, .element = (redisReply *[]){&left, &left, &text}};
    lease_read_marker(&reply);
    Answer answer = lease_read_entry(&(Lease){.order.url = TEXT("/a")}, &reply);
    if (answer.entry) {
        ledger_admit_shared(cache->ledger, answer.entry, answer.position);
        cache_entry_suits(answer.entry, fuzz_ask());
        cache_may_serve_stale(cache, answer.entry, fuzz_ask()->route, DAY);
        assert(block_is_valid(entry_block(answer.entry)));
    }
    entry_release(answer.entry);
    buffer_free(&value);
}
