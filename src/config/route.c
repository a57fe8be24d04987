/* Completes each route: what it inherits, its upstream and auth, and its policy. */
#include "config/loader.h"

#include <stdlib.h>

static size_t size_of_value(const Setting *setting) {
    return setting->type == TYPE_SWITCH ? sizeof(bool)
           : setting->type < TYPE_TEXT  ? sizeof(int64_t)
           : setting_is_list(setting)   ? sizeof(Words)
                                        : sizeof(Text);
}

static void clear_lists_that_are_off(Section *section, const Section *defaults) {
    for (size_t i = 0; i < route_section.count; i++) {
        const Setting *setting = &route_section.settings[i];
        Words *words = setting_is_list(setting) ? setting_place(setting, section) : NULL;
        bool overrides = section != defaults && defaults->lines[i];
        if (words && words->count == 1 && text_like(words->items[0], TEXT("off")) &&
            (overrides || !(setting->flags & OFF_MAY_BE_A_NAME)))
            *words = (Words){0};
    }
}

static void inherit(Section *section, const Section *defaults) {
    for (size_t i = 0; i < route_section.count; i++) {
        const Setting *setting = &route_section.settings[i];
        if (section->lines[i] || !defaults->lines[i] || (setting->flags & NOT_INHERITED))
            continue;
        memcpy(setting_place(setting, section), setting_place(setting, defaults),
               size_of_value(setting));
        section->lines[i] = defaults->lines[i];
        section->inherited |= (uint64_t)1 << i;
    }
}

static const Section *find_named(const Config *config, SectionKind kind, Text name) {
    const Section *section;
    for (size_t i = 0; (section = config_section(config, kind, i)); i++)
        if (text_like(section->name, name))
            break;
    return section;
}

static void report_missing(Loader *loader, SectionKind kind, Text name) {
    const char *title = section_info[kind]->name;
    Spelling spelling = {.typed = name};
    const Section *section;
    for (size_t i = 0; (section = config_section(loader->config, kind, i)); i++)
        spelling_try(&spelling, section->name.at);
    if (spelling.best)
        loader_error(loader, "there is no [%s %s]; did you mean \"%s\"?", title, name.at,
                     spelling.best);
    else
        loader_error(loader, "there is no [%s %s]", title, name.at);
}

static void link_upstream(Loader *loader, Route *route) {
    const Config *config = loader->config;
    Text name = route->upstream_name;
    if (!name.size)
        name = config->upstream_count == 1 ? config->upstreams[0]->section.name : TEXT("default");
    route->upstream = (const UpstreamConfig *)find_named(config, SECTION_UPSTREAM, name);
    loader_point_at(loader, SECTION_ROUTE, &route->section, "upstream");
    if (!route->upstream && route->upstream_name.size)
        report_missing(loader, SECTION_UPSTREAM, name);
    else if (!route->upstream && route->prefix.size)
        loader_error(loader, "[route %s] must name its upstream, since there are several",
                     route->section.name.at);
}

static void link_auth(Loader *loader, Route *route) {
    bool has_auth = route->auth_name.size && !text_like(route->auth_name, TEXT("off"));
    loader_point_at(loader, SECTION_ROUTE, &route->section, "share_by");
    size_t index = (size_t)(setting_find(SECTION_ROUTE, TEXT("share_by")) - route_section.settings);
    bool is_its_own = route != loader->config->defaults && !(route->section.inherited >> index & 1);
    if (!has_auth && route->share_by.count && is_its_own)
        loader_error(loader, "share_by has no use without auth");
    if (route->share_by.count > 1 && words_match(&route->share_by, TEXT("all")))
        loader_error(loader, "share_by is either \"all\" or a list of claims, not both");
    if (!has_auth)
        return;
    route->auth = (const AuthConfig *)find_named(loader->config, SECTION_AUTH, route->auth_name);
    loader_point_at(loader, SECTION_ROUTE, &route->section, "auth");
    if (!route->auth)
        report_missing(loader, SECTION_AUTH, route->auth_name);
    else if (!route->share_by.count)
        loader_error(loader, "auth needs share_by: a claim such as \"sub\" to keep users apart, or "
                             "\"all\" to let them share");
}

static void add_setting(Loader *loader, Digest *digest, const Setting *setting,
                        const Section *section) {
    BUFFER_ON_STACK(value, 256);
    setting_print(setting, section, &value);
    if (value.failed)
        loader_error(loader, "out of memory");
    /* Defaults are left out, so that a release with a new setting keeps every key. */
    if (!text_equal(buffer_text(&value), text_of(setting->fallback))) {
        digest_add(digest, text_of(setting->name));
        digest_add(digest, buffer_text(&value));
    }
    buffer_free(&value);
}

static Key policy_of(Loader *loader, const Route *route) {
    const SectionInfo *info = section_info[SECTION_ROUTE];
    Digest digest;
    digest_start(&digest);
    digest_add_key(&digest, route->upstream->identity);
    digest_add(&digest, route->host);
    digest_add(&digest, route->strip_prefix ? route->prefix : TEXT(""));
    for (size_t i = 0; i < info->count; i++)
        if (info->settings[i].flags & IN_POLICY)
            add_setting(loader, &digest, &info->settings[i], &route->section);
    /* The path decides what its placeholders put into the tags. */
    if (route->tags.count && text_has(route->path, '{'))
        digest_add(&digest, route->path);
    if (route->auth)
        digest_add_key(&digest, route->auth->identity);
    const Section *cache = &loader->config->cache.section;
    add_setting(loader, &digest, setting_find(SECTION_CACHE, TEXT("credential_headers")), cache);
    add_setting(loader, &digest, setting_find(SECTION_CACHE, TEXT("not_credential_headers")),
                cache);
    return digest_finish(&digest);
}

static void finish_route(Loader *loader, Route *route) {
    link_upstream(loader, route);
    link_auth(loader, route);
    if (route->upstream)
        route->policy = policy_of(loader, route);
    route_check(loader, route);
}

static int compare_routes(const void *a, const void *b) {
    const Route *first = *(Route *const *)a;
    const Route *second = *(Route *const *)b;
    int order = text_compare(first->host, second->host);
    if (!order)
        order = text_compare(first->path, second->path);
    return order ? order : text_compare(first->section.name, second->section.name);
}

void routes_finish(Loader *loader) {
    Config *config = loader->config;
    Section *defaults = &config->defaults->section;
    if (!loader_grow(loader, &config->routes, config->route_count, sizeof(void *)))
        return;
    qsort(config->routes, config->route_count, sizeof(void *), compare_routes);
    config->routes[config->route_count++] = config->defaults;
    route_tree_build(loader);
    clear_lists_that_are_off(defaults, defaults);
    for (size_t i = 0; i < config->route_count; i++) {
        clear_lists_that_are_off(&config->routes[i]->section, defaults);
        inherit(&config->routes[i]->section, defaults);
        finish_route(loader, config->routes[i]);
    }
}
