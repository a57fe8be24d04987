#include "base/buffer.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

bool buffer_reserve(Buffer *buffer, size_t more) {
    if (more <= buffer->room - buffer->size)
        return true;
    size_t room = MAX(buffer->size + more, MAX(buffer->room * 2, 64));
    char *grown = realloc(buffer->on_stack ? NULL : buffer->at, room);
    if (!grown) {
        buffer->failed = true;
        return false;
    }
    if (buffer->on_stack)
        memcpy(grown, buffer->at, buffer->size);
    buffer->at = grown;
    buffer->room = room;
    buffer->on_stack = false;
    return true;
}

void buffer_add_lower(Buffer *buffer, Text text) {
    size_t start = buffer->size;
    buffer_add(buffer, text);
    for (size_t i = start; i < buffer->size; i++)
        buffer->at[i] = char_lower(buffer->at[i]);
}

/* Every hit prints three numbers, and snprintf would be a tenth of its cost. */
void buffer_add_number(Buffer *buffer, int64_t number) {
    char digits[20];
    size_t start = sizeof digits;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        digits[--start] = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        buffer_add_char(buffer, '-');
    buffer_add(buffer, (Text){digits + start, sizeof digits - start});
}

void buffer_add_binary(Buffer *buffer, uint64_t number, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        buffer_add_char(buffer, (char)(number >> (8 * i)));
}

uint64_t text_take_binary(Text *rest, size_t bytes) {
    uint64_t number = 0;
    for (size_t i = 0; i < MIN(bytes, rest->size); i++)
        number |= (uint64_t)(unsigned char)rest->at[i] << (8 * i);
    *rest = text_after(*rest, bytes);
    return number;
}

void buffer_add_unescaped(Buffer *buffer, Text text) {
    while (text.size) {
        int byte = text_escaped_byte(text);
        buffer_add_char(buffer, (char)(byte < 0 ? text.at[0] : byte));
        text = text_after(text, byte < 0 ? 1 : 3);
    }
}

static void add_escape(Buffer *buffer, unsigned char byte) {
    static const char digits[] = "0123456789ABCDEF";
    buffer_add(buffer, (Text){(char[]){'%', digits[byte >> 4], digits[byte & 15]}, 3});
}

void buffer_add_ascii(Buffer *buffer, Text text) {
    if (text_is_ascii(text)) {
        buffer_add(buffer, text);
        return;
    }
    for (size_t i = 0; i < text.size; i++) {
        if (text.at[i] & 0x80)
            add_escape(buffer, (unsigned char)text.at[i]);
        else
            buffer_add_char(buffer, text.at[i]);
    }
}

void buffer_add_normal_escapes(Buffer *buffer, Text text) {
    while (text.size) {
        int byte = text_escaped_byte(text);
        char c = (char)byte;
        /* A stray '%' would join what is decoded after it into a new escape. */
        if (byte < 0 && text.at[0] == '%')
            buffer_add(buffer, TEXT("%25"));
        else if (byte < 0)
            buffer_add_ascii(buffer, text_first(text, 1));
        else if (char_is_letter(c) || char_is_digit(c) || char_is_one_of(c, "-._~"))
            buffer_add_char(buffer, c);
        else
            add_escape(buffer, (unsigned char)byte);
        text = text_after(text, byte < 0 ? 1 : 3);
    }
}

void buffer_format_list(Buffer *buffer, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t spare = buffer->room - buffer->size;
    size_t size = (size_t)vsnprintf(spare ? buffer->at + buffer->size : NULL, spare, format, again);
    va_end(again);
    if (size < spare)
        buffer->size += size;
    else if (buffer_reserve(buffer, size + 1))
        buffer->size += (size_t)vsnprintf(buffer->at + buffer->size, size + 1, format, arguments);
}

void buffer_format(Buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(buffer, format, arguments);
    va_end(arguments);
}

bool buffer_add_file(Buffer *buffer, const char *path, size_t limit) {
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char block[16384];
    size_t size;
    while (buffer->size <= limit && (size = fread(block, 1, sizeof block, file)))
        buffer_add(buffer, (Text){block, size});
    int error = ferror(file) ? errno : buffer->failed ? ENOMEM : buffer->size > limit ? EFBIG : 0;
    fclose(file);
    errno = error;
    return !error;
}

const char *buffer_string(Buffer *buffer) {
    if (buffer->failed || !buffer_reserve(buffer, 1))
        return "";
    buffer->at[buffer->size] = '\0';
    return buffer->at;
}

void buffer_drop(Buffer *buffer, size_t size) {
    if (size >= buffer->size) {
        buffer_free(buffer);
    } else if (size) {
        buffer->size -= size;
        memmove(buffer->at, buffer->at + size, buffer->size);
    }
}

void buffer_clear(Buffer *buffer) {
    buffer->size = 0;
    buffer->failed = false;
}

void buffer_free(Buffer *buffer) {
    if (!buffer->on_stack)
        free(buffer->at);
    *buffer = (Buffer){0};
}
