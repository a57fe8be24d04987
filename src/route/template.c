#include "route/template.h"

#include "http/target.h"
#include "route/match.h"

static void add_value(Buffer *out, Text value, UrlSpelling spelling, bool is_in_query) {
    const char *allowed = is_in_query ? "!$'()*,:@" : "!$'()*,:@&+;=";
    while (value.size) {
        int escaped = text_escaped_byte(value);
        char c = (char)(escaped < 0 ? value.at[0] : escaped);
        bool is_bare =
            spelling == SPELLING_FEWEST_ESCAPES || (spelling == SPELLING_AS_SENT && escaped < 0);
        url_add_escaped(out, (Text){&c, 1}, is_bare ? allowed : "");
        value = text_after(value, escaped < 0 ? 1 : 3);
    }
}

void template_add_url(Buffer *out, Text template, const Route *route, Text path,
                      UrlSpelling spelling) {
    bool is_in_query = false;
    while (template.size) {
        Text name;
        Text literal = pattern_next(&template, &name);
        is_in_query |= text_has(literal, '?');
        buffer_add_ascii(out, literal);
        add_value(out, route_placeholder_value(route, path, name), spelling, is_in_query);
    }
}

void template_add_tag(Buffer *out, Text template, const Route *route, Text path) {
    while (template.size) {
        Text name;
        buffer_add(out, pattern_next(&template, &name));
        buffer_add_unescaped(out, route_placeholder_value(route, path, name));
    }
}
