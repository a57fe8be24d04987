/* The settings of one route, checked against each other and against its name. */
#include "config/loader.h"
#include "config/rate.h"

enum { TEMPLATES_MAX = 64 };

static void point_at(Loader *loader, const Route *route, const char *name) {
    loader_point_at(loader, SECTION_ROUTE, &route->section, name);
}

static bool has_placeholder(const Route *route, Text wanted) {
    for (Text rest = route->path, name; rest.size;) {
        pattern_next(&rest, &name);
        if (name.size && text_equal(name, wanted))
            return true;
    }
    return false;
}

static void check_placeholders(Loader *loader, const Route *route, const char *setting, Text rest) {
    while (text_has(rest, '{')) {
        text_cut(&rest, '{');
        bool is_closed = text_has(rest, '}');
        Text name = text_cut(&rest, '}');
        if (!is_closed)
            loader_error(loader, "%s: a \"{\" is never closed", setting);
        else if (route == loader->config->defaults)
            loader_error(loader, "%s: [defaults] has no path, and so no placeholder {%.*s}",
                         setting, TEXT_ARGS(name));
        else if (!has_placeholder(route, name))
            loader_error(loader, "%s: [route %s] has no placeholder {%.*s}", setting,
                         route->section.name.at, TEXT_ARGS(name));
    }
}

static void check_templates(Loader *loader, const Route *route, const char *setting,
                            const Words *templates) {
    point_at(loader, route, setting);
    if (templates->count > TEMPLATES_MAX)
        loader_error(loader, "%s takes at most %d items", setting, TEMPLATES_MAX);
    for (size_t i = 0; i < templates->count; i++) {
        Text item = templates->items[i];
        bool is_url = item.at[0] == '/';
        if (is_url && templates == &route->tags)
            loader_error(loader, "tags: \"%s\" starts with \"/\", as only a URL may", item.at);
        else if (text_contains_like(item, TEXT("://")) && !is_url)
            loader_error(loader, "%s: write a URL as a path, without its scheme and host", setting);
        else if (text_has(text_first(item, item.size - is_url), '*'))
            loader_error(loader, "%s: \"*\" may only end a path, and \"%s\" has it elsewhere",
                         setting, item.at);
        else if (is_url && text_has(item, '#'))
            loader_error(loader, "%s: a URL has no fragment", setting);
        check_placeholders(loader, route, setting, item);
    }
}

/* These depend on who asks or on one request's conditions, or must not be stored (RFC 6585). */
static bool status_refuses_ttl(Text status) {
    return text_like_any(status, "206 304 401 403 407 408 412 416 428 429 431 511");
}

static void read_status_ttls(Loader *loader, Route *route) {
    const Words *items = &route->status_ttl;
    point_at(loader, route, "status_ttl");
    if (items->count)
        route->status_ttls = loader_alloc(loader, items->count * sizeof(StatusTtl));
    for (size_t i = 0; route->status_ttls && i < items->count; i++) {
        Text duration = items->items[i];
        Text digits = text_cut(&duration, '=');
        int64_t status;
        if (digits.size != 3 || !text_to_number(digits, &status) || status < 200 || status > 599 ||
            !duration_parse(duration, &route->status_ttls[i].ttl)) {
            loader_error(loader, "status_ttl: expected items such as 302=10s, not \"%s\"",
                         items->items[i].at);
            return;
        }
        route->status_ttls[i].status = (int)status;
        if (status_refuses_ttl(digits))
            loader_error(loader, "status_ttl: a %d answers one request, and takes no lifetime",
                         (int)status);
        for (size_t j = 0; j < i; j++)
            if (route->status_ttls[j].status == status)
                loader_error(loader, "status_ttl: %d is given twice", (int)status);
    }
}

static bool removes_header(const Route *route, Text name) {
    return words_match_header(&route->remove_request_headers, name) ||
           words_match_header(&route->set_request_header, name);
}

/* auth reads only what the origin gets too, so no request of such a route would pass. */
static void check_credential_is_kept(Loader *loader, const Route *route) {
    const Words *cookies = &route->auth->credential_cookies;
    const Words *headers = &route->auth->credential_headers;
    const char *section = route->auth->section.name.at;
    for (size_t i = 0; i < cookies->count; i++) {
        Text name = cookies->items[i];
        bool is_dropped = words_match(&route->drop_cookies, name);
        bool is_left_out = route->keep_cookies.count && !words_match(&route->keep_cookies, name) &&
                           !text_ends(name, TEXT("*"));
        point_at(loader, route, is_dropped ? "drop_cookies" : "keep_cookies");
        if (is_dropped || is_left_out)
            loader_error(loader, "this drops the cookie \"%s\", which [auth %s] reads", name.at,
                         section);
    }
    bool is_any_kept = cookies->count && !removes_header(route, TEXT("cookie"));
    for (size_t i = 0; i < headers->count; i++)
        is_any_kept |= !removes_header(route, headers->items[i]);
    point_at(loader, route,
             route->remove_request_headers.count ? "remove_request_headers" : "set_request_header");
    if (!is_any_kept)
        loader_error(loader,
                     "this takes away the credential that [auth %s] reads; if the origin needs "
                     "none from the client, set \"auth = off\"",
                     section);
}

static void check_auth(Loader *loader, const Route *route) {
    point_at(loader, route, "share_by");
    for (size_t i = 0; i < route->share_by.count; i++)
        if (text_ends(route->share_by.items[i], TEXT("*")))
            loader_error(loader, "share_by takes whole names of claims, or \"all\", and no \"*\"");
    point_at(loader, route, "keep_warm");
    if (route->keep_warm.count)
        loader_error(loader, "keep_warm has no use with auth, since only a user's request can "
                             "fill the entries that users get");
    if (!route->bypass)
        check_credential_is_kept(loader, route);
}

/* An inherited list is there for the other routes. */
static void check_takes_writes(Loader *loader, const Route *route) {
    const Words *methods = &route->accepted_methods;
    bool takes_writes = !methods->count;
    for (size_t i = 0; i < methods->count; i++)
        takes_writes |= !text_like_any(methods->items[i], "GET HEAD OPTIONS QUERY");
    point_at(loader, route, "on_write_purge");
    if (!takes_writes && route->on_write_purge.count &&
        route->on_write_purge.items != loader->config->defaults->on_write_purge.items)
        loader_error(loader,
                     "on_write_purge has no use on [route %s], which no write matches; put it on "
                     "a route for the write's method",
                     route->section.name.at);
}

void route_check(Loader *loader, Route *route) {
    point_at(loader, route, "methods");
    for (size_t i = 0; i < route->methods.count; i++)
        if (!text_like_any(route->methods.items[i], "GET HEAD POST QUERY OPTIONS"))
            loader_error(loader,
                         "methods: only GET, HEAD, POST, QUERY and OPTIONS can be cached, not %s",
                         route->methods.items[i].at);
    point_at(loader, route, "ignore_cache_control");
    if (route->ignore_cache_control && !route->ttl && !route->heuristic && !route->min_ttl &&
        !route->status_ttl.count && !route->bypass && route != loader->config->defaults &&
        !loader->config->defaults->ignore_cache_control)
        loader_error(loader, "ignore_cache_control needs a ttl, or nothing would be stored");
    point_at(loader, route, "min_ttl");
    if (route->max_ttl && route->min_ttl > route->max_ttl)
        loader_error(loader, "min_ttl is longer than max_ttl");
    point_at(loader, route, "keep_warm");
    if (route->bypass && route->keep_warm.count)
        loader_error(loader, "keep_warm has no use on a route that bypasses the cache");
    point_at(loader, route, "max_rate");
    route->rate_windows = rate_parse(loader, route->max_rate);
    read_status_ttls(loader, route);
    check_templates(loader, route, "tags", &route->tags);
    check_templates(loader, route, "on_write_purge", &route->on_write_purge);
    check_takes_writes(loader, route);
    if (route->auth)
        check_auth(loader, route);
}
