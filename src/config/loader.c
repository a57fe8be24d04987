#include "config/loader.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { ERRORS_MAX = 20, SPELLING_MAX = 40 };

void loader_error(Loader *loader, const char *format, ...) {
    if (loader->error_count >= ERRORS_MAX)
        return;
    size_t start = loader->errors->size;
    Text file = loader->config->file;
    if (loader->line > 0)
        buffer_format(loader->errors, "%.*s:%d: ", TEXT_ARGS(file), loader->line);
    else if (loader->flag)
        buffer_format(loader->errors, "%s: ", loader->flag);
    else if (file.size && loader->line != LINE_OF_FLAG)
        buffer_format(loader->errors, "%s: ", file.at);
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(loader->errors, format, arguments);
    va_end(arguments);
    buffer_add_char(loader->errors, '\n');
    /* Every route that inherits a mistake finds it again. */
    Text all = buffer_text(loader->errors);
    if (loader->error_count && text_contains_like(text_first(all, start), text_after(all, start)))
        loader->errors->size = start;
    else
        loader->error_count++;
}

void loader_point_at(Loader *loader, SectionKind kind, const Section *section, const char *name) {
    const SectionInfo *info = loader->infos[kind];
    int line = section->lines[section_info_find(info, text_of(name)) - info->settings];
    loader->line = line ? line : section->line;
}

void loader_check_readable(Loader *loader, SectionKind kind, const Section *section,
                           const char *name, Text path) {
    loader_point_at(loader, kind, section, name);
    if (path.size && access(path.at, R_OK) != 0)
        loader_error(loader, "%s: cannot read %s: %s", name, path.at, strerror(errno));
}

void *loader_alloc(Loader *loader, size_t size) {
    Allocation *allocation = calloc(1, sizeof *allocation + size);
    if (!allocation) {
        loader_error(loader, "out of memory");
        return NULL;
    }
    allocation->next = loader->config->allocations;
    loader->config->allocations = allocation;
    return allocation->bytes;
}

Text loader_copy(Loader *loader, Text text) {
    char *copy = text.size ? loader_alloc(loader, text.size + 1) : NULL;
    return copy ? text_place(&copy, text) : (Text){0};
}

Text loader_take(Loader *loader, Buffer *buffer) {
    if (buffer->failed)
        loader_error(loader, "out of memory");
    Text copy = loader_copy(loader, buffer_text(buffer));
    buffer_free(buffer);
    return copy;
}

/* Makes room for one more item. An array's room is its count rounded up to a power of two. */
bool loader_grow(Loader *loader, void *array, size_t count, size_t item_size) {
    if (count & (count - 1))
        return true;
    void *grown = loader_alloc(loader, MAX(1, 2 * count) * item_size);
    void *old;
    if (!grown)
        return false;
    memcpy(&old, array, sizeof old);
    if (count)
        memcpy(grown, old, count * item_size);
    memcpy(array, &grown, sizeof grown);
    return true;
}

void loader_add_word(Loader *loader, Words *words, Text word) {
    if (word.size && loader_grow(loader, &words->items, words->count, sizeof word))
        words->items[words->count++] = word;
}

static size_t edit_distance(Text a, Text b) {
    size_t row[SPELLING_MAX + 1];
    for (size_t j = 0; j <= b.size; j++)
        row[j] = j;
    for (size_t i = 0; i < a.size; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b.size; j++) {
            size_t replace = diagonal + (char_lower(a.at[i]) != char_lower(b.at[j]));
            diagonal = row[j + 1];
            row[j + 1] = MIN(replace, MIN(row[j], diagonal) + 1);
        }
    }
    return row[b.size];
}

void spelling_try(Spelling *spelling, const char *name) {
    Text typed = text_first(spelling->typed, SPELLING_MAX);
    Text known = text_first(text_of(name), SPELLING_MAX);
    size_t distance = edit_distance(typed, known);
    bool close =
        distance <= MAX(2, typed.size / 3) || (typed.size > 3 && text_contains_like(known, typed));
    if (close && (!spelling->best || distance < spelling->distance))
        *spelling = (Spelling){spelling->typed, name, distance};
}
