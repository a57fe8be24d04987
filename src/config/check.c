#include "config/loader.h"

#include <errno.h>
#include <unistd.h>

void loader_check_readable(Loader *loader, SectionKind kind, const Section *section,
                           const char *name, Text path) {
    loader_point_at(loader, kind, section, name);
    if (path.size && access(path.at, R_OK) != 0)
        loader_error(loader, "%s: cannot read %s: %s", name, path.at, strerror(errno));
}

static const UpstreamConfig *find_upstream(const Config *config, Text name) {
    if (!name.size)
        name = config->upstream_count == 1 ? config->upstreams[0]->section.name : TEXT("default");
    for (size_t i = 0; i < config->upstream_count; i++)
        if (text_like(config->upstreams[i]->section.name, name))
            return config->upstreams[i];
    return NULL;
}

static void report_missing_upstream(Loader *loader, const Route *route) {
    Spelling spelling = {.typed = route->upstream_name};
    for (size_t i = 0; i < loader->config->upstream_count; i++)
        spelling_try(&spelling, loader->config->upstreams[i]->section.name.at);
    loader_point_at(loader, SECTION_ROUTE, &route->section, "upstream");
    if (!spelling.typed.size)
        loader_error(loader, "[route %s] must name its upstream, since there are several",
                     route->section.name.at);
    else if (spelling.best)
        loader_error(loader, "there is no [upstream %s]; did you mean \"%s\"?", spelling.typed.at,
                     spelling.best);
    else
        loader_error(loader, "there is no [upstream %s]", spelling.typed.at);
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
    const Section *cache = &loader->config->cache.section;
    add_setting(loader, &digest, setting_find(SECTION_CACHE, TEXT("credential_headers")), cache);
    add_setting(loader, &digest, setting_find(SECTION_CACHE, TEXT("not_credential_headers")),
                cache);
    return digest_finish(&digest);
}

static void finish_route(Loader *loader, Route *route) {
    const Section *section = &route->section;
    route->upstream = find_upstream(loader->config, route->upstream_name);
    if (route->upstream)
        route->policy = policy_of(loader, route);
    else if (route->prefix.size)
        report_missing_upstream(loader, route);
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
    for (size_t i = 0; i < config->route_count; i++)
        finish_route(loader, config->routes[i]);
    if (config->redis.url.size)
        redis_config_finish(loader, &config->redis);
}
