/* A route's name: [METHODS] [HOST]PATH. */
#include "config/loader.h"

static const char *const known_methods =
    "GET HEAD POST PUT PATCH DELETE OPTIONS QUERY TRACE PROPFIND PROPPATCH MKCOL COPY MOVE LOCK "
    "UNLOCK REPORT SEARCH LINK UNLINK MERGE";

static const char *host_fault(Text host) {
    Text bare;
    int port;
    if (!host_split(host, &bare, &port) || port || text_ends(host, TEXT(":")) ||
        text_has(host, '*'))
        return "a route's host is a plain name, without scheme, port or wildcard";
    return NULL;
}

static bool is_placeholder(Text segment) {
    if (segment.size < 3 || segment.at[0] != '{' || !text_ends(segment, TEXT("}")))
        return false;
    for (size_t i = 1; i + 1 < segment.size; i++)
        if (!char_is_letter(segment.at[i]) && !char_is_digit(segment.at[i]) &&
            !char_is_one_of(segment.at[i], "_-"))
            return false;
    return true;
}

static const char *segments_fault(Text path) {
    size_t count = 0;
    for (Text rest = text_after(path, 1); rest.size; count++) {
        Text segment = text_cut(&rest, '/');
        if (text_starts(segment, TEXT(":")) || text_starts(segment, TEXT("<")))
            return "a placeholder is written in braces, as in [route /users/{id}]";
        if ((text_has(segment, '{') || text_has(segment, '}')) && !is_placeholder(segment))
            return "a placeholder is a whole segment with a plain name, as in [route /users/{id}]";
        if (is_placeholder(segment) && text_contains_like(rest, segment))
            return "two placeholders of a route have the same name";
    }
    return count > PATTERN_SEGMENTS_MAX && text_has(path, '{')
               ? "a route with placeholders has at most 32 segments"
               : NULL;
}

static const char *path_fault(Text path) {
    if (!path.size)
        return "a route needs a path that starts with \"/\", as in [route /api/] or [route "
               "example.com/]";
    if (text_has(path, '*'))
        return "\"*\" may only be a route's last segment; for any one segment, write {name}";
    if (text_has(path, '?') || text_has(path, '#') || text_has(path, ' ') || text_has_control(path))
        return "a route matches the path alone, without a query, fragment or space";
    if (text_contains_like(path, TEXT("//")) || text_contains_like(path, TEXT("/./")) ||
        text_contains_like(path, TEXT("/../")))
        return "requests are matched without \"//\", \"/./\" and \"/../\", so this route would "
               "match none";
    return segments_fault(path);
}

static PathKind take_path_kind(Text *path) {
    if (text_ends(*path, TEXT("{$}"))) {
        path->size -= 3;
        return PATH_IS_EXACT;
    }
    if (text_ends(*path, TEXT("/*"))) {
        path->size--;
        return PATH_IS_PREFIX;
    }
    return text_has(*path, '{') ? PATH_IS_WHOLE : PATH_IS_PREFIX;
}

typedef struct {
    Text methods, host, path;
    PathKind kind;
} NameParts;

static NameParts split_name(Text name) {
    Text rest = name;
    Text start = text_cut(&rest, '/');
    NameParts parts = {.methods = start, .path = text_after(name, start.size)};
    while (parts.methods.size && !char_is_one_of(start.at[parts.methods.size - 1], " \t"))
        parts.methods.size--;
    parts.host = text_after(start, parts.methods.size);
    parts.methods = text_trim(parts.methods);
    parts.kind = take_path_kind(&parts.path);
    return parts;
}

static bool add_methods(Loader *loader, Buffer *name, Text methods) {
    while (methods.size) {
        Text method = text_trim(text_cut(&methods, ','));
        if (!text_like_any(method, known_methods)) {
            loader_error(loader,
                         "\"%.*s\" is not a method; a route's name is [METHODS] [HOST]PATH, as in "
                         "[route PUT,DELETE example.com/a]",
                         TEXT_ARGS(text_first(method, 80)));
            return false;
        }
        for (size_t i = 0; i < method.size; i++)
            buffer_add_char(name, (char)(method.at[i] & ~0x20));
        buffer_add_char(name, methods.size ? ',' : ' ');
    }
    return true;
}

Text route_name_normalise(Loader *loader, Text typed) {
    NameParts parts = split_name(typed);
    const char *fault = path_fault(parts.path);
    Buffer name = {0};
    if (fault || (fault = host_fault(parts.host))) {
        loader_error(loader, "%s", fault);
    } else if (add_methods(loader, &name, parts.methods)) {
        buffer_add_lower(&name, parts.host);
        buffer_add_normal_escapes(&name, parts.path);
        if (parts.kind == PATH_IS_EXACT)
            buffer_add(&name, TEXT("{$}"));
        else if (parts.kind == PATH_IS_PREFIX && text_has(parts.path, '{'))
            buffer_add_char(&name, '*');
        return loader_take(loader, &name);
    }
    buffer_free(&name);
    return (Text){0};
}

void route_name_apply(Loader *loader, Route *route, Text name) {
    NameParts parts = split_name(name);
    route->host = loader_copy(loader, parts.host);
    route->path = loader_copy(loader, parts.path);
    route->prefix = loader_copy(loader, text_cut(&parts.path, '{'));
    route->path_kind = parts.kind;
    while (parts.methods.size) {
        Text method = text_cut(&parts.methods, ',');
        loader_add_word(loader, &route->accepted_methods, loader_copy(loader, method));
        if (text_equal(method, TEXT("GET")))
            loader_add_word(loader, &route->accepted_methods, TEXT("HEAD"));
    }
}
