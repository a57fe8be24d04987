#include "fleet/command.h"

#include <assert.h>
#include <endian.h>
#include <stdlib.h>

/* The most that the protocol puts around one word. */
enum { FRAME_SIZE_MAX = 16 };

/* A miss spells some twenty numbers, so this does eight digits at once. */
static uint64_t spell_half(uint64_t half) {
    uint64_t nibbles = (half | half << 16) & UINT64_C(0x0000ffff0000ffff);
    nibbles = (nibbles | nibbles << 8) & UINT64_C(0x00ff00ff00ff00ff);
    nibbles = (nibbles | nibbles << 4) & UINT64_C(0x0f0f0f0f0f0f0f0f);
    uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t letters = (nibbles + 6 * ones) >> 4 & ones;
    return htobe64(nibbles + '0' * ones + ('a' - '0' - 10) * letters);
}

void hex_add(Buffer *out, uint64_t number) {
    uint64_t digits[] = {spell_half(number >> 32), spell_half(number & UINT32_MAX)};
    buffer_add(out, (Text){(const char *)digits, HEX_SIZE});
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

static char *place_line_end(char *at) {
    *at++ = '\r';
    *at++ = '\n';
    return at;
}

static char *place_count(char *at, char kind, uint32_t count) {
    *at++ = kind;
    for (uint32_t rest = count; rest >= 10; rest /= 10)
        at++;
    for (char *digit = at; digit == at || count; count /= 10)
        *digit-- = (char)('0' + count % 10);
    return place_line_end(at + 1);
}

static void add_word(Buffer *out, Text word) {
    if (!buffer_reserve(out, word.size + FRAME_SIZE_MAX))
        return;
    char *at = place_count(out->at + out->size, '$', (uint32_t)word.size);
    text_place(&at, word);
    out->size = (size_t)(place_line_end(at) - out->at);
}

void word_list_add(WordList *words, Text word) {
    add_word(&words->encoded, word);
    words->count++;
}

void word_list_add_number(WordList *words, int64_t number) {
    BUFFER_ON_STACK(digits, 24);
    buffer_add_number(&digits, number);
    word_list_add(words, buffer_text(&digits));
}

void command_free(Command *command) {
    buffer_free(&command->text);
    for (size_t i = 0; i < COUNT(command->more); i++)
        buffer_free(&command->more[i].encoded);
}

/* hiredis would do this too, but with a printf for each word and into a copy of its own. */
bool command_encode(const Command *command, Buffer *out) {
    size_t size = command->text.size + ((size_t)command->count + 1) * FRAME_SIZE_MAX;
    size_t count = command->count;
    bool has_failed = command->text.failed;
    for (size_t i = 0; i < COUNT(command->more); i++) {
        size += command->more[i].encoded.size;
        count += command->more[i].count;
        has_failed |= command->more[i].encoded.failed;
    }
    if (has_failed || !buffer_reserve(out, size))
        return false;
    out->size = (size_t)(place_count(out->at + out->size, '*', (uint32_t)count) - out->at);
    for (size_t i = 0; i < command->count; i++)
        add_word(out, command_word(command, i));
    for (size_t i = 0; i < COUNT(command->more); i++)
        buffer_add(out, buffer_text(&command->more[i].encoded));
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
