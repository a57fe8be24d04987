#include "config/loader.h"

#include <errno.h>
#include <unistd.h>

enum { ENDPOINTS_MAX = 64 };

static void check_readable(Loader *loader, SectionKind kind, const Section *section,
                           const char *name, Text path) {
    loader_point_at(loader, kind, section, name);
    if (path.size && access(path.at, R_OK) != 0)
        loader_error(loader, "%s: cannot read %s: %s", name, path.at, strerror(errno));
}

static void check_tls(Loader *loader, const ServerConfig *server) {
    const Section *section = &server->section;
    loader_point_at(loader, SECTION_SERVER, section, "listen_tls");
    if (server->listen_tls.count && !server->tls_certificate.count)
        loader_error(loader, "listen_tls needs a tls_certificate");
    loader_point_at(loader, SECTION_SERVER, section, "tls_certificate");
    if (server->tls_certificate.count && !server->listen_tls.count)
        loader_error(loader, "tls_certificate has no use without listen_tls");
    loader_point_at(loader, SECTION_SERVER, section, "tls_key");
    if (server->tls_key.count && server->tls_key.count != server->tls_certificate.count)
        loader_error(loader, "give one tls_key for each tls_certificate");
    for (size_t i = 0; i < server->tls_certificate.count; i++)
        check_readable(loader, SECTION_SERVER, section, "tls_certificate",
                       server->tls_certificate.items[i]);
    for (size_t i = 0; i < server->tls_key.count; i++)
        check_readable(loader, SECTION_SERVER, section, "tls_key", server->tls_key.items[i]);
}

static void finish_server(Loader *loader, ServerConfig *server) {
    check_tls(loader, server);
    loader_point_at(loader, SECTION_SERVER, &server->section, "listen");
    if (!server->listen.count && !server->listen_tls.count)
        loader_error(loader, "there is nothing to listen on");
    const Words *proxies = &server->trusted_proxies;
    loader_point_at(loader, SECTION_SERVER, &server->section, "trusted_proxies");
    server->trusted = loader_alloc(loader, proxies->count * sizeof(Network));
    for (size_t i = 0; server->trusted && i < proxies->count; i++)
        if (!network_parse(proxies->items[i], &server->trusted[i]))
            loader_error(loader, "trusted_proxies: \"%s\" is not an address or a network",
                         proxies->items[i].at);
}

static void check_not_ours(Loader *loader, const Endpoint *endpoint) {
    const Words *listen = &loader->config->server.listen;
    Address address;
    Address ours;
    for (size_t i = 0; i < listen->count && address_parse(endpoint->authority, &address); i++)
        if (address_parse(listen->items[i], &ours) && address_reaches(&address, &ours))
            loader_error(loader,
                         "the upstream %s is where corral itself listens; choose another address "
                         "with --listen",
                         endpoint->authority.at);
}

static void finish_upstream(Loader *loader, UpstreamConfig *upstream) {
    const Section *section = &upstream->section;
    check_readable(loader, SECTION_UPSTREAM, section, "ca_file", upstream->ca_file);
    loader_point_at(loader, SECTION_UPSTREAM, section, "health_path");
    Text health = upstream->health_path;
    if (health.size && (health.at[0] != '/' || text_has(health, ' ')))
        loader_error(loader, "health_path must be a path, such as /health");
    loader_point_at(loader, SECTION_UPSTREAM, section, "url");
    if (!upstream->url.count || upstream->url.count > ENDPOINTS_MAX)
        loader_error(loader, "[upstream %s] needs a url, and takes at most %d", section->name.at,
                     ENDPOINTS_MAX);
    upstream->endpoints = loader_alloc(loader, upstream->url.count * sizeof(Endpoint));
    for (size_t i = 0; upstream->endpoints && i < upstream->url.count; i++) {
        Endpoint *endpoint = &upstream->endpoints[i];
        endpoint_parse(loader, upstream->url.items[i], endpoint);
        check_not_ours(loader, endpoint);
        Digest digest;
        digest_start(&digest);
        digest_add(&digest, endpoint->root);
        digest_add(&digest, endpoint->path);
        digest_add(&digest, endpoint->socket);
        /* A sum, so that the order of the URLs does not matter. */
        Key key = digest_finish(&digest);
        upstream->identity.high += key.high;
        upstream->identity.low += key.low;
    }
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
    const SectionInfo *info = &section_info[SECTION_ROUTE];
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

static bool has_local_upstream(const Config *config) {
    for (size_t i = 0; i < config->upstream_count; i++)
        for (size_t j = 0; config->upstreams[i]->endpoints && j < config->upstreams[i]->url.count;
             j++)
            if (config->upstreams[i]->endpoints[j].is_local)
                return true;
    return false;
}

static void finish_redis(Loader *loader, RedisConfig *redis) {
    const Section *section = &redis->section;
    check_readable(loader, SECTION_REDIS, section, "ca_file", redis->ca_file);
    loader_point_at(loader, SECTION_REDIS, section, "prefix");
    bool has_prefix = loader->line != section->line;
    loader_point_at(loader, SECTION_REDIS, section, "url");
    Text prefix = redis_url_parse(loader, redis);
    if (prefix.size)
        redis->prefix = prefix;
    if (!loader->error_count && !has_prefix && !prefix.size && !redis->is_local &&
        has_local_upstream(loader->config))
        loader_error(loader,
                     "a loopback or unix upstream may be a different API on each host, so a "
                     "remote Redis needs a prefix that names this one: set [redis] prefix, or "
                     "add ?prefix=NAME to the url");
    loader_point_at(loader, SECTION_REDIS, section, "prefix");
    if (redis->prefix.size > 100 || text_has(redis->prefix, '{') || text_has(redis->prefix, '}') ||
        text_has_control(redis->prefix))
        loader_error(loader, "the Redis prefix takes up to 100 characters, and no braces");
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
    finish_server(loader, &config->server);
    check_readable(loader, SECTION_CACHE, &config->cache.section, "warm_file",
                   config->cache.warm_file);
    for (size_t i = 0; i < config->upstream_count; i++)
        finish_upstream(loader, config->upstreams[i]);
    for (size_t i = 0; i < config->route_count; i++)
        finish_route(loader, config->routes[i]);
    if (config->redis.url.size)
        finish_redis(loader, &config->redis);
}
