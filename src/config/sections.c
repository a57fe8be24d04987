/* Finds or makes the section that a title names, and gives its settings their values. */
#include "config/loader.h"

#include "base/list.h"

enum { ROUTES_MAX = 10000, UPSTREAMS_MAX = 1000 };

void section_set_defaults(Loader *loader, SectionKind kind, Section *section) {
    const SectionInfo *info = section_info[kind];
    for (size_t i = 0; i < info->count; i++)
        if (info->settings[i].fallback)
            setting_parse(loader, &info->settings[i], section, text_of(info->settings[i].fallback));
}

static Section *add_upstream(Loader *loader) {
    Config *config = loader->config;
    UpstreamConfig *upstream = loader_alloc(loader, sizeof *upstream);
    if (!upstream ||
        !loader_grow(loader, &config->upstreams, config->upstream_count, sizeof(void *)))
        return NULL;
    config->upstreams[config->upstream_count++] = upstream;
    return &upstream->section;
}

static Section *add_auth(Loader *loader) {
    Config *config = loader->config;
    AuthConfig *auth = loader_alloc(loader, sizeof *auth);
    if (!auth || !loader_grow(loader, &config->auths, config->auth_count, sizeof(void *)))
        return NULL;
    config->auths[config->auth_count++] = auth;
    return &auth->section;
}

static Section *add_route(Loader *loader, Text name) {
    Config *config = loader->config;
    Route *route = loader_alloc(loader, sizeof *route);
    if (!route || !loader_grow(loader, &config->routes, config->route_count, sizeof(void *)))
        return NULL;
    route->config = config;
    route_name_apply(loader, route, name);
    config->routes[config->route_count++] = route;
    return &route->section;
}

void section_add_defaults(Loader *loader) {
    Route *route = loader->config->defaults = loader_alloc(loader, sizeof(Route));
    if (!route)
        return;
    route->config = loader->config;
    route->section.name = TEXT("default");
    section_set_defaults(loader, SECTION_ROUTE, &route->section);
}

static Section *open_defaults(Loader *loader, Text argument) {
    Section *section = &loader->config->defaults->section;
    if (argument.size) {
        loader_error(loader, "[defaults] takes no name");
        return NULL;
    }
    section->line = section->line ? section->line : loader->line;
    return section;
}

static Section *section_add(Loader *loader, SectionKind kind, Text name) {
    Section *section = kind == SECTION_ROUTE  ? add_route(loader, name)
                       : kind == SECTION_AUTH ? add_auth(loader)
                                              : add_upstream(loader);
    if (section) {
        section->name = name;
        section->line = loader->line;
        section_set_defaults(loader, kind, section);
    }
    return section;
}

static Text plain_name(Loader *loader, SectionKind kind, Text typed) {
    if (typed.size && !text_is_token(typed)) {
        loader_error(loader, "an %s's name is one word, as in [%s shop]", section_info[kind]->name,
                     section_info[kind]->name);
        return (Text){0};
    }
    Buffer name = {0};
    buffer_add_lower(&name, typed.size ? typed : TEXT("default"));
    return loader_take(loader, &name);
}

typedef struct {
    TableNode node;
    Section *section;
} Named;

static Section *add_named(Loader *loader, SectionKind kind, Text name, Key key) {
    size_t most = kind == SECTION_ROUTE ? ROUTES_MAX : UPSTREAMS_MAX;
    if (config_section(loader->config, kind, most - 1)) {
        loader_error(loader, "more than %zu [%s] sections", most, section_info[kind]->name);
        return NULL;
    }
    Named *named = loader_alloc(loader, sizeof *named);
    if (!named || !(named->section = section_add(loader, kind, name)))
        return NULL;
    named->node.key = key;
    table_add(&loader->sections, &named->node);
    return named->section;
}

static Section *open_named(Loader *loader, SectionKind kind, Text typed) {
    if (typed.size > 1 && typed.at[0] == '"' && text_ends(typed, TEXT("\"")))
        typed = (Text){typed.at + 1, typed.size - 2};
    Text name = kind == SECTION_ROUTE ? route_name_normalise(loader, typed)
                                      : plain_name(loader, kind, typed);
    if (!name.size)
        return NULL;
    Key key = digest_of(name);
    key.high += kind;
    TableNode *node = table_find(&loader->sections, key);
    return node ? OWNER_OF(node, Named, node)->section : add_named(loader, kind, name, key);
}

Section *section_open(Loader *loader, Text title, SectionKind *kind) {
    title = text_trim(title);
    size_t size = 0;
    while (size < title.size && !char_is_one_of(title.at[size], " \t/"))
        size++;
    Text argument = text_trim(text_after(title, size));
    Spelling spelling = {.typed = text_first(title, size)};
    *kind = SECTION_ROUTE;
    if (text_like(spelling.typed, TEXT("defaults")))
        return open_defaults(loader, argument);
    spelling_try(&spelling, "defaults");
    for (*kind = 0; *kind < SECTION_COUNT; ++*kind) {
        const SectionInfo *info = section_info[*kind];
        spelling_try(&spelling, info->name);
        if (!text_like(spelling.typed, text_of(info->name)))
            continue;
        if (info->argument)
            return open_named(loader, *kind, argument);
        if (!argument.size)
            return config_section(loader->config, *kind, 0);
        loader_error(loader, "[%s] takes no name", info->name);
        return NULL;
    }
    if (spelling.best)
        loader_error(loader, "unknown section [%.*s]; did you mean [%s]?",
                     TEXT_ARGS(spelling.typed), spelling.best);
    else
        loader_error(loader,
                     "unknown section [%.*s]; there are server, admin, cache, redis, "
                     "upstream, auth, defaults and route",
                     TEXT_ARGS(spelling.typed));
    return NULL;
}

static void report_unknown(Loader *loader, SectionKind kind, Text name) {
    const SectionInfo *info = section_info[kind];
    for (SectionKind other = 0; other < SECTION_COUNT; other++) {
        if (setting_find(other, name)) {
            loader_error(loader, "\"%.*s\" belongs in [%s], not in [%s]", TEXT_ARGS(name),
                         section_info[other]->name, info->name);
            return;
        }
    }
    Spelling spelling = {.typed = name};
    for (size_t i = 0; i < info->count; i++)
        spelling_try(&spelling, info->settings[i].name);
    if (spelling.best)
        loader_error(loader, "unknown setting \"%.*s\" in [%s]; did you mean \"%s\"?",
                     TEXT_ARGS(name), info->name, spelling.best);
    else
        loader_error(loader, "unknown setting \"%.*s\" in [%s]", TEXT_ARGS(name), info->name);
}

void section_set(Loader *loader, SectionKind kind, Section *section, Text name, Text value) {
    const Setting *setting = setting_find(kind, name);
    if (!setting) {
        report_unknown(loader, kind, name);
        return;
    }
    int *line = &section->lines[setting - section_info[kind]->settings];
    /* A file replaces a default and a flag replaces a file; within either, lists add up. */
    bool repeats = *line && (*line == LINE_OF_FLAG) == (loader->line == LINE_OF_FLAG);
    if (repeats && !setting_is_list(setting) && *line > 0) {
        loader_error(loader, "\"%s\" is already set on line %d", setting->name, *line);
        return;
    }
    if (!repeats && setting_is_list(setting))
        *(Words *)setting_place(setting, section) = (Words){0};
    *line = loader->line;
    if (text_has_control(value))
        loader_error(loader, "%s: the value has a control character", setting->name);
    else if (!value.size)
        loader_error(loader, "%s has no value; leave the line out for the default", setting->name);
    else
        setting_parse(loader, setting, section, value);
}
