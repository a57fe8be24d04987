#include "cache/invalidation.h"

#include "http/tags.h"
#include "http/target.h"
#include "route/mapping.h"

static void add_request(Buffer *list, const CacheRequest *request, PurgeKind kind,
                        bool on_every_host, bool is_soft) {
    BUFFER_ON_STACK(url, 512);
    cache_request_add_url(request, &url);
    Text name = buffer_text(&url);
    size_t before = list->size;
    purge_add(list, purge_of(kind, on_every_host ? purge_path_of(name) : name, is_soft));
    if (before >= PURGE_SIZE && list->size > before &&
        memcmp(list->at + before - PURGE_SIZE, list->at + before, PURGE_SIZE) == 0)
        list->size = before;
    list->failed |= url.failed;
    buffer_free(&url);
}

static bool add_url(Buffer *list, const Config *config, Text url, Text host, bool on_every_host,
                    bool is_soft) {
    CacheRequest *request = cache_request_for_url(config, url, host, TEXT(""));
    if (!request)
        return false;
    add_request(list, request, PURGE_URL, on_every_host, is_soft);
    cache_request_release(request);
    return true;
}

bool invalidation_add_url(Buffer *list, const Config *config, Text url, bool is_soft) {
    bool is_path = text_starts(url, TEXT("/"));
    if (!add_url(list, config, url, TEXT(""), is_path, is_soft))
        return false;
    /* Each host's route may spell the query its own way. */
    for (size_t i = 0; is_path && text_has(url, '?') && i < config->route_count; i++)
        if (config->routes[i]->host.size && text_starts(url, config->routes[i]->prefix))
            add_url(list, config, url, config->routes[i]->host, true, is_soft);
    return true;
}

/* True if something below the prefix is served, on its host, from entries that all hosts share. */
static bool reaches_shared_entries(const CacheRequest *request) {
    const Config *config = request->route->config;
    if (request->route->host.size || !request->route->pass_host)
        return !request->route->host.size;
    for (size_t i = 0; i < config->route_count; i++) {
        const Route *route = config->routes[i];
        if (!route->host.size && !route->pass_host && text_starts(route->prefix, request->target))
            return true;
    }
    return false;
}

static bool may_rewrite_query(const Config *config, Text path) {
    for (size_t i = 0; i < config->route_count; i++)
        if (route_rewrites_query(config->routes[i]) && text_starts(path, config->routes[i]->prefix))
            return true;
    return false;
}

/* The start of a query says nothing of where it is once sorted, so every query goes. */
bool invalidation_add_prefix(Buffer *list, const Config *config, Text prefix, bool is_soft) {
    CacheRequest *request = cache_request_for_url(config, prefix, TEXT(""), TEXT(""));
    if (!request)
        return false;
    Text path = target_path(request->http.target);
    if (may_rewrite_query(config, path))
        request->target = text_first(request->http.target, path.size + 1);
    add_request(list, request, PURGE_PREFIX,
                !request->http.host.size || reaches_shared_entries(request), is_soft);
    cache_request_release(request);
    return true;
}

/* Leaves the path of an absolute `location`, if it is on the client's host or the origin's. */
static bool take_same_origin(Text *location, const CacheRequest *request) {
    Text rest = *location;
    Text scheme = text_cut(&rest, '/');
    if (!text_starts(rest, TEXT("/")) || (scheme.size && !text_ends(scheme, TEXT(":"))))
        return !text_has(target_path(scheme), ':');
    Text after = rest = text_after(rest, 1);
    Text authority = text_cut(&rest, '/');
    *location = after.size > authority.size ? text_after(after, authority.size) : TEXT("/");
    bool is_same = text_like(authority, request->http.host);
    for (size_t i = 0; i < request->route->upstream->url.count; i++)
        is_same |= text_like(authority, request->route->upstream->endpoints[i].authority);
    return is_same;
}

static void add_location(Buffer *list, const CacheRequest *request, Text location) {
    if (!location.size || !take_same_origin(&location, request))
        return;
    const Route *route = request->route;
    Text path = target_path(request->target);
    Text base = route->upstream->endpoints[0].path;
    BUFFER_ON_STACK(url, 512);
    if (location.at[0] != '/') {
        const char *slash = memrchr(path.at, '/', path.size);
        buffer_add(&url, location.at[0] == '?' || !slash
                             ? path
                             : text_first(path, (size_t)(slash - path.at) + 1));
    }
    buffer_add(&url, location);
    add_url(list, route->config, buffer_text(&url), request->http.host, false, false);
    /* It may be the origin's own path, without the prefix that we cut and with the one we add. */
    if (location.at[0] == '/' && route_rewrites_path(route) && text_starts(location, base)) {
        buffer_clear(&url);
        buffer_add(&url, route->strip_prefix ? route->prefix : TEXT(""));
        buffer_add(&url, text_after(location, base.size));
        add_url(list, route->config, buffer_text(&url), request->http.host, false, false);
    }
    buffer_free(&url);
}

static void add_group(Text group, void *list) {
    purge_add(list, purge_of(PURGE_TAG, group, false));
}

void invalidation_add_write(Buffer *list, const CacheRequest *request, int status,
                            const Fields *response) {
    if (status < 400) {
        add_request(list, request, PURGE_URL, false, false);
        add_location(list, request, fields_get(response, FIELD_LOCATION));
        add_location(list, request, fields_get(response, FIELD_CONTENT_LOCATION));
    }
    if (fields_have(response, FIELD_CACHE_GROUP_INVALIDATION))
        FIELDS_EACH (field, response)
            if (field->id == FIELD_CACHE_GROUP_INVALIDATION)
                tags_in_field(field->id, field->value, add_group, list);
}

void invalidation_add_request(Buffer *list, const CacheRequest *request) {
    add_request(list, request, PURGE_URL, false, false);
}
