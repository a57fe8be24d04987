/* The words of a Redis command, and the parts of its reply. */
#pragma once

#include "base/buffer.h"

#include <hiredis/hiredis.h>

enum { WORDS_MAX = 32 };

/* Any number of words, already in Redis's protocol. It starts zeroed. */
typedef struct {
    Buffer encoded;
    size_t count;
} WordList;

void word_list_add(WordList *words, Text word);
void word_list_add_number(WordList *words, int64_t number);

/* Gathers a command's words, whose text it keeps. It starts zeroed. */
typedef struct {
    Buffer text;
    uint32_t ends[WORDS_MAX], count;
    size_t key_count; /* of a call in a batch, whose first words are its keys */
    WordList more[2]; /* these follow */
} Command;

void command_free(Command *command);

void command_add(Command *command, Text word);
void command_add_number(Command *command, int64_t number);
void command_add_hex(Command *command, uint64_t number);
void command_add_format(Command *command, const char *format, ...) PRINTF_LIKE(2);
/* Adds each of the words, which are separated by spaces. */
void command_add_words(Command *command, const char *words);
/* Ends a word that was added to `text` directly. */
void command_end_word(Command *command);
Text command_word(const Command *command, size_t index);
/* Adds all of it in Redis's protocol, or nothing if memory ran out, now or earlier. */
bool command_encode(const Command *command, Buffer *out);

/* These accept NULL, and give nothing for a reply of another type. */
Text reply_text(const redisReply *reply);
int64_t reply_number(const redisReply *reply);
const redisReply *reply_item(const redisReply *reply, size_t index);
bool reply_is_error(const redisReply *reply, const char *prefix);

/* Lua cannot hold 64 bits in a number, so scripts get them as 16 hex digits. */
enum { HEX_SIZE = 16 };
#define HEX_FORMAT "%016llx"
#define HEX(number) ((unsigned long long)(number))
void hex_add(Buffer *out, uint64_t number);
uint64_t hex_value(Text digits);
