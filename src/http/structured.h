/* The members of a Structured Field dictionary (RFC 9651). */
#pragma once

#include "base/text.h"

typedef struct {
    Text text; /* as written; a string without its quotes, and nothing for a bare name */
    bool is_string;
} Item;

/* Takes one member and the comma after it. False if the syntax is broken. */
bool structured_take_member(Text *rest, Text *name, Item *item);
