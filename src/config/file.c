/* The syntax of the conf file: lines, comments, quotes and ${VARIABLES}. */
#include "config/loader.h"

#include <stdlib.h>

typedef struct {
    Loader *loader;
    Section *section;
    SectionKind kind;
    bool seen_section;
} Reader;

static bool starts_comment(Text text) {
    return !text.size || text.at[0] == '#' || text.at[0] == ';';
}

static bool has_typographic_quote(Text text) {
    return text_starts(text, TEXT("\u201c")) || text_starts(text, TEXT("\u2018"));
}

/* A comment needs a space before it, so that a password may hold '#' or ';'. */
static Text without_comment(Text value) {
    for (size_t i = 1; i < value.size; i++)
        if (char_is_one_of(value.at[i - 1], " \t") && starts_comment(text_after(value, i)))
            return text_trim(text_first(value, i));
    return text_trim(value);
}

/* Quotes are removed only where they enclose the whole value. */
static bool read_value(Loader *loader, Text raw, Text *value) {
    Text trimmed = text_trim(raw);
    *value = without_comment(raw);
    if (has_typographic_quote(trimmed)) {
        loader_error(loader, "the value has typographic quotes; use plain ones, or none");
        return false;
    }
    if (!trimmed.size || !char_is_one_of(trimmed.at[0], "\"'"))
        return true;
    Text rest = text_after(trimmed, 1);
    if (!text_has(rest, trimmed.at[0])) {
        loader_error(loader, "the quote is never closed");
        return false;
    }
    Text quoted = text_cut(&rest, trimmed.at[0]);
    if (starts_comment(text_trim(rest)))
        *value = quoted;
    return true;
}

static bool expand_variable(Loader *loader, Text *rest, Buffer *out) {
    if (!text_has(*rest, '}')) {
        loader_error(loader, "\"${\" is never closed; write \"$${\" for the text itself");
        return false;
    }
    Text name = loader_copy(loader, text_after(text_cut(rest, '}'), 2));
    const char *value = name.size ? getenv(name.at) : NULL;
    if (!value)
        loader_error(loader, "the environment variable %.*s is not set", TEXT_ARGS(name));
    buffer_add(out, text_trim(text_of(value)));
    return value != NULL;
}

static bool expand(Loader *loader, Text rest, Buffer *out) {
    while (rest.size) {
        if (text_starts(rest, TEXT("$${"))) {
            buffer_add(out, TEXT("${"));
            rest = text_after(rest, 3);
        } else if (!text_starts(rest, TEXT("${"))) {
            buffer_add_char(out, rest.at[0]);
            rest = text_after(rest, 1);
        } else if (!expand_variable(loader, &rest, out)) {
            return false;
        }
    }
    return true;
}

static void read_setting(Reader *reader, Text line) {
    Loader *loader = reader->loader;
    if (!text_has(without_comment(line), '=')) {
        loader_error(loader, "expected \"name = value\" or \"[section]\"");
        return;
    }
    Text name = text_trim(text_cut(&line, '='));
    if (!reader->seen_section)
        loader_error(loader, "\"%.*s\" must follow a section line, such as [server]",
                     TEXT_ARGS(name));
    Text value;
    Buffer expanded = {0};
    if (reader->section && read_value(loader, line, &value) && expand(loader, value, &expanded))
        section_set(loader, reader->kind, reader->section, name, loader_take(loader, &expanded));
    buffer_free(&expanded);
}

static void read_section(Reader *reader, Text line) {
    reader->seen_section = true;
    reader->section = NULL;
    line = without_comment(line);
    const char *end = memrchr(line.at, ']', line.size);
    size_t size = end ? (size_t)(end - line.at) : 0;
    if (!end)
        loader_error(reader->loader, "the section's \"]\" is missing");
    else if (!starts_comment(text_trim(text_after(line, size + 1))))
        loader_error(reader->loader, "a section's name must stand alone on its line");
    else
        reader->section =
            section_open(reader->loader, (Text){line.at + 1, size - 1}, &reader->kind);
}

static void read_line(Reader *reader, Text line) {
    if (starts_comment(line))
        return;
    Text code = without_comment(line);
    if (text_contains_like(code, TEXT("\u00a0")) || text_contains_like(code, TEXT("\u200b")))
        loader_error(reader->loader, "the line has a no-break or zero-width space; retype it");
    else if (text_has(code, '\033'))
        loader_error(reader->loader, "the line has a terminal's colour codes; remove them");
    else if (line.at[0] == '[')
        read_section(reader, line);
    else if (!reader->loader->only_admin || reader->kind == SECTION_ADMIN)
        read_setting(reader, line);
}

void file_parse(Loader *loader, Text content) {
    Reader reader = {.loader = loader};
    loader->line = 1;
    if (text_has(content, '\0')) {
        loader_error(loader, "the file is UTF-16 or binary; save it as UTF-8");
        return;
    }
    for (; content.size; loader->line++)
        read_line(&reader, text_trim(text_without_bom(text_next_line(&content))));
}
