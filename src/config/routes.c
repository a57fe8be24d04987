/* Longest-prefix matching: a binary search, then a short climb through shorter prefixes. */
#include "config/loader.h"

#include <stdlib.h>

static int compare_to(const Route *route, Text host, Text path) {
    int order = text_compare(route->host, host);
    return order ? order : text_compare(route->prefix, path);
}

static int compare_routes(const void *a, const void *b) {
    const Route *second = *(Route *const *)b;
    return compare_to(*(Route *const *)a, second->host, second->prefix);
}

/* Every prefix of `path` is also a prefix of the last route that sorts before it. */
static const Route *climb(const Route *route, Text host, Text path) {
    if (route && !text_equal(route->host, host))
        return NULL;
    while (route && !text_starts(path, route->prefix))
        route = route->parent;
    return route;
}

void routes_link(Loader *loader) {
    Route **routes = loader->config->routes;
    size_t count = loader->config->route_count - 1;
    qsort(routes, count, sizeof(void *), compare_routes);
    for (size_t i = 1; i < count; i++)
        routes[i]->parent = climb(routes[i - 1], routes[i]->host, routes[i]->prefix);
}

static const Route *match(const Config *config, Text host, Text path) {
    size_t low = 0;
    size_t high = config->route_count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (compare_to(config->routes[middle], host, path) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? climb(config->routes[low - 1], host, path) : NULL;
}

const Route *config_route(const Config *config, Text host, Text path) {
    size_t count = config->route_count - 1;
    bool has_hosts = count && config->routes[count - 1]->host.size;
    const Route *route = has_hosts ? match(config, host, path) : NULL;
    if (!route)
        route = match(config, TEXT(""), path);
    return route ? route : config->routes[count];
}

static bool pattern_matches(Text pattern, Text word, bool (*same)(Text, Text)) {
    if (!text_ends(pattern, TEXT("*")))
        return same(pattern, word);
    pattern.size--;
    return same(pattern, text_first(word, pattern.size));
}

bool words_match(const Words *patterns, Text word) {
    for (size_t i = 0; i < patterns->count; i++)
        if (pattern_matches(patterns->items[i], word, text_equal))
            return true;
    return false;
}

bool words_match_header(const Words *patterns, Text name) {
    for (size_t i = 0; i < patterns->count; i++) {
        Text line = patterns->items[i];
        if (pattern_matches(text_cut(&line, ':'), name, text_like_name))
            return true;
    }
    return false;
}
