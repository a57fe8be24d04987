#include "base/text.h"

#include "base/digest.h"

#include <openssl/crypto.h>

/* Sets the bit of lower case in each of eight bytes that is from 'A' to 'Z'. */
static uint64_t load_lower(const char *at) {
    const uint64_t ones = UINT64_MAX / 0xff;
    uint64_t word;
    memcpy(&word, at, sizeof word);
    uint64_t low = word & (ones * 0x7f);
    uint64_t is_upper = (low + ones * (0x80 - 'A')) & ~(low + ones * (0x7f - 'Z')) & ~word;
    return word | (is_upper & (ones * 0x80)) >> 2;
}

/* Every header's name comes through here, so it goes eight bytes at a time. */
bool text_like(Text a, Text b) {
    if (a.size != b.size)
        return false;
    if (a.size >= sizeof(uint64_t)) {
        size_t last = a.size - sizeof(uint64_t);
        for (size_t i = 0; i < last; i += sizeof(uint64_t))
            if (load_lower(a.at + i) != load_lower(b.at + i))
                return false;
        return load_lower(a.at + last) == load_lower(b.at + last);
    }
    for (size_t i = 0; i < a.size; i++)
        if (char_lower(a.at[i]) != char_lower(b.at[i]))
            return false;
    return true;
}

bool text_starts_like(Text text, Text prefix) {
    return text_like(text_first(text, prefix.size), prefix);
}

bool text_contains_like(Text text, Text part) {
    for (size_t i = 0; i + part.size <= text.size; i++)
        if ((!part.size || char_lower(text.at[i]) == char_lower(part.at[0])) &&
            text_like((Text){text.at + i, part.size}, part))
            return true;
    return false;
}

bool text_like_any(Text word, const char *words) {
    for (Text rest = text_of(words); rest.size;)
        if (text_like(text_cut(&rest, ' '), word))
            return true;
    return false;
}

int text_compare(Text a, Text b) {
    int order = a.size && b.size ? memcmp(a.at, b.at, MIN(a.size, b.size)) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

int text_compare_like(Text a, Text b) {
    for (size_t i = 0; i < MIN(a.size, b.size); i++)
        if (char_lower(a.at[i]) != char_lower(b.at[i]))
            return char_lower(a.at[i]) - char_lower(b.at[i]);
    return (a.size > b.size) - (a.size < b.size);
}

bool text_like_name(Text a, Text b) {
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++)
        if (char_lower(a.at[i]) != char_lower(b.at[i]) &&
            !(char_is_one_of(a.at[i], "-_") && char_is_one_of(b.at[i], "-_")))
            return false;
    return true;
}

bool text_equal_secret(Text a, Text b) {
    Key first = digest_of(a);
    Key second = digest_of(b);
    return CRYPTO_memcmp(&first, &second, sizeof first) == 0;
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

Text text_trim(Text text) {
    while (text.size && is_blank(text.at[0])) {
        text.at++;
        text.size--;
    }
    while (text.size && is_blank(text.at[text.size - 1]))
        text.size--;
    return text;
}

Text text_without_bom(Text text) {
    return text_starts(text, TEXT("\xef\xbb\xbf")) ? text_after(text, 3) : text;
}

Text text_cut(Text *rest, char separator) {
    const char *found = rest->size ? memchr(rest->at, separator, rest->size) : NULL;
    Text head = {rest->at, found ? (size_t)(found - rest->at) : rest->size};
    *rest = found ? text_after(*rest, head.size + 1) : TEXT("");
    return head;
}

Text text_next_line(Text *rest) {
    size_t size = 0;
    while (size < rest->size && rest->at[size] != '\n' && rest->at[size] != '\r')
        size++;
    Text line = text_first(*rest, size);
    *rest = text_after(*rest, size + (text_starts(text_after(*rest, size), TEXT("\r\n")) ? 2 : 1));
    return line;
}

bool text_to_number(Text text, int64_t *number) {
    int64_t value = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!char_is_digit(text.at[i]))
            return false;
        int digit = text.at[i] - '0';
        value = value > (INT64_MAX - digit) / 10 ? INT64_MAX : value * 10 + digit;
    }
    if (text.size)
        *number = value;
    return text.size > 0;
}

static bool token_bytes[256];

__attribute__((constructor)) static void list_token_bytes(void) {
    for (size_t byte = 0; byte < COUNT(token_bytes); byte++) {
        char c = (char)byte;
        token_bytes[byte] =
            char_is_letter(c) || char_is_digit(c) || char_is_one_of(c, "-_.!#$%&'*+^`|~");
    }
}

bool text_is_token(Text text) {
    for (size_t i = 0; i < text.size; i++)
        if (!token_bytes[(unsigned char)text.at[i]])
            return false;
    return text.size > 0;
}

/* Without an early way out, compilers turn this into vector code. */
bool text_has_control(Text text) {
    unsigned char found = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.at[i];
        found |= (unsigned char)(((c < ' ') & (c != '	')) | (c == 0x7f));
    }
    return found;
}

bool text_is_ascii(Text text) {
    unsigned char bits = 0;
    for (size_t i = 0; i < text.size; i++)
        bits |= (unsigned char)text.at[i];
    return bits < 0x80;
}

int text_escaped_byte(Text text) {
    if (text.size < 3 || text.at[0] != '%')
        return -1;
    int high = OPENSSL_hexchar2int((unsigned char)text.at[1]);
    int low = OPENSSL_hexchar2int((unsigned char)text.at[2]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

Text text_place(char **cursor, Text text) {
    Text copy = {*cursor, text.size};
    if (text.size)
        memcpy(*cursor, text.at, text.size);
    *cursor += text.size;
    return copy;
}
