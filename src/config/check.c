#include "config/loader.h"

#include <errno.h>
#include <unistd.h>

void loader_check_readable(Loader *loader, SectionKind kind, const Section *section,
                           const char *name, Text path) {
    loader_point_at(loader, kind, section, name);
    if (path.size && access(path.at, R_OK) != 0)
        loader_error(loader, "%s: cannot read %s: %s", name, path.at, strerror(errno));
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
    if (!has_auth && route->share_by.count)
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
    if (route->auth)
        digest_add_key(&digest, route->auth->identity);
    const Section *cache = &loader->config->cache.section;
    add_setting(loader, &digest, setting_find(SECTION_CACHE, TEXT("credential_headers")), cache);
    add_setting(loader, &digest, setting_find(SECTION_CACHE, TEXT("not_credential_headers")),
                cache);
    return digest_finish(&digest);
}

static void finish_route(Loader *loader, Route *route) {
    const Section *section = &route->section;
    link_upstream(loader, route);
    link_auth(loader, route);
    if (route->upstream)
        route->policy = policy_of(loader, route);
    loader_point_at(loader, SECTION_ROUTE, section, "methods");
    for (size_t i = 0; i < route->methods.count; i++)
        if (!text_like_any(route->methods.items[i], "GET HEAD POST QUERY"))
            loader_error(loader, "methods: only GET, HEAD, POST and QUERY can be cached, not %s",
                         route->methods.items[i].at);
    loader_point_at(loader, SECTION_ROUTE, section, "ignore_cache_control");
    if (route->ignore_cache_control && !route->ttl && !route->heuristic)
        loader_error(loader, "ignore_cache_control needs a ttl, or nothing would be stored");
    loader_point_at(loader, SECTION_ROUTE, section, "keep_warm");
    if (route->bypass && route->keep_warm.count)
        loader_error(loader, "keep_warm has no use on a route that bypasses the cache");
}

void config_finish(Loader *loader) {
    Config *config = loader->config;
    loader->line = 0;
    if (!config->upstream_count) {
        loader_error(loader, "there is no upstream: pass --upstream URL, or add an [upstream NAME] "
                             "section with a url");
        return;
    }
    if (!section_add(loader, SECTION_ROUTE, TEXT("default")))
        return;
    config->routes[config->route_count - 1]->host = (Text){0};
    routes_link(loader);
    server_config_finish(loader, &config->server);
    loader_check_readable(loader, SECTION_CACHE, &config->cache.section, "warm_file",
                          config->cache.warm_file);
    for (size_t i = 0; i < config->upstream_count; i++)
        upstream_config_finish(loader, config->upstreams[i]);
    for (size_t i = 0; i < config->auth_count; i++)
        auth_config_finish(loader, config->auths[i]);
    for (size_t i = 0; i < config->route_count; i++)
        finish_route(loader, config->routes[i]);
    if (config->redis.url.size)
        redis_config_finish(loader, &config->redis);
}
