#include "fleet/redis.h"

#include "base/metrics.h"

#include <stdio.h>

enum { REDIRECTIONS_MAX = 5 };

static const Time retry_pause = 10 * MILLISECOND;

void command_start_script(Command *command, Script script, size_t keys) {
    buffer_reserve(&command->text, 512);
    command_add(command, TEXT("EVALSHA"));
    command_add(command, script_hash(script));
    command_add_number(command, (int64_t)keys);
}

/* A Cluster would send a plain message to every node. */
static bool is_sharded(const Redis *redis) {
    return redis->config->mode == REDIS_CLUSTER;
}

/* Channels know nothing of databases, so their names must. */
static void add_channel(Buffer *out, const Redis *redis, Text key) {
    buffer_add(out, key);
    buffer_add_char(out, '@');
    buffer_add_number(out, redis->config->database);
}

Text redis_key_of_channel(Text channel) {
    const char *at = channel.size ? memrchr(channel.at, '@', channel.size) : NULL;
    return text_first(channel, at ? (size_t)(at - channel.at) : 0);
}

void command_add_announcement(Command *command, const Redis *redis, Text key) {
    command_add(command, is_sharded(redis) ? TEXT("SPUBLISH") : TEXT("PUBLISH"));
    add_channel(&command->text, redis, key);
    command_end_word(command);
}

static void conclude(RedisCall *call, const redisReply *reply) {
    call->is_busy = false;
    call->redis->busy_calls--;
    command_free(&call->command);
    if (!reply)
        metric_add(METRIC_REDIS_ERRORS, 1);
    call->on_reply(call->owner, reply);
}

static void try_later(RedisCall *call, bool is_worth_it) {
    if (!is_worth_it)
        call->deadline = 0;
    timer_set(&call->timer, is_worth_it ? retry_pause : 0);
}

static void send_to(RedisCall *call, Node *node, bool is_asked) {
    Link *link = node_link(node, call->role);
    if (!link) {
        try_later(call, node_is_new(node));
        return;
    }
    call->node = node;
    if ((!is_asked || link_send_words(link, "ASKING", NULL, &call->asking)) &&
        link_send(link, &call->command, &call->pending))
        return;
    /* An ASKING that went out alone points into the call, so its link must end first. */
    if (list_is_linked(&call->asking.link))
        node_fail(node, "too much is queued");
    try_later(call, false);
}

static void on_timer(void *owner) {
    RedisCall *call = owner;
    if (clock_now() < call->deadline)
        send_to(call, topology_node_for(call->redis->topology, call->slot), false);
    else
        conclude(call, NULL);
}

static void follow_redirection(RedisCall *call, Text error) {
    bool is_moved = text_equal(text_cut(&error, ' '), TEXT("MOVED"));
    text_cut(&error, ' ');
    send_to(
        call,
        topology_follow(call->redis->topology, error, call->node->address, is_moved, call->slot),
        !is_moved);
}

static void on_error(RedisCall *call, const redisReply *reply) {
    Redis *redis = call->redis;
    bool is_redirection = reply_is_error(reply, "MOVED ") || reply_is_error(reply, "ASK ");
    snprintf(redis->last_error, sizeof redis->last_error, "%s", reply->str);
    if (is_redirection && !is_sharded(redis)) {
        snprintf(redis->last_error, sizeof redis->last_error,
                 "it is a Cluster; start the url with redis+cluster://");
        conclude(call, NULL);
    } else if (is_redirection && call->tries++ < REDIRECTIONS_MAX) {
        follow_redirection(call, reply_text(reply));
    } else if (reply_is_error(reply, "NOSCRIPT") && call->tries++ < REDIRECTIONS_MAX) {
        link_load_scripts(call->node->commands);
        try_later(call, true);
    } else if (reply_is_error(reply, "CLUSTERDOWN")) {
        snprintf(redis->last_error, sizeof redis->last_error,
                 "%.80s; with cluster-require-full-coverage no, one lost shard would not stop the "
                 "others",
                 reply->str);
        conclude(call, NULL);
    } else if (reply_is_error(reply, "TRYAGAIN")) {
        call->tries = 0;
        try_later(call, true);
    } else {
        /* Reconnecting finds the new master, by Sentinel or by DNS. */
        if (text_contains_like(reply_text(reply), TEXT("READONLY")))
            node_fail(call->node, "the server is a read-only replica");
        conclude(call, NULL);
    }
}

static void on_pending_reply(void *owner, const redisReply *reply) {
    if (reply_is_error(reply, ""))
        on_error(owner, reply);
    else
        conclude(owner, reply);
}

void redis_call_init(RedisCall *call, Redis *redis, OnReply on_reply, void *owner) {
    *call = (RedisCall){.redis = redis,
                        .on_reply = on_reply,
                        .owner = owner,
                        .pending = {.on_reply = on_pending_reply, .owner = call}};
    timer_init(&call->timer, redis->loop, on_timer, call);
}

unsigned redis_slot_of(const Redis *redis, Text key) {
    return is_sharded(redis) ? topology_slot_of(key) : 0;
}

static unsigned slot_of(const RedisCall *call, const Command *command) {
    size_t first_key = text_equal(command_word(command, 0), TEXT("EVALSHA")) ? 3 : 1;
    return redis_slot_of(call->redis, command_word(command, first_key));
}

static void start(RedisCall *call, Command *command, LinkRole role, unsigned slot) {
    Redis *redis = call->redis;
    call->slot = slot;
    call->command = *command;
    *command = (Command){0};
    call->deadline = clock_now() + redis->config->timeout;
    call->tries = 0;
    call->is_busy = true;
    call->role = role;
    redis->busy_calls++;
    send_to(call, topology_node_for(redis->topology, call->slot), false);
}

void redis_send(RedisCall *call, Command *command) {
    start(call, command, LINK_COMMANDS, slot_of(call, command));
}

void redis_send_to_slot(RedisCall *call, Command *command, unsigned slot) {
    start(call, command, LINK_COMMANDS, slot);
}

void redis_send_piece(RedisCall *call, Command *command) {
    start(call, command, LINK_BODIES, slot_of(call, command));
}

void redis_subscribe(RedisCall *call, Text key) {
    Command command = {0};
    command_add(&command, is_sharded(call->redis) ? TEXT("SSUBSCRIBE") : TEXT("SUBSCRIBE"));
    add_channel(&command.text, call->redis, key);
    command_end_word(&command);
    start(call, &command, LINK_MESSAGES, slot_of(call, &command));
}

void redis_unsubscribe(Redis *redis, Text key) {
    Node *node = topology_node_for(redis->topology, redis_slot_of(redis, key));
    BUFFER_ON_STACK(channel, 256);
    add_channel(&channel, redis, key);
    Text name = buffer_text(&channel);
    if (node_is_ready(node))
        link_send_words(node->messages, is_sharded(redis) ? "SUNSUBSCRIBE" : "UNSUBSCRIBE", &name,
                        NULL);
    buffer_free(&channel);
}
