/* Loads a Config from a file and flags, and frees it. */
#include "config/loader.h"

#include <errno.h>
#include <stdlib.h>

enum { FILE_SIZE_MAX = 16 << 20 };

static void apply_override(Loader *loader, const Override *override) {
    SectionKind kind;
    loader->line = LINE_OF_FLAG;
    loader->flag = override->flag;
    Section *section = section_open(loader, text_of(override->section), &kind);
    if (section)
        section_set(loader, kind, section, text_of(override->name), text_of(override->value));
    loader->flag = NULL;
}

/* Checks settings against each other, and fills in what is derived from them. */
static void config_finish(Loader *loader) {
    Config *config = loader->config;
    loader->line = 0;
    if (!config->upstream_count) {
        loader_error(loader, "there is no upstream: pass --upstream URL, or add an [upstream NAME] "
                             "section with a url");
        return;
    }
    server_config_finish(loader, &config->server);
    loader_check_readable(loader, SECTION_CACHE, &config->cache.section, "warm_file",
                          config->cache.warm_file);
    for (size_t i = 0; i < config->upstream_count; i++)
        upstream_config_finish(loader, config->upstreams[i]);
    for (size_t i = 0; i < config->auth_count; i++)
        auth_config_finish(loader, config->auths[i]);
    routes_finish(loader);
    if (config->redis.url.size)
        redis_config_finish(loader, &config->redis);
}

Config *config_parse(const ConfigSource *source, Text content, Buffer *errors) {
    Config *config = calloc(1, sizeof *config);
    Loader loader = {.infos = section_info,
                     .config = config,
                     .errors = errors,
                     .only_admin = source->only_admin};
    if (!config || !table_init(&loader.sections)) {
        buffer_add(errors, TEXT("out of memory\n"));
        free(config);
        return NULL;
    }
    config->holders = 1;
    config->file = loader_copy(&loader, text_of(source->file));
    for (SectionKind kind = 0; kind < SECTION_UPSTREAM; kind++)
        section_set_defaults(&loader, kind, config_section(config, kind, 0));
    section_add_defaults(&loader);
    if (config->defaults)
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
