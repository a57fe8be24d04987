#include "graphql/document.h"

static bool is_name_char(char c) {
    return char_is_letter(c) || char_is_digit(c) || c == '_';
}

static void skip_ignored(Text *rest) {
    bool in_comment = false;
    for (; rest->size; *rest = text_after(*rest, 1)) {
        char c = rest->at[0];
        in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
        if (!in_comment && !char_is_one_of(c, " \t\r\n,"))
            return;
    }
}

/* The size of the string at the start of `text`, or 0 if it is never closed. */
static size_t string_size(Text text) {
    bool is_block = text_starts(text, TEXT("\"\"\""));
    Text quote = is_block ? TEXT("\"\"\"") : TEXT("\"");
    for (size_t i = quote.size; i < text.size; i++) {
        if (text_starts(text_after(text, i), quote))
            return i + quote.size;
        if (!is_block && char_is_one_of(text.at[i], "\r\n"))
            return 0;
        if (text.at[i] == '\\' && (!is_block || text_starts(text_after(text, i + 1), quote)))
            i += quote.size;
    }
    return 0;
}

/* A name, a string or one character. Nothing at the end, and at a broken string. */
static Text next_token(Text *rest) {
    skip_ignored(rest);
    size_t size = 0;
    while (size < rest->size && is_name_char(rest->at[size]))
        size++;
    if (!size && rest->size)
        size = rest->at[0] == '"' ? string_size(*rest) : 1;
    Text token = text_first(*rest, size);
    *rest = text_after(*rest, size);
    return token;
}

/* A definition ends with the first selection set that stands outside parentheses. */
static bool skip_definition(Text *rest, Text token) {
    size_t braces = 0;
    size_t parentheses = 0;
    for (; token.size; token = next_token(rest)) {
        char c = token.at[0];
        if ((c == ')' && !parentheses--) || (c == '}' && !braces--))
            return false;
        parentheses += c == '(';
        braces += c == '{';
        if (c == '}' && !braces && !parentheses)
            return true;
    }
    return false;
}

static Operation operation_of(Text keyword) {
    if (text_equal(keyword, TEXT("{")) || text_equal(keyword, TEXT("query")))
        return OPERATION_QUERY;
    if (text_equal(keyword, TEXT("subscription")))
        return OPERATION_SUBSCRIPTION;
    return text_equal(keyword, TEXT("mutation")) ? OPERATION_MUTATION : OPERATION_UNCLEAR;
}

Operation document_select(Text document, Text name) {
    size_t selected = 0;
    Operation operation = OPERATION_UNCLEAR;
    for (Text first; (first = next_token(&document)).size;) {
        Text peek = document;
        Text own_name = first.at[0] == '{' ? TEXT("") : next_token(&peek);
        Operation own = operation_of(first);
        if (!own && !text_equal(first, TEXT("fragment")))
            return OPERATION_UNCLEAR;
        if (own && (!name.size || text_equal(name, own_name))) {
            selected++;
            operation = own;
        }
        if (!skip_definition(&document, first))
            return OPERATION_UNCLEAR;
    }
    return !document.size && selected == 1 ? operation : OPERATION_UNCLEAR;
}

bool document_is_likely(Text text) {
    Text rest = text;
    return text_has(text, '{') && (text_like_any(next_token(&rest), "{ query fragment") ||
                                   text_contains_like(text, TEXT("mutation")) ||
                                   text_contains_like(text, TEXT("subscription")));
}
