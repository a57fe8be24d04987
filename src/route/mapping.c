#include "route/mapping.h"

#include "http/target.h"

bool route_rewrites_path(const Route *route) {
    for (size_t i = 0; route->upstream && i < route->upstream->url.count; i++)
        if (route->upstream->endpoints[i].path.size)
            return true;
    return route->strip_prefix;
}

/* Where a prefix is cut off or put on, dot segments must go first, or they would climb out of it.
 */
void mapping_add_origin_target(Buffer *out, const Route *route, Text target) {
    if (!route_rewrites_path(route) || !text_starts(target, TEXT("/"))) {
        buffer_add(out, target);
        return;
    }
    BUFFER_ON_STACK(normal, 512);
    Text path = target_path(target);
    if (!text_starts(path, route->prefix) || text_contains_like(path, TEXT("..")) ||
        text_contains_like(path, TEXT("%2e"))) {
        path_add_normal(&normal, path);
        path = buffer_text(&normal);
    }
    path = text_after(path, route->strip_prefix ? route->prefix.size : 0);
    /* The prefix "/api" leaves ".." of "/api..". */
    Text rest = path;
    if (text_like_any(text_cut(&rest, '/'), ". .."))
        path = rest;
    if (!text_starts(path, TEXT("/")))
        buffer_add_char(out, '/');
    buffer_add(out, path);
    buffer_add(out, target_query(target));
    out->failed |= normal.failed;
    buffer_free(&normal);
}

static bool take_whole_part(Text *url, Text part, bool (*starts)(Text, Text)) {
    Text rest = text_after(*url, part.size);
    if (!starts(*url, part) || (rest.size && !char_is_one_of(rest.at[0], "/?#")))
        return false;
    *url = rest;
    return true;
}

static Text stripped_prefix(const Route *route) {
    Text prefix = route->strip_prefix ? route->prefix : TEXT("");
    return text_first(prefix, prefix.size - text_ends(prefix, TEXT("/")));
}

/* An origin that knows of the route's prefix has put it there itself. */
static bool has_prefix_already(Text path, const Route *route, const Endpoint *endpoint) {
    Text prefix = stripped_prefix(route);
    return prefix.size && !endpoint->path.size && take_whole_part(&path, prefix, text_starts);
}

/* Leaves what follows the upstream's own path. */
static bool take_origin(Text *url, const Route *route) {
    bool is_path = text_starts(*url, TEXT("/")) && !text_starts(*url, TEXT("//"));
    for (size_t i = 0; i < route->upstream->url.count; i++) {
        const Endpoint *endpoint = &route->upstream->endpoints[i];
        Text rest = *url;
        bool is_origins =
            is_path ? !has_prefix_already(rest, route, endpoint)
                    : !route->pass_host && take_whole_part(&rest, endpoint->root, text_starts_like);
        if (is_origins && take_whole_part(&rest, endpoint->path, text_starts)) {
            *url = rest;
            return true;
        }
    }
    return false;
}

/* To a browser, "//a" and "/\a" name another host, with or without tabs in between. */
static bool leads_back(const Route *route, Text url) {
    const Route *taken = config_route(route->config, route->host, target_path(url));
    return !text_starts(url, TEXT("//")) && !text_starts(url, TEXT("/\\")) &&
           !text_has(url, '\t') &&
           (taken == route ||
            (taken->upstream == route->upstream && !taken->strip_prefix && !route->strip_prefix));
}

void mapping_rewrite_locations(Fields *response, const Route *route, Buffer *storage) {
    FieldSet locations = FIELD_BIT(LOCATION) | FIELD_BIT(CONTENT_LOCATION);
    if (!(response->present & locations))
        return;
    Text prefix = stripped_prefix(route);
    size_t room = 0;
    FIELDS_EACH (field, response)
        room += field_is_in(field, locations) ? prefix.size + 1 + field->value.size : 0;
    if (!buffer_reserve(storage, room))
        return;
    FIELDS_EACH (field, response) {
        Text rest = field->value;
        size_t start = storage->size;
        if (!field_is_in(field, locations) || !take_origin(&rest, route))
            continue;
        buffer_add(storage, prefix);
        buffer_add(storage, text_starts(rest, TEXT("/")) ? TEXT("") : TEXT("/"));
        buffer_add(storage, rest);
        Text url = text_after(buffer_text(storage), start);
        if (leads_back(route, url))
            field->value = url;
    }
}
