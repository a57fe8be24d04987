#include "route/mapping.h"

#include "http/target.h"
#include "route/match.h"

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

static bool take_whole_part(Text *url, Text part) {
    Text rest = text_after(*url, part.size);
    if (!text_starts(*url, part) || (rest.size && !char_is_one_of(rest.at[0], "/?#")))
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
    return prefix.size && !endpoint->path.size && take_whole_part(&path, prefix);
}

/* Servers add or leave out a default port, and may leave out the scheme. */
static bool take_root(Text *url, const Endpoint *endpoint) {
    Text scheme = endpoint->is_secure ? TEXT("https:") : TEXT("http:");
    Text host = endpoint->host_field;
    Text rest = text_after(*url, text_starts_like(*url, scheme) ? scheme.size : 0);
    if (!text_starts(rest, TEXT("//")) || !text_starts_like(text_after(rest, 2), host))
        return false;
    *url = text_after(rest, 2 + host.size);
    bool has_port = text_has(host, ':') && !text_ends(host, TEXT("]"));
    Text usual_port = endpoint->is_secure ? TEXT(":443") : TEXT(":80");
    return take_whole_part(url, TEXT("")) || (!has_port && take_whole_part(url, usual_port));
}

/* Leaves what follows the upstream's own path. */
static bool take_origin(Text *url, const Route *route) {
    bool is_path = text_starts(*url, TEXT("/")) && !text_starts(*url, TEXT("//"));
    for (size_t i = 0; i < route->upstream->url.count; i++) {
        const Endpoint *endpoint = &route->upstream->endpoints[i];
        Text rest = *url;
        bool is_origins = is_path ? !has_prefix_already(rest, route, endpoint)
                                  : !route->pass_host && take_root(&rest, endpoint);
        if (is_origins && take_whole_part(&rest, endpoint->path)) {
            *url = rest;
            return true;
        }
    }
    return false;
}

bool mapping_add_client_url(Buffer *out, const Route *route, Text url) {
    if (!take_origin(&url, route))
        return false;
    buffer_add(out, stripped_prefix(route));
    buffer_add(out, text_starts(url, TEXT("/")) ? TEXT("") : TEXT("/"));
    buffer_add(out, url);
    return true;
}

/* To a browser, "//a" and "/\a" name another host, with or without tabs in between. */
static bool leads_back(const Route *route, Text url) {
    const Route *taken = route_find(route->config, TEXT("GET"), route->host, target_path(url));
    return !text_starts(url, TEXT("//")) && !text_starts(url, TEXT("/\\")) &&
           !text_has(url, '\t') && taken->upstream == route->upstream &&
           text_equal(stripped_prefix(taken), stripped_prefix(route));
}

static void add_mapped(Buffer *out, const Route *route, Text url) {
    size_t start = out->size;
    if (mapping_add_client_url(out, route, url) &&
        leads_back(route, text_after(buffer_text(out), start)))
        return;
    out->size = start;
    buffer_add(out, url);
}

/* RFC 8288 3: each URL stands in angle brackets, outside any quoted parameter. */
static void add_mapped_links(Buffer *out, const Route *route, Text rest) {
    for (bool is_quoted = false; rest.size;) {
        char c = rest.at[0];
        size_t size = is_quoted && c == '\\' ? 2 : 1;
        buffer_add(out, text_first(rest, size));
        rest = text_after(rest, size);
        is_quoted ^= c == '"';
        if (c != '<' || is_quoted)
            continue;
        if (!text_has(rest, '>'))
            break;
        add_mapped(out, route, text_cut(&rest, '>'));
        buffer_add_char(out, '>');
    }
    buffer_add(out, rest);
}

void mapping_rewrite_locations(Fields *response, const Route *route, Buffer *storage) {
    FieldSet locations = FIELD_BIT(LOCATION) | FIELD_BIT(CONTENT_LOCATION) | FIELD_BIT(LINK);
    if (!(response->present & locations))
        return;
    /* The storage may move as it grows, so the values are pointed at only once all are in it. */
    size_t start = storage->size;
    size_t sizes[FIELDS_MAX] = {0};
    FIELDS_EACH (field, response) {
        size_t before = storage->size;
        if (field_is_in(field, locations))
            (field->id == FIELD_LINK ? add_mapped_links : add_mapped)(storage, route, field->value);
        sizes[field - response->items] = storage->size - before;
    }
    FIELDS_EACH (field, response) {
        size_t size = sizes[field - response->items];
        if (size && !storage->failed)
            field->value = (Text){storage->at + start, size};
        start += size;
    }
}
