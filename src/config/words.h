/* The value of a list setting. See config.h for who owns it. */
#pragma once

#include "base/text.h"

typedef struct {
    Text *items;
    size_t count;
} Words;

/* True if one of `patterns` is `word`, or ends in '*' and starts it. */
bool words_match(const Words *patterns, Text word);
/* The same for header names, whose case does not matter. A pattern ends at its first ':'. */
bool words_search_headers(const Words *patterns, Text name);

/* Each header of each request meets several lists, and most of those are empty. */
static inline bool words_match_header(const Words *patterns, Text name) {
    return patterns->count && words_search_headers(patterns, name);
}
