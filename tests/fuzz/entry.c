/* A value in Redis, as each kind of reply to a look. Its checksum is put right, so that the fuzzer
 * gets past it. */
#include "fuzz/common.h"

#include "cache/lookup.h"
#include "fleet/lease_script.h"

enum { RECORD_START = 96 };

static redisReply string_reply(Text text) {
    return (redisReply){.type = REDIS_REPLY_STRING, .str = (char *)text.at, .len = text.size};
}

static void look(Text result, Text value, Text apart) {
    static Cache *cache;
    if (!cache)
        cache = cache_new(1 << 20);
    redisReply items[] = {string_reply(result),
                          {.type = REDIS_REPLY_INTEGER},
                          string_reply(value),
                          string_reply(apart)};
    redisReply reply = {.type = REDIS_REPLY_ARRAY,
                        .elements = COUNT(items),
                        .element = (redisReply *[]){items, items + 1, items + 2, items + 3}};
    Answer answer = claim_read_look(&(Claim){.order.url = TEXT("/a")}, &reply).answer;
    if (answer.entry) {
        ledger_admit_shared(cache->ledger, answer.entry, answer.position);
        cache_entry_is_variant(answer.entry, fuzz_ask());
        cache_entry_allows(answer.entry, fuzz_ask());
        cache_may_serve_stale(cache, answer.entry, fuzz_ask()->route, DAY);
        assert(block_is_valid(entry_block(answer.entry)));
    }
    entry_release(answer.entry);
}

void fuzz(Text input) {
    Buffer value = {0};
    buffer_add(&value, input);
    buffer_add_binary(&value, record_checksum(text_after(input, RECORD_START)), 4);
    look(TEXT("marker"), buffer_text(&value), TEXT(""));
    look(TEXT("busy"), buffer_text(&value), TEXT(""));
    look(TEXT("entry"), buffer_text(&value), TEXT(""));
    look(TEXT("handover"), buffer_text(&value), TEXT("list"));
    buffer_free(&value);
}
