#include "config/words.h"

static bool pattern_matches(Text pattern, Text word, bool (*same)(Text, Text)) {
    if (!text_ends(pattern, TEXT("*")))
        return same(pattern, word);
    pattern.size--;
    return same(pattern, text_first(word, pattern.size));
}

bool words_match(const Words *patterns, Text word) {
    for (size_t i = 0; i < patterns->count; i++)
        if (pattern_matches(patterns->items[i], word, text_equal))
            return true;
    return false;
}

bool words_search_headers(const Words *patterns, Text name) {
    for (size_t i = 0; i < patterns->count; i++) {
        Text line = patterns->items[i];
        if (pattern_matches(text_cut(&line, ':'), name, text_like_name))
            return true;
    }
    return false;
}
