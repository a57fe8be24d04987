#include "fleet/batch.h"

#include "base/metrics.h"

#include <stdlib.h>

/* Redis does nothing else meanwhile, so a batch should take it well under a millisecond. */
enum { CALLS_MAX = 32, ARGUMENTS_SIZE_MAX = 96 << 10 };

typedef struct Batch {
    RedisCall call;
    List calls;
    size_t count;
    WordList keys, arguments;
    unsigned slot;
} Batch;

static void answer_all(List *calls, const redisReply *reply) {
    List *link;
    for (size_t i = 0; (link = list_take(calls)); i++) {
        const BatchCall *call = OWNER_OF(link, BatchCall, link);
        const redisReply *item = reply_item(reply, i);
        bool is_refused = item && item->type == REDIS_REPLY_NIL;
        if (is_refused)
            metric_add(METRIC_REDIS_ERRORS, 1);
        call->on_reply(call->owner, is_refused ? NULL : item);
    }
}

static void on_reply(void *owner, const redisReply *reply) {
    Batch *batch = owner;
    answer_all(&batch->calls, reply);
    free(batch);
}

static void close_batch(Batches *batches) {
    Batch *batch = batches->open;
    Command command = {0};
    batches->open = NULL;
    batches->redis->busy_calls--;
    batches->keys_size = batch->keys.encoded.size;
    batches->arguments_size = batch->arguments.encoded.size;
    command_start_script(&command, SCRIPT_LEASE, batch->keys.count);
    command.more[0] = batch->keys;
    command.more[1] = batch->arguments;
    redis_send_to_slot(&batch->call, &command, batch->slot);
}

static void end_turn(void *owner) {
    Batches *batches = owner;
    List failed;
    list_init(&failed);
    list_move_all(&failed, &batches->failed);
    answer_all(&failed, NULL);
    if (batches->open)
        close_batch(batches);
}

static Batch *open_batch(Batches *batches, Text first_key) {
    Redis *redis = batches->redis;
    Batch *batch = calloc(1, sizeof *batch);
    task_post(&batches->end_turn);
    if (!batch)
        return NULL;
    redis_call_init(&batch->call, redis, on_reply, batch);
    list_init(&batch->calls);
    buffer_reserve(&batch->keys.encoded, batches->keys_size);
    buffer_reserve(&batch->arguments.encoded, batches->arguments_size);
    batch->slot = redis_slot_of(redis, first_key);
    word_list_add_number(&batch->arguments, redis->config->lease / MILLISECOND);
    redis->busy_calls++;
    return batches->open = batch;
}

static void add_call(Batch *batch, const Command *command) {
    size_t key_count = command->key_count;
    word_list_add_number(&batch->arguments, (int64_t)key_count);
    word_list_add_number(&batch->arguments, (int64_t)(command->count - key_count));
    for (size_t i = 0; i < command->count; i++)
        word_list_add(i < key_count ? &batch->keys : &batch->arguments, command_word(command, i));
    batch->count++;
}

void batches_init(Batches *batches, Redis *redis) {
    *batches = (Batches){.redis = redis};
    list_init(&batches->failed);
    task_init(&batches->end_turn, redis->loop, end_turn, batches);
}

void batch_send(Batches *batches, BatchCall *call, const Command *command) {
    Batch *batch = batches->open ? batches->open : open_batch(batches, command_word(command, 0));
    list_append(batch ? &batch->calls : &batches->failed, &call->link);
    if (!batch)
        return;
    batch->arguments.encoded.failed |= command->text.failed;
    add_call(batch, command);
    if (batch->count == CALLS_MAX || batch->arguments.encoded.size > ARGUMENTS_SIZE_MAX ||
        batches->redis->config->mode == REDIS_CLUSTER)
        close_batch(batches);
}
