/* Growing bytes with one owner. A zeroed Buffer is empty and ready.
 *
 * A failed allocation sets `failed` and leaves the content incomplete, so a writer adds
 * everything and checks once at the end. */
#pragma once

#include "base/text.h"

#include <stdarg.h>

typedef struct {
    char *at;
    size_t size, room;
    bool failed;
    bool on_stack;
} Buffer;

/* Declares a buffer that allocates only once it outgrows `bytes`. It still needs buffer_free. */
#define BUFFER_ON_STACK(name, bytes) \
    _Alignas(void *) char name##_storage[bytes]; \
    Buffer name = {.at = name##_storage, .room = (bytes), .on_stack = true}

bool buffer_reserve(Buffer *buffer, size_t more);

static inline void buffer_add(Buffer *buffer, Text text) {
    if (!text.size ||
        (text.size > buffer->room - buffer->size && !buffer_reserve(buffer, text.size)))
        return;
    memcpy(buffer->at + buffer->size, text.at, text.size);
    buffer->size += text.size;
}

static inline void buffer_add_char(Buffer *buffer, char c) {
    buffer_add(buffer, (Text){&c, 1});
}

static inline Text buffer_text(const Buffer *buffer) {
    return buffer->size ? (Text){buffer->at, buffer->size} : TEXT("");
}

void buffer_add_lower(Buffer *buffer, Text text);
void buffer_add_number(Buffer *buffer, int64_t number);
/* Adds the low `bytes` bytes of `number`, least significant first. */
void buffer_add_binary(Buffer *buffer, uint64_t number, size_t bytes);
/* Takes such a number off the front of `rest`. Missing bytes read as zero. */
uint64_t text_take_binary(Text *rest, size_t bytes);
/* Adds `text` with its %XX escapes decoded. */
void buffer_add_unescaped(Buffer *buffer, Text text);
/* Adds part of a URL with each byte above ASCII as %XX. */
void buffer_add_ascii(Buffer *buffer, Text text);
/* The same, and also spells its escapes the one way of RFC 3986 6.2.2. */
void buffer_add_normal_escapes(Buffer *buffer, Text text);
void buffer_format(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_format_list(Buffer *buffer, const char *format, va_list arguments);
/* Appends a file. On failure errno says why; EFBIG if it is longer than `limit`. */
bool buffer_add_file(Buffer *buffer, const char *path, size_t limit);

/* The content with a NUL after it, or "" if the buffer has failed. */
const char *buffer_string(Buffer *buffer);
/* Removes the first `size` bytes, and frees the memory if nothing is left. */
void buffer_drop(Buffer *buffer, size_t size);
/* Empties the buffer but keeps its memory. */
void buffer_clear(Buffer *buffer);
void buffer_free(Buffer *buffer);
