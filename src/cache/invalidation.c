#include "cache/invalidation.h"

#include "http/tags.h"
#include "http/target.h"
#include "route/mapping.h"
#include "route/template.h"

/* Where purges go, and what they all have in common. */
typedef struct {
    Buffer *list;
    const Config *config;
    Text host;
    PurgeMode mode;
    bool on_every_host;
} Invalidation;

/* One URL often comes up twice within a few steps, through two routes or in two spellings. */
static void add_once(Buffer *list, Purge purge) {
    enum { RECENT = 8 * PURGE_SIZE };
    size_t before = list->size;
    purge_add(list, purge);
    size_t size = list->size - before;
    for (size_t back = size; size && back <= MIN(before, RECENT); back += PURGE_SIZE)
        if (memcmp(list->at + before - back, list->at + before, size) == 0) {
            list->size = before;
            return;
        }
}

static void add_name(const Invalidation *invalidation, const CacheRequest *request,
                     PurgeKind kind) {
    BUFFER_ON_STACK(url, 512);
    cache_request_add_url(request, &url);
    Text name = buffer_text(&url);
    add_once(invalidation->list,
             purge_of(kind, invalidation->on_every_host ? purge_path_of(name) : name,
                      invalidation->mode));
    invalidation->list->failed |= url.failed;
    buffer_free(&url);
}

/* True if something below the prefix is served, on its host, from entries that all hosts share. */
static bool reaches_shared_entries(const CacheRequest *request) {
    const Config *config = request->route->config;
    if (!request->route->host.size && !request->route->pass_host)
        return true;
    bool takes_all_below = request->route->host.size && !request->route->accepted_methods.count &&
                           request->route->path_kind == PATH_IS_PREFIX;
    for (size_t i = 0; !takes_all_below && i < config->route_count; i++) {
        const Route *route = config->routes[i];
        bool may_match = text_starts(route->prefix, request->target) ||
                         (text_starts(request->target, route->prefix) &&
                          (route->prefix.size < route->path.size || request->route->host.size ||
                           request->route->path_kind != PATH_IS_PREFIX));
        if (!route->host.size && !route->pass_host && may_match)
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

/* The start of a query says nothing of where it is once sorted, so every query goes. Nor does the
 * start of a credential say anything of its hash. */
static void add_prefix_name(Invalidation invalidation, CacheRequest *request) {
    Text path = target_path(request->http.target);
    if (may_rewrite_query(invalidation.config, path) || request->has_url_secret)
        request->target = text_first(request->http.target, path.size + 1);
    invalidation.on_every_host |= !request->http.host.size || reaches_shared_entries(request);
    add_name(&invalidation, request, PURGE_PREFIX);
}

/* An entry is named by the route that stored it, and each method may have another route. */
static bool add_url(const Invalidation *invalidation, PurgeKind kind, Text url) {
    static const char *const methods[] = {"GET", "HEAD", "POST", "QUERY", "OPTIONS"};
    for (size_t i = 0; i < (invalidation->config->routes_name_methods ? COUNT(methods) : 1); i++) {
        CacheRequest *request = cache_request_for_call(invalidation->config, text_of(methods[i]),
                                                       url, invalidation->host, TEXT(""), TEXT(""));
        if (!request)
            return i > 0;
        if (kind == PURGE_PREFIX)
            add_prefix_name(*invalidation, request);
        else
            add_name(invalidation, request, kind);
        cache_request_release(request);
    }
    return true;
}

bool invalidation_add_url(Buffer *list, const Config *config, Text url, bool is_soft) {
    bool is_path = text_starts(url, TEXT("/"));
    Invalidation invalidation = {list, config, TEXT(""), is_soft ? PURGE_SOFT : PURGE_HARD,
                                 is_path};
    if (!add_url(&invalidation, PURGE_URL, url))
        return false;
    /* Each host's route may spell the query its own way. */
    for (size_t i = 0; is_path && text_has(url, '?') && i < config->route_count; i++) {
        const Route *route = config->routes[i];
        if (route->host.size && !text_equal(route->host, invalidation.host) &&
            text_starts(url, route->prefix)) {
            invalidation.host = route->host;
            add_url(&invalidation, PURGE_URL, url);
        }
    }
    return true;
}

bool invalidation_add_prefix(Buffer *list, const Config *config, Text prefix, bool is_soft) {
    return add_url(
        &(Invalidation){list, config, TEXT(""), is_soft ? PURGE_SOFT : PURGE_HARD, false},
        PURGE_PREFIX, prefix);
}

static Invalidation invalidation_for(Buffer *list, const CacheRequest *request, PurgeMode mode) {
    return (Invalidation){list, request->route->config, request->http.host, mode, false};
}

static void add_own_url(const Invalidation *invalidation, const CacheRequest *request) {
    add_name(invalidation, request, PURGE_URL);
    if (invalidation->config->routes_name_methods)
        add_url(invalidation, PURGE_URL, request->http.target);
}

void invalidation_add_request(Buffer *list, const CacheRequest *request) {
    Invalidation invalidation = invalidation_for(list, request, PURGE_HARD);
    add_own_url(&invalidation, request);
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

static void add_location(const Invalidation *invalidation, const CacheRequest *request,
                         Text location) {
    if (!location.size || !take_same_origin(&location, request))
        return;
    Text path = target_path(request->target);
    BUFFER_ON_STACK(url, 512);
    if (location.at[0] != '/') {
        const char *slash = memrchr(path.at, '/', path.size);
        buffer_add(&url, location.at[0] == '?' || !slash
                             ? path
                             : text_first(path, (size_t)(slash - path.at) + 1));
    }
    buffer_add(&url, location);
    add_url(invalidation, PURGE_URL, buffer_text(&url));
    /* It may be the origin's own path, without the prefix that we cut and with the one we add. */
    buffer_clear(&url);
    if (route_rewrites_path(request->route) &&
        mapping_add_client_url(&url, request->route, location))
        add_url(invalidation, PURGE_URL, buffer_text(&url));
    buffer_free(&url);
}

/* A URL that the conf names goes with and without its trailing slash, as routes match it. The
 * prefix "/a?" stands for "/a" with any query, and so also for "/a" with none. */
static void add_listed_url(const Invalidation *invalidation, Text url, bool is_prefix) {
    Text path = target_path(url);
    Text query = target_query(url);
    if (is_prefix && !query.size) {
        add_url(invalidation, PURGE_PREFIX, url);
        return;
    }
    path.size -= text_ends(path, TEXT("/"));
    for (int has_slash = !path.size; has_slash < 2; has_slash++) {
        BUFFER_ON_STACK(whole, 512);
        buffer_add(&whole, path);
        buffer_add(&whole, has_slash ? TEXT("/") : TEXT(""));
        if (is_prefix && query.size == 1)
            add_url(invalidation, PURGE_URL, buffer_text(&whole));
        buffer_add(&whole, query);
        add_url(invalidation, is_prefix ? PURGE_PREFIX : PURGE_URL, buffer_text(&whole));
        invalidation->list->failed |= whole.failed;
        buffer_free(&whole);
    }
}

static void add_listed_item(const Invalidation *invalidation, const Route *route, Text path,
                            Text item) {
    BUFFER_ON_STACK(filled, 512);
    bool is_url = item.at[0] == '/';
    bool is_prefix = text_ends(item, TEXT("*"));
    if (!is_url) {
        template_add_tag(&filled, item, route, path);
        add_once(invalidation->list, purge_of(PURGE_TAG, buffer_text(&filled), invalidation->mode));
    }
    item.size -= is_prefix;
    unsigned spellings = is_url ? template_count_spellings(item, route, path) : 0;
    for (unsigned spelling = 0; spelling < spellings; spelling++) {
        size_t start = filled.size;
        template_add_url(&filled, item, route, path, spelling);
        Text url = text_after(buffer_text(&filled), start);
        if (!start || !text_equal(url, text_first(buffer_text(&filled), start)))
            add_listed_url(invalidation, url, is_prefix);
        filled.size = start ? start : filled.size;
    }
    invalidation->list->failed |= filled.failed;
    buffer_free(&filled);
}

/* The write's own route or that of its readers, if either has a pattern for the whole path. */
static const Route *find_pattern(const CacheRequest *write) {
    const Route *route = write->route;
    if (route->path_kind != PATH_IS_WHOLE && route->config->routes_name_methods) {
        CacheRequest *read =
            cache_request_for_url(route->config, write->http.target, write->http.host, TEXT(""));
        route = read ? read->route : route;
        cache_request_release(read);
    }
    return route->path_kind == PATH_IS_WHOLE ? route : NULL;
}

/* A pattern says which spellings of a path are one resource, so it counts as listed. */
static void add_listed(const Invalidation *invalidation, const CacheRequest *request) {
    const Words *items = &request->route->on_write_purge;
    const Route *pattern = find_pattern(request);
    if (!items->count && !pattern)
        return;
    BUFFER_ON_STACK(path, 512);
    path_add_normal(&path, target_path(request->http.target));
    if (pattern)
        add_listed_item(invalidation, pattern, buffer_text(&path), pattern->path);
    for (size_t i = 0; i < items->count; i++)
        add_listed_item(invalidation, request->route, buffer_text(&path), items->items[i]);
    invalidation->list->failed |= path.failed;
    buffer_free(&path);
}

/* A GraphQL query that goes by GET has its document in the URL's query. */
static void add_queries(const Invalidation *invalidation, const CacheRequest *request) {
    BUFFER_ON_STACK(prefix, 512);
    buffer_add(&prefix, target_path(request->http.target));
    buffer_add_char(&prefix, '?');
    add_listed_url(invalidation, buffer_text(&prefix), true);
    invalidation->list->failed |= prefix.failed;
    buffer_free(&prefix);
}

static void add_group(Text group, void *list) {
    purge_add(list, purge_of(PURGE_TAG, group, PURGE_HARD));
}

static void add_side_effects(const Invalidation *invalidation, const CacheRequest *request,
                             const Fields *response) {
    add_location(invalidation, request, fields_get(response, FIELD_LOCATION));
    add_location(invalidation, request, fields_get(response, FIELD_CONTENT_LOCATION));
    if (request_is(&request->http, "MOVE") || request_is(&request->http, "COPY"))
        add_location(invalidation, request,
                     fields_get_named(&request->http.fields, TEXT("destination")));
    add_listed(invalidation, request);
}

static void add_groups(Buffer *list, const Fields *response) {
    if (fields_have(response, FIELD_CACHE_GROUP_INVALIDATION))
        FIELDS_EACH (field, response)
            if (field->id == FIELD_CACHE_GROUP_INVALIDATION)
                tags_in_field(field->id, field->value, add_group, list);
}

/* A 5xx may follow a commit, but it also says that the old copy may soon be needed. */
void invalidation_add_write(Buffer *list, const CacheRequest *request, int status,
                            const Fields *response) {
    Invalidation invalidation =
        invalidation_for(list, request, status >= 500 ? PURGE_EXPIRE : PURGE_HARD);
    if (status / 100 != 4) {
        add_own_url(&invalidation, request);
        add_side_effects(&invalidation, request, response);
        if (cache_request_may_mutate(request))
            add_queries(&invalidation, request);
    }
    add_groups(list, response);
}

void invalidation_add_side_effects(Buffer *list, const CacheRequest *request,
                                   const Fields *response) {
    Invalidation invalidation = invalidation_for(list, request, PURGE_HARD);
    add_side_effects(&invalidation, request, response);
    add_groups(list, response);
}

void invalidation_add_tags(Buffer *list, Text tags) {
    tags_in_field(FIELD_ROUTE_TAGS, tags, add_group, list);
}

bool invalidation_may_go_by_objects(const CacheRequest *mutation) {
    const Config *config = mutation->route->config;
    bool is_chosen = mutation->route->graphql_purge == GRAPHQL_PURGE_OBJECTS;
    if (!is_chosen || !config->routes_name_methods)
        return is_chosen;
    CacheRequest *get =
        cache_request_for_url(config, mutation->http.target, mutation->http.host, TEXT(""));
    bool has_tags = get && get->route->graphql_purge == GRAPHQL_PURGE_OBJECTS;
    cache_request_release(get);
    return has_tags;
}
