#include "route/match.h"

#include <assert.h>

typedef struct {
    const RouteNode *node;
    Text rest;
} Position;

static const Route *choose(const RouteChoice *choice, Text method) {
    while (choice && !route_accepts_method(choice->route, method))
        choice = choice->next;
    return choice ? choice->route : NULL;
}

static Position past_literal(Position from) {
    const RouteNode *child = from.rest.size ? route_node_child(from.node, from.rest.at[0]) : NULL;
    if (!child || !text_starts(from.rest, child->label))
        return (Position){0};
    return (Position){child, text_after(from.rest, child->label.size)};
}

static Position past_placeholder(Position from) {
    Text rest = from.rest;
    Text segment = text_cut(&rest, '/');
    return (Position){from.node->placeholder, text_after(from.rest, segment.size)};
}

/* Depth first, with literals before placeholders, so the first closed route that is met wins. A
 * prefix beats every placeholder that was passed over on the way to it. */
static const Route *search(Position at, Text method) {
    Position passed_over[PATTERN_SEGMENTS_MAX];
    size_t count = 0;
    const Route *best = NULL;
    while (at.node) {
        const Route *route = at.rest.size ? NULL : choose(at.node->closed, method);
        if (route)
            return route;
        if ((route = choose(at.node->open, method))) {
            best = route;
            count = 0;
        }
        if (at.node->placeholder && at.rest.size) {
            assert(count < COUNT(passed_over));
            passed_over[count++] = at;
        }
        at = past_literal(at);
        if (!at.node && count)
            at = past_placeholder(passed_over[--count]);
    }
    return best;
}

static const Route *search_host(const Config *config, Text method, Text host, Text path) {
    Position at = {config->route_tree, host};
    while (at.node && at.rest.size)
        at = past_literal(at);
    return search((Position){at.node, path}, method);
}

const Route *route_find(const Config *config, Text method, Text host, Text path) {
    const Route *route = config->routes_name_hosts ? search_host(config, method, host, path) : NULL;
    if (!route)
        route = search((Position){config->route_tree, path}, method);
    return route ? route : config->defaults;
}

Text route_placeholder_value(const Route *route, Text path, Text name) {
    for (Text pattern = route->path; pattern.size;) {
        Text segment = text_cut(&pattern, '/');
        Text value = text_cut(&path, '/');
        if (text_starts(segment, TEXT("{")) &&
            text_equal((Text){segment.at + 1, segment.size - 2}, name))
            return value;
    }
    return TEXT("");
}
