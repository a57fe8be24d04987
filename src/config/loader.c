#include "config/loader.h"

#include <errno.h>
#include <stdalign.h>
#include <stdlib.h>

enum { FILE_SIZE_MAX = 16 << 20, ERRORS_MAX = 20, SPELLING_MAX = 40 };

typedef struct Allocation {
    struct Allocation *next;
    alignas(max_align_t) char bytes[];
} Allocation;

void loader_error(Loader *loader, const char *format, ...) {
    if (++loader->error_count > ERRORS_MAX)
        return;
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
}

void loader_point_at(Loader *loader, SectionKind kind, const Section *section, const char *name) {
    int line = section->lines[setting_find(kind, text_of(name)) - section_info[kind]->settings];
    loader->line = line ? line : section->line;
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

static void apply_override(Loader *loader, const Override *override) {
    SectionKind kind;
    loader->line = LINE_OF_FLAG;
    loader->flag = override->flag;
    Section *section = section_open(loader, text_of(override->section), &kind);
    if (section)
        section_set(loader, kind, section, text_of(override->name), text_of(override->value));
    loader->flag = NULL;
}

Config *config_parse(const ConfigSource *source, Text content, Buffer *errors) {
    Config *config = calloc(1, sizeof *config);
    Loader loader = {.config = config, .errors = errors, .only_admin = source->only_admin};
    if (!config || !table_init(&loader.sections)) {
        buffer_add(errors, TEXT("out of memory\n"));
        free(config);
        return NULL;
    }
    config->holders = 1;
    config->file = loader_copy(&loader, text_of(source->file));
    for (SectionKind kind = 0; kind < SECTION_UPSTREAM; kind++)
        section_set_defaults(&loader, kind, config_section(config, kind, 0));
    file_parse(&loader, content);
    for (size_t i = 0; i < source->override_count; i++)
        apply_override(&loader, &source->overrides[i]);
    if (!loader.error_count && !source->only_admin)
        config_finish(&loader);
    table_free(&loader.sections);
    if (!loader.error_count)
        return config;
    config_release(config);
    return NULL;
}

Config *config_load(const ConfigSource *source, Buffer *errors) {
    Buffer content = {0};
    Config *config = NULL;
    if (source->file && !buffer_add_file(&content, source->file, FILE_SIZE_MAX))
        buffer_format(errors, "%s: %s\n", source->file, strerror(errno));
    else
        config = config_parse(source, buffer_text(&content), errors);
    buffer_free(&content);
    return config;
}

Config *config_hold(Config *config) {
    config->holders++;
    return config;
}

void config_release(Config *config) {
    if (!config || --config->holders > 0)
        return;
    for (Allocation *allocation = config->allocations, *next; allocation; allocation = next) {
        next = allocation->next;
        free(allocation);
    }
    free(config);
}
