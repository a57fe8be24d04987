#include "config/settings.h"

#define ROUTE(...) SETTING(Route, __VA_ARGS__)
static const Setting route[] = {
    {"upstream", offsetof(Route, upstream_name), TYPE_TEXT,
     .help = "The upstream's name. May be left out if there is one, or one is named `default`."},
    {"auth", offsetof(Route, auth_name), TYPE_TEXT,
     .help = "The `[auth]` that a request must pass to use the cache, or `off`."},
    ROUTE(share_by, TYPE_LIST, NULL,
          "Users share entries if these claims, or headers of the check's response, are equal. "
          "`all` shares among everyone who passes `auth`.",
          .flags = IN_POLICY),
    ROUTE(ttl, TYPE_DURATION, "0s", "The lifetime of a response whose origin states none."),
    ROUTE(not_found_ttl, TYPE_DURATION, "0s", "The same, for 404 and 410."),
    ROUTE(heuristic, TYPE_SWITCH, "off",
          "Failing those, use a tenth of the time since `Last-Modified`, up to a day.",
          .flags = IN_POLICY),
    ROUTE(stale_while_revalidate, TYPE_DURATION, "0s",
          "How long past expiry a copy is served during its refresh, unless the origin says."),
    ROUTE(stale_if_error, TYPE_DURATION, "60s",
          "How long past expiry it is served when the origin fails, unless the origin says."),
    ROUTE(ignore_cache_control, TYPE_SWITCH, "off",
          "Ignore the origin's `Cache-Control` and `Expires`, and go by `ttl`.",
          .flags = IN_POLICY),
    ROUTE(strip_set_cookie, TYPE_SWITCH, "off",
          "Remove `Set-Cookie` from responses to cacheable requests, so that they can be stored.",
          .flags = IN_POLICY),
    ROUTE(allow_client_no_cache, TYPE_SWITCH, "off",
          "Let a client's `no-cache`, `max-age` or `min-fresh` force a revalidation."),
    ROUTE(bypass, TYPE_SWITCH, "off", "Pass every request to the origin."),
    ROUTE(methods, TYPE_NAMES, "GET",
          "Methods to cache: `GET` (with `HEAD`), and `POST` or `QUERY`, keyed by their body."),
    ROUTE(max_body, TYPE_SIZE, "64KB", "A longer request body passes through uncached.",
          .most = 16 * MEGABYTE),
    ROUTE(sort_query, TYPE_SWITCH, "off", "Sort query parameters by name."),
    ROUTE(drop_query, TYPE_LIST, NULL,
          "Parameters to drop from the key and the fetch, but not from writes. `utm_*` matches a "
          "prefix."),
    ROUTE(keep_query, TYPE_LIST, NULL, "Drop every parameter but these."),
    ROUTE(key_headers, TYPE_NAMES, NULL,
          "Request headers to add to the key. A credential gives each user their own entries.",
          .flags = IN_POLICY),
    ROUTE(key_cookies, TYPE_LIST, NULL, "Cookies to add to the key.", .flags = IN_POLICY),
    ROUTE(drop_cookies, TYPE_LIST, NULL,
          "Cookies that the origin never sees, and that so count as no credential: `_ga*`.",
          .flags = IN_POLICY),
    ROUTE(pass_host, TYPE_SWITCH, "off",
          "Tell the origin the client's `Host` and scheme, and key on both.", .flags = IN_POLICY),
    ROUTE(strip_prefix, TYPE_SWITCH, "off", "Remove the route's prefix from the path."),
    ROUTE(set_request_header, TYPE_HEADER, NULL,
          "`Name: value`, sent in place of the client's. Repeat it for more headers.",
          .flags = IN_POLICY | IS_SECRET),
    ROUTE(remove_request_headers, TYPE_NAMES, NULL, "Headers that the origin never sees.",
          .flags = IN_POLICY),
    ROUTE(
        set_response_header, TYPE_HEADER, NULL,
        "`Name: value`, sent to clients in place of the origin's. It does not affect caching here.",
        .flags = IN_POLICY),
    ROUTE(remove_response_headers, TYPE_NAMES, NULL, "Headers that clients never see.",
          .flags = IN_POLICY),
    ROUTE(compress, TYPE_SWITCH, "on", "Serve gzip and plain clients from one fetch.",
          .flags = IN_POLICY),
    ROUTE(wait_timeout, TYPE_DURATION, "30s",
          "How long a client waits on a shared fetch before stale, or a 504.", .least = 1),
    ROUTE(fill_timeout, TYPE_DURATION, "2m",
          "A body that takes longer is a stream: it is passed on, but not stored.", .least = 1),
    ROUTE(max_concurrent, TYPE_COUNT, "0",
          "This route's own cap within the upstream's, for the whole fleet; 0 for none."),
    ROUTE(on_miss, TYPE_CHOICE, "wait",
          "`retry` answers a miss at once, with `Retry-After`, while the entry fills.",
          .choices = "wait retry"),
    ROUTE(retry_status, TYPE_COUNT, "503", "The status of that answer.", .least = 200, .most = 599),
    ROUTE(retry_body, TYPE_TEXT, NULL, "Its body."),
    ROUTE(
        retry_content_type, TYPE_TEXT, NULL,
        "Its `Content-Type`. By default JSON if the body starts with `{` or `[`, else plain text."),
    ROUTE(keep_warm, TYPE_TARGETS, NULL,
          "URLs to fetch at start and keep fresh without traffic, separated by spaces or `, `."),
    ROUTE(warm_header, TYPE_HEADER, NULL,
          "`Name: value`, for `keep_warm` and warm-ups to send, so that they fill the key that "
          "clients use.",
          .flags = IS_SECRET),
    ROUTE(refresh_popular, TYPE_SWITCH, "on", "Refresh keys in steady demand by a timer."),
    ROUTE(refresh_lead, TYPE_DURATION, "0s",
          "How long before expiry that timer fires; 0 adapts it to fetch time and demand."),
    ROUTE(refresh_beta, TYPE_NUMBER, "1",
          "XFetch's beta: higher refreshes earlier, 0 turns it off.", .most = 100),
    ROUTE(jitter, TYPE_PERCENT, "10%", "The most by which a lifetime is shortened at random.",
          .most = 50),
};

_Static_assert(COUNT(route) <= SETTINGS_PER_SECTION, "Section.lines is too short");

static const SectionInfo route_section = {"route", "/PREFIX", 0, route, COUNT(route)};

const SectionInfo *const section_info[SECTION_COUNT] = {
    &server_section,   &admin_section, &cache_section, &redis_section,
    &upstream_section, &auth_section,  &route_section};

const Setting *setting_find(SectionKind kind, Text name) {
    const SectionInfo *info = section_info[kind];
    for (size_t i = 0; i < info->count; i++)
        if (text_like_name(name, text_of(info->settings[i].name)))
            return &info->settings[i];
    return NULL;
}

Section *config_section(const Config *config, SectionKind kind, size_t index) {
    if (kind == SECTION_UPSTREAM)
        return index < config->upstream_count ? &config->upstreams[index]->section : NULL;
    if (kind == SECTION_AUTH)
        return index < config->auth_count ? &config->auths[index]->section : NULL;
    if (kind == SECTION_ROUTE)
        return index < config->route_count && config->routes[index]->prefix.size
                   ? &config->routes[index]->section
                   : NULL;
    return index ? NULL : (Section *)((char *)config + section_info[kind]->offset);
}
