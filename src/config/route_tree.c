/* Builds the tree that routes are found in, and refuses routes that tie. */
#include "config/loader.h"

static RouteNode *add_child(Loader *loader, RouteNode *node, Text label) {
    RouteNode *child = loader_alloc(loader, sizeof *child);
    if (!child || !loader_grow(loader, &node->firsts, node->child_count, 1) ||
        !loader_grow(loader, &node->children, node->child_count, sizeof(void *)))
        return NULL;
    child->label = label;
    node->firsts[node->child_count] = label.at[0];
    node->children[node->child_count++] = child;
    return child;
}

/* Cuts the node's label after `size` bytes. All that the node held moves to its one child. */
static bool split(Loader *loader, RouteNode *node, size_t size) {
    RouteNode lower = *node;
    lower.label = text_after(node->label, size);
    *node = (RouteNode){.label = text_first(node->label, size)};
    RouteNode *child = add_child(loader, node, lower.label);
    if (child)
        *child = lower;
    return child != NULL;
}

/* These two return the node at the end of what they add, or NULL without memory. */
static RouteNode *add_literal(Loader *loader, RouteNode *node, Text text) {
    while (node && text.size) {
        RouteNode *child = route_node_child(node, text.at[0]);
        if (!child)
            return add_child(loader, node, text);
        size_t same = 0;
        while (same < MIN(text.size, child->label.size) && text.at[same] == child->label.at[same])
            same++;
        node = same == child->label.size || split(loader, child, same) ? child : NULL;
        text = text_after(text, same);
    }
    return node;
}

static RouteNode *add_pattern(Loader *loader, RouteNode *node, Text pattern) {
    while (node && pattern.size) {
        Text name;
        node = add_literal(loader, node, pattern_next(&pattern, &name));
        if (!node || !name.size)
            break;
        if (!node->placeholder)
            node->placeholder = loader_alloc(loader, sizeof *node);
        node = node->placeholder;
    }
    return node;
}

static bool routes_tie(const Route *a, const Route *b) {
    const Words *methods = &a->accepted_methods;
    for (size_t i = 0; i < methods->count; i++)
        if (words_match(&b->accepted_methods, methods->items[i]))
            return true;
    return !methods->count && !b->accepted_methods.count;
}

static void report_tie(Loader *loader, const Section *a, const Section *b) {
    const Section *earlier = a->line < b->line ? a : b;
    const Section *later = earlier == a ? b : a;
    loader->line = later->line;
    loader_error(loader,
                 "[route %s] ties with [route %s] on line %d: a request could match both, and "
                 "neither is more specific",
                 later->name.at, earlier->name.at, earlier->line);
}

static void add_choice(Loader *loader, RouteChoice **place, const Route *route) {
    for (const RouteChoice *other = *place; other; other = other->next) {
        if (routes_tie(route, other->route)) {
            report_tie(loader, &route->section, &other->route->section);
            return;
        }
    }
    RouteChoice *choice = loader_alloc(loader, sizeof *choice);
    if (!choice)
        return;
    while (*place && !route->accepted_methods.count)
        place = &(*place)->next;
    *choice = (RouteChoice){route, *place};
    *place = choice;
}

static void add_route(Loader *loader, const Route *route) {
    Text path = route->path;
    path.size -= route->path_kind == PATH_IS_WHOLE && text_ends(path, TEXT("/"));
    RouteNode *node =
        add_pattern(loader, add_literal(loader, loader->config->route_tree, route->host), path);
    if (node)
        add_choice(loader, route->path_kind == PATH_IS_PREFIX ? &node->open : &node->closed, route);
    if (route->path_kind == PATH_IS_WHOLE && (node = add_literal(loader, node, TEXT("/"))))
        add_choice(loader, &node->closed, route);
}

void route_tree_build(Loader *loader) {
    Config *config = loader->config;
    config->route_tree = loader_alloc(loader, sizeof(RouteNode));
    for (size_t i = 0; i < config->route_count; i++) {
        const Route *route = config->routes[i];
        config->routes_name_hosts |= route->host.size > 0;
        config->routes_name_methods |= route->accepted_methods.count > 0;
        if (route != config->defaults)
            add_route(loader, route);
    }
}
