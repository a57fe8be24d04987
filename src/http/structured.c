#include "http/structured.h"

static bool take_char(Text *rest, char c) {
    bool found = rest->size && rest->at[0] == c;
    *rest = text_after(*rest, found);
    return found;
}

static Text take_while(Text *rest, bool (*belongs)(char)) {
    size_t size = 0;
    while (size < rest->size && belongs(rest->at[size]))
        size++;
    Text taken = text_first(*rest, size);
    *rest = text_after(*rest, size);
    return taken;
}

static bool is_space(char c) {
    return c == ' ';
}

static bool is_key_char(char c) {
    return (c >= 'a' && c <= 'z') || char_is_digit(c) || char_is_one_of(c, "_-.*");
}

static bool is_token_char(char c) {
    return text_is_token((Text){&c, 1}) || c == ':' || c == '/';
}

static bool is_base64_char(char c) {
    return char_is_letter(c) || char_is_digit(c) || char_is_one_of(c, "+/=");
}

static bool take_key(Text *rest, Text *key) {
    *key = take_while(rest, is_key_char);
    return key->size && (char_is_letter(key->at[0]) || key->at[0] == '*');
}

static bool take_number(Text *rest) {
    take_char(rest, '-');
    size_t whole = take_while(rest, char_is_digit).size;
    if (!take_char(rest, '.'))
        return whole >= 1 && whole <= 15;
    size_t fraction = take_while(rest, char_is_digit).size;
    return whole >= 1 && whole <= 12 && fraction >= 1 && fraction <= 3;
}

static bool take_string_tail(Text *rest) {
    while (rest->size && rest->at[0] >= ' ' && rest->at[0] < 0x7f) {
        if (take_char(rest, '"'))
            return true;
        if (take_char(rest, '\\') && (!rest->size || !char_is_one_of(rest->at[0], "\"\\")))
            return false;
        *rest = text_after(*rest, 1);
    }
    return false;
}

static bool take_bare_item(Text *rest) {
    if (take_char(rest, '"'))
        return take_string_tail(rest);
    if (take_char(rest, '%'))
        return take_char(rest, '"') && take_string_tail(rest);
    if (take_char(rest, '?'))
        return take_char(rest, '0') || take_char(rest, '1');
    if (take_char(rest, ':')) {
        take_while(rest, is_base64_char);
        return take_char(rest, ':');
    }
    if (rest->size && (char_is_letter(rest->at[0]) || rest->at[0] == '*'))
        return take_while(rest, is_token_char).size > 0;
    take_char(rest, '@');
    return take_number(rest);
}

static bool take_parameters(Text *rest) {
    while (take_char(rest, ';')) {
        Text key;
        take_while(rest, is_space);
        if (!take_key(rest, &key) || (take_char(rest, '=') && !take_bare_item(rest)))
            return false;
    }
    return true;
}

static bool take_value(Text *rest) {
    if (!take_char(rest, '('))
        return take_bare_item(rest);
    for (bool first = true;; first = false) {
        bool spaced = take_while(rest, is_space).size > 0;
        if (take_char(rest, ')'))
            return true;
        if ((!first && !spaced) || !take_bare_item(rest) || !take_parameters(rest))
            return false;
    }
}

bool structured_take_member(Text *rest, Text *name, Item *item) {
    *item = (Item){TEXT(""), false};
    if (!take_key(rest, name))
        return false;
    if (take_char(rest, '=')) {
        Text start = *rest;
        if (!take_value(rest))
            return false;
        size_t size = start.size - rest->size;
        item->is_string = start.at[0] == '"';
        item->text = item->is_string ? (Text){start.at + 1, size - 2} : text_first(start, size);
    }
    if (!take_parameters(rest))
        return false;
    *rest = text_trim(*rest);
    if (!rest->size)
        return true;
    bool has_comma = take_char(rest, ',');
    *rest = text_trim(*rest);
    return has_comma && rest->size;
}
