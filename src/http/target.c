#include "http/target.h"

#include "http/names.h"

#include <stdlib.h>

bool path_is_plain(Text path) {
    char previous = 0;
    for (size_t i = 0; i < path.size; previous = path.at[i++]) {
        char c = path.at[i];
        if (c == '%' || c == '\\' || c == ';' || (c & 0x80) ||
            (previous == '/' && (c == '/' || c == '.')))
            return false;
    }
    return true;
}

/* RFC 3986 5.2.4. Returns how many ".." it met. */
static size_t add_without_dots(Buffer *out, Text path) {
    size_t start = out->size;
    size_t climbs = 0;
    bool ends_in_slash = text_ends(path, TEXT("/"));
    bool ends_in_dots = false;
    while (path.size) {
        Text segment = text_cut(&path, '/');
        bool climbs_up = text_equal(segment, TEXT(".."));
        ends_in_dots = climbs_up || text_equal(segment, TEXT("."));
        climbs += climbs_up;
        while (climbs_up && out->size > start && out->at[--out->size] != '/')
            continue;
        if (segment.size && !ends_in_dots) {
            buffer_add_char(out, '/');
            buffer_add(out, segment);
        }
    }
    if (ends_in_slash || ends_in_dots || out->size == start)
        buffer_add_char(out, '/');
    return climbs;
}

void path_add_normal(Buffer *out, Text path) {
    BUFFER_ON_STACK(spelled, 512);
    buffer_add_normal_escapes(&spelled, path);
    add_without_dots(out, buffer_text(&spelled));
    out->failed |= spelled.failed;
    buffer_free(&spelled);
}

bool path_add_lenient(Buffer *out, Text path) {
    BUFFER_ON_STACK(normal, 512);
    BUFFER_ON_STACK(loose, 512);
    path_add_normal(&normal, path);
    bool in_parameter = false;
    for (Text rest = buffer_text(&normal); rest.size;) {
        int escaped = text_escaped_byte(rest);
        bool is_escaped_slash = escaped == '/' || escaped == '\\';
        bool is_slash = is_escaped_slash || char_is_one_of(rest.at[0], "/\\");
        in_parameter = !is_slash && (in_parameter || rest.at[0] == ';');
        if (!in_parameter)
            buffer_add_char(&loose, (char)(is_slash ? '/' : rest.at[0]));
        rest = text_after(rest, is_escaped_slash ? 3 : 1);
    }
    size_t climbs = add_without_dots(out, buffer_text(&loose));
    out->failed |= normal.failed || loose.failed;
    buffer_free(&normal);
    buffer_free(&loose);
    return climbs > 0;
}

void url_add_escaped(Buffer *out, Text text, const char *allowed) {
    for (size_t i = 0; i < text.size; i++) {
        char c = text.at[i];
        if (char_is_letter(c) || char_is_digit(c) || char_is_one_of(c, "-._~") ||
            char_is_one_of(c, allowed))
            buffer_add_char(out, c);
        else
            buffer_format(out, "%%%02X", (unsigned char)c);
    }
}

static Text name_of(Text parameter) {
    return text_cut(&parameter, '=');
}

/* Parameters of one name keep their order, since it often carries meaning. */
static int compare_parameters(const void *a, const void *b) {
    const Text *first = a;
    const Text *second = b;
    int order = text_compare(name_of(*first), name_of(*second));
    return order ? order : (first->at > second->at) - (first->at < second->at);
}

static bool is_named(const Words *names, Text parameter) {
    if (!names->count)
        return false;
    BUFFER_ON_STACK(name, 128);
    buffer_add_unescaped(&name, name_of(parameter));
    bool matches = words_match(names, buffer_text(&name));
    buffer_free(&name);
    return matches;
}

bool query_has_parameter(Text query, const Words *names) {
    for (Text rest = text_after(query, 1); names->count && rest.size;)
        if (is_named(names, text_cut(&rest, '&')))
            return true;
    return false;
}

static bool is_kept(const Route *route, Text parameter) {
    return parameter.size && !is_named(&route->drop_query, parameter) &&
           (!route->keep_query.count || is_named(&route->keep_query, parameter));
}

void query_add_rewritten(Buffer *out, const Route *route, Text query) {
    BUFFER_ON_STACK(kept, 32 * sizeof(Text));
    for (Text rest = text_after(query, 1); rest.size;) {
        Text parameter = text_cut(&rest, '&');
        if (is_kept(route, parameter))
            buffer_add(&kept, (Text){(const char *)&parameter, sizeof parameter});
    }
    Text *parameters = (Text *)(void *)kept.at;
    size_t count = kept.size / sizeof(Text);
    if (route->sort_query)
        qsort(parameters, count, sizeof(Text), compare_parameters);
    for (size_t i = 0; i < count; i++) {
        buffer_add_char(out, i ? '&' : '?');
        buffer_add(out, parameters[i]);
    }
    out->failed |= kept.failed;
    buffer_free(&kept);
}

void target_add_without_secrets(Buffer *out, Text target) {
    Text rest = target_query(target);
    buffer_add(out, target_path(target));
    while (rest.size) {
        bool has_more = text_has(rest, '&');
        Text parameter = text_cut(&rest, '&');
        Text name = name_of(parameter);
        bool is_secret = name.size < parameter.size && parameter_may_be_secret(name);
        buffer_add(out, is_secret ? name : parameter);
        buffer_add(out, is_secret ? TEXT("=***") : TEXT(""));
        buffer_add(out, has_more ? TEXT("&") : TEXT(""));
    }
}

Text query_find_credential(Text query) {
    for (Text rest = text_after(query, 1); rest.size;) {
        Text value = text_cut(&rest, '&');
        if (parameter_is_credential(text_cut(&value, '=')) && value.size)
            return value;
    }
    return TEXT("");
}

void query_add_without_credentials(Buffer *out, Text query) {
    for (Text value; (value = query_find_credential(query)).size;) {
        size_t start = (size_t)(value.at - query.at);
        buffer_add(out, text_first(query, start));
        buffer_format(out, "~" KEY_FORMAT, KEY_ARGS(digest_of(value)));
        query = text_after(query, start + value.size);
    }
    buffer_add(out, query);
}
