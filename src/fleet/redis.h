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
    Buffer command;
    Pending pending, asking;
    Timer timer;
    Node *node;
    Time deadline;
    unsigned slot, tries;
    bool is_busy, is_subscription;
} RedisCall;

void redis_call_init(RedisCall *call, Redis *redis, OnReply on_reply, void *owner);

/* Gathers a command's words, whose text it keeps. It starts zeroed, and sending it frees it. */
enum { WORDS_MAX = 24 };
typedef struct {
    Buffer text;
    size_t ends[WORDS_MAX], count;
} Command;

void command_add(Command *command, Text word);
void command_add_format(Command *command, const char *format, ...) PRINTF_LIKE(2);
/* Ends a word that was added to `text` directly. */
void command_end_word(Command *command);
/* Starts a script's command. Its keys come next. */
void command_start_script(Command *command, Script script, size_t keys);
/* The two arguments with which a script announces on a key's channel. */
void command_add_announcement(Command *command, const Redis *redis, Text key);

/* It goes to the server of its first key. */
void redis_send(RedisCall *call, Command *command);
void redis_subscribe(RedisCall *call, Text key);
void redis_unsubscribe(Redis *redis, Text key);
/* The key whose channel this is. */
Text redis_key_of_channel(Text channel);

#define HEX_FORMAT "%016llx"
#define HEX(number) ((unsigned long long)(number))
uint64_t hex_value(Text digits);
