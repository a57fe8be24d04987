#include "fleet/command.h"

#include <assert.h>
#include <stdlib.h>

/* The most that the protocol puts around one word. */
enum { FRAME_SIZE_MAX = 16 };

void hex_add(Buffer *out, uint64_t number) {
    char digits[HEX_SIZE];
    for (size_t i = HEX_SIZE; i--; number >>= 4)
        digits[i] = "0123456789abcdef"[number & 15];
    buffer_add(out, (Text){digits, HEX_SIZE});
}

uint64_t hex_value(Text digits) {
    char string[HEX_SIZE + 1] = "";
    text_place(&(char *){string}, text_first(digits, HEX_SIZE));
    return strtoull(string, NULL, 16);
}

void command_end_word(Command *command) {
    assert(command->count < WORDS_MAX);
    command->ends[command->count++] = (uint32_t)command->text.size;
}

void command_add(Command *command, Text word) {
    buffer_add(&command->text, word);
    command_end_word(command);
}

void command_add_number(Command *command, int64_t number) {
    buffer_add_number(&command->text, number);
    command_end_word(command);
}

void command_add_hex(Command *command, uint64_t number) {
    hex_add(&command->text, number);
    command_end_word(command);
}

void command_add_format(Command *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(&command->text, format, arguments);
    va_end(arguments);
    command_end_word(command);
}

void command_add_words(Command *command, const char *words) {
    for (Text rest = text_of(words); rest.size;)
        command_add(command, text_cut(&rest, ' '));
}

Text command_word(const Command *command, size_t index) {
    return text_after(text_first(buffer_text(&command->text), command->ends[index]),
                      index ? command->ends[index - 1] : 0);
}

static void add_count(Buffer *out, char kind, size_t count) {
    buffer_add_char(out, kind);
    buffer_add_number(out, (int64_t)count);
    buffer_add(out, TEXT("\r\n"));
}

/* hiredis would do this too, but with a printf for each word and into a copy of its own. */
bool command_encode(const Command *command, Buffer *out) {
    if (command->text.failed ||
        !buffer_reserve(out, command->text.size + ((size_t)command->count + 1) * FRAME_SIZE_MAX))
        return false;
    add_count(out, '*', command->count);
    for (size_t i = 0; i < command->count; i++) {
        Text word = command_word(command, i);
        add_count(out, '$', word.size);
        buffer_add(out, word);
        buffer_add(out, TEXT("\r\n"));
    }
    return true;
}

Text reply_text(const redisReply *reply) {
    return reply && reply->str ? (Text){reply->str, reply->len} : TEXT("");
}

int64_t reply_number(const redisReply *reply) {
    return reply && reply->type == REDIS_REPLY_INTEGER ? reply->integer : 0;
}

const redisReply *reply_item(const redisReply *reply, size_t index) {
    return reply && reply->type == REDIS_REPLY_ARRAY && index < reply->elements
               ? reply->element[index]
               : NULL;
}

bool reply_is_error(const redisReply *reply, const char *prefix) {
    return reply && reply->type == REDIS_REPLY_ERROR &&
           text_starts(reply_text(reply), text_of(prefix));
}
