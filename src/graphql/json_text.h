/* Steps through JSON without parsing it, which allocates nothing and keeps its spelling. */
#pragma once

#include "base/text.h"

/* Takes a whole string, or one character, off text that is not empty. */
static inline Text json_next_piece(Text *rest) {
    size_t size = 1;
    if (rest->at[0] == '"') {
        while (size < rest->size && rest->at[size] != '"')
            size += rest->at[size] == '\\' ? 2 : 1;
        size++;
    }
    Text piece = text_first(*rest, size);
    *rest = text_after(*rest, size);
    return piece;
}

/* How the piece changes the depth of nesting. */
static inline int json_nesting(Text piece) {
    char first = piece.at[0];
    return (first == '{' || first == '[') - (first == '}' || first == ']');
}
