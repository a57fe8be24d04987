/* Commands to whichever server holds their key, through redirections and forgotten scripts. For
 * this folder, on the fleet's thread. */
#pragma once

#include "fleet/scripts.h"
#include "fleet/topology.h"

typedef struct {
    Loop *loop;
    const RedisConfig *config;
    Topology *topology;
    size_t busy_calls;
    char last_error[200];
} Redis;

/* One command at a time. It lives in its owner, which must outlast the reply. The reply never comes
 * within the call that sends; it is NULL for any failure, Redis's own errors included. */
typedef struct {
    Redis *redis;
    OnReply on_reply;
    void *owner;
    Command command;
    Pending pending, asking;
    Timer timer;
    Node *node;
    Time deadline;
    unsigned slot, tries;
    LinkRole role;
    bool is_busy;
} RedisCall;

void redis_call_init(RedisCall *call, Redis *redis, OnReply on_reply, void *owner);

/* Starts a script's command. Its keys come next. */
void command_start_script(Command *command, Script script, size_t keys);
/* The two arguments with which a script announces on a key's channel. */
void command_add_announcement(Command *command, const Redis *redis, Text key);

/* It goes to the server of its first key. The call takes the command over, and frees it. */
void redis_send(RedisCall *call, Command *command);
/* The same, for a command whose keys are among its `more` words. */
void redis_send_to_slot(RedisCall *call, Command *command, unsigned slot);
unsigned redis_slot_of(const Redis *redis, Text key);
/* As redis_send, on the link for bodies. It must not be a script. */
void redis_send_piece(RedisCall *call, Command *command);
void redis_subscribe(RedisCall *call, Text key);
void redis_unsubscribe(Redis *redis, Text key);
/* The key whose channel this is. */
Text redis_key_of_channel(Text channel);
