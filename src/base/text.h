/* A view of bytes that someone else owns. It is not NUL-terminated, and may be empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const char *at;
    size_t size;
} Text;

#define TEXT(literal) ((Text){"" literal, sizeof(literal) - 1})
/* The arguments for printf's "%.*s". */
#define TEXT_ARGS(text) (int)(text).size, (text).at ? (text).at : ""
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

static inline Text text_of(const char *string) {
    return string ? (Text){string, strlen(string)} : TEXT("");
}

static inline char char_lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c);
}

static inline bool char_is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool char_is_letter(char c) {
    return char_lower(c) >= 'a' && char_lower(c) <= 'z';
}

static inline bool char_is_one_of(char c, const char *set) {
    return c && strchr(set, c);
}

static inline Text text_first(Text text, size_t size) {
    return (Text){text.at, MIN(size, text.size)};
}

static inline Text text_after(Text text, size_t size) {
    return size < text.size ? (Text){text.at + size, text.size - size} : TEXT("");
}

static inline bool text_equal(Text a, Text b) {
    return a.size == b.size && (!a.size || memcmp(a.at, b.at, a.size) == 0);
}

static inline bool text_starts(Text text, Text prefix) {
    return text_equal(text_first(text, prefix.size), prefix);
}

static inline bool text_ends(Text text, Text suffix) {
    return text.size >= suffix.size &&
           text_equal(text_after(text, text.size - suffix.size), suffix);
}

static inline bool text_has(Text text, char c) {
    return text.size && memchr(text.at, c, text.size);
}

/* The "like" functions ignore ASCII case. */
bool text_like(Text a, Text b);
bool text_starts_like(Text text, Text prefix);
bool text_contains_like(Text text, Text part);
/* True if `word` is among the space-separated `words`. */
bool text_like_any(Text word, const char *words);

/* Also takes '_' for '-', as setting names and CGI's header names do. */
bool text_like_name(Text a, Text b);

int text_compare(Text a, Text b);
int text_compare_like(Text a, Text b);
/* Takes a time that depends on neither text's content. */
bool text_equal_secret(Text a, Text b);

Text text_trim(Text text);
/* Drops the byte order mark that Windows editors put before UTF-8. */
Text text_without_bom(Text text);
/* Returns what precedes the first `separator`, and leaves what follows it in `rest`. */
Text text_cut(Text *rest, char separator);
/* The same, for a line of a file, which ends in LF, CRLF or CR. */
Text text_next_line(Text *rest);
/* Digits only. A number too large for the result becomes INT64_MAX. */
bool text_to_number(Text text, int64_t *number);
/* An HTTP token: not empty, and free of separators. */
bool text_is_token(Text text);
bool text_has_control(Text text);
bool text_is_ascii(Text text);
/* The byte that "%XX" at the start of `text` stands for, or -1. */
int text_escaped_byte(Text text);
/* Copies `text` to `*cursor` and moves the cursor past the copy. */
Text text_place(char **cursor, Text text);
