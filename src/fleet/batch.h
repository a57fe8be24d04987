/* The calls of lease.lua from one turn of the fleet's loop, sent as one command. Redis then starts
 * the script once, and wakes us once. In a Cluster each goes alone, as their slots differ. */
#pragma once

#include "fleet/redis.h"

typedef struct {
    Redis *redis;
    struct Batch *open;
    List failed; /* calls that found no memory for a batch */
    Task end_turn;
    size_t keys_size, arguments_size; /* of the last batch, as a guess for the next */
} Batches;

/* It lives in its owner, who must outlast the reply. That comes as a RedisCall's does. */
typedef struct {
    OnReply on_reply;
    void *owner;
    List link;
} BatchCall;

void batches_init(Batches *batches, Redis *redis);
/* The command's words are the call's keys and then the arguments. They are copied. */
void batch_send(Batches *batches, BatchCall *call, const Command *command);

static inline bool batch_call_is_busy(const BatchCall *call) {
    return list_is_linked(&call->link);
}
