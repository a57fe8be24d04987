#include "route/template.h"

#include "http/target.h"
#include "route/match.h"

enum { CHOICES_MAX = 5 };

/* The characters with two spellings that have come up so far. Each has a bit of `spelling - 1`. */
typedef struct {
    unsigned spelling;
    char met[CHOICES_MAX];
    size_t count;
} Speller;

static bool may_be_bare(char c, bool is_in_query) {
    return char_is_one_of(c, "!$'()*,:;=@[]^`{|}\"<>") ||
           char_is_one_of(c, is_in_query ? " /?" : "&+");
}

static bool chooses_bare(Speller *speller, char c, bool was_bare) {
    size_t choice = 0;
    while (choice < MIN(speller->count, CHOICES_MAX - 1) && speller->met[choice] != c)
        choice++;
    speller->met[choice] = c;
    speller->count = MAX(speller->count, choice + 1);
    return speller->spelling ? (speller->spelling - 1) >> choice & 1 : was_bare;
}

static void add_value(Buffer *out, Text value, Speller *speller, bool is_in_query) {
    while (value.size) {
        int escaped = text_escaped_byte(value);
        char c = (char)(escaped < 0 ? value.at[0] : escaped);
        if (may_be_bare(c, is_in_query) && chooses_bare(speller, c, escaped < 0))
            buffer_add_char(out, (char)(c == ' ' ? '+' : c));
        else
            url_add_escaped(out, (Text){&c, 1}, "");
        value = text_after(value, escaped < 0 ? 1 : 3);
    }
}

static void spell(Buffer *out, Text template, const Route *route, Text path, Speller *speller) {
    bool is_in_query = false;
    while (template.size) {
        Text name;
        Text literal = pattern_next(&template, &name);
        is_in_query |= text_has(literal, '?');
        buffer_add_ascii(out, literal);
        add_value(out, route_placeholder_value(route, path, name), speller, is_in_query);
    }
}

unsigned template_count_spellings(Text template, const Route *route, Text path) {
    BUFFER_ON_STACK(unused, 512);
    Speller speller = {0};
    spell(&unused, template, route, path, &speller);
    buffer_free(&unused);
    return speller.count ? 1 + (1U << speller.count) : 1;
}

void template_add_url(Buffer *out, Text template, const Route *route, Text path,
                      unsigned spelling) {
    spell(out, template, route, path, &(Speller){spelling});
}

void template_add_tag(Buffer *out, Text template, const Route *route, Text path) {
    while (template.size) {
        Text name;
        buffer_add(out, pattern_next(&template, &name));
        buffer_add_unescaped(out, route_placeholder_value(route, path, name));
    }
}
