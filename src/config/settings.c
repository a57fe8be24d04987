#include "config/settings.h"

#include "base/thread.h"

#define MEGABYTE ((int64_t)1 << 20)
#define SETTING(Struct, field, kind, ...) \
    { .name = #field, .offset = offsetof(Struct, field), .type = (kind), .fallback = __VA_ARGS__ }

#define SERVER(...) SETTING(ServerConfig, __VA_ARGS__)
static const Setting server[] = {
    SERVER(listen, TYPE_ADDRESSES, "127.0.0.1:8080",
           "Where clients connect without TLS: `IP:PORT`, `[IPv6]:PORT` or `unix:PATH`, or `off`.",
           .flags = NEEDS_RESTART),
    SERVER(listen_tls, TYPE_ADDRESSES, NULL, "Where clients connect with TLS.",
           .flags = NEEDS_RESTART),
    SERVER(tls_certificate, TYPE_PATHS, NULL,
           "PEM certificate chains. SNI picks among them; the first is the default."),
    SERVER(tls_key, TYPE_PATHS, NULL,
           "Their private keys, in the same order. Leave out if each key is in its chain's file."),
    SERVER(workers, TYPE_COUNT, "0", "Threads that serve clients; 0 for one on each usable CPU.",
           .flags = NEEDS_RESTART, .most = WORKERS_MAX),
    SERVER(trusted_proxies, TYPE_LIST, NULL,
           "Peers whose `Forwarded` and `X-Forwarded-*` headers are kept: addresses, networks such "
           "as `10.0.0.0/8`, or `unix`."),
    SERVER(max_connections, TYPE_COUNT, "100000",
           "Client connections, also held below the descriptor limit. Past it comes a 503.",
           .least = 1),
    SERVER(max_waiters, TYPE_COUNT, "50000",
           "Clients that may wait for origins at once. Past it comes stale, or a 503.", .least = 1),
    SERVER(header_timeout, TYPE_DURATION, "15s",
           "Time for a client to send a request's head, TLS handshake included.", .least = 1),
    SERVER(idle_timeout, TYPE_DURATION, "75s", "How long a connection may idle between requests.",
           .least = 1),
    SERVER(stall_timeout, TYPE_DURATION, "60s",
           "How long a client may stall while it sends or reads a body.", .least = 1),
    SERVER(drain_timeout, TYPE_DURATION, "30s", "How long SIGTERM waits for requests to finish."),
    SERVER(access_log, TYPE_PATH, NULL,
           "A file for one line per request, or `-` for standard output."),
    SERVER(access_log_format, TYPE_CHOICE, "json", "The format of those lines.",
           .choices = "json combined"),
};

#define ADMIN(...) SETTING(AdminConfig, __VA_ARGS__)
static const Setting admin[] = {
    ADMIN(listen, TYPE_ADDRESSES, "127.0.0.1:9145",
          "Where metrics, health, purges and the status page are served, or `off`.",
          .flags = NEEDS_RESTART),
    ADMIN(token, TYPE_TEXT, NULL,
          "The bearer token for an admin listener off loopback, and for the `PURGE` method.",
          .flags = IS_SECRET),
};

#define CACHE(...) SETTING(CacheConfig, __VA_ARGS__)
static const Setting cache[] = {
    CACHE(memory, TYPE_SIZE, "256MB", "Memory for entries and for bodies on their way.",
          .least = MEGABYTE),
    CACHE(max_object, TYPE_SIZE, "16MB", "Larger responses stream through and are not stored.",
          .least = 1, .most = 256 * MEGABYTE),
    CACHE(credential_headers, TYPE_NAMES, NULL, "More request headers that identify a user."),
    CACHE(not_credential_headers, TYPE_NAMES, NULL,
          "Headers that look like credentials by their name, but are not."),
    CACHE(snapshot, TYPE_PATH, NULL, "A file that the cache is saved to, and loaded from at start.",
          .flags = NEEDS_RESTART),
    CACHE(snapshot_interval, TYPE_DURATION, "5m", "How often it is saved, besides at shutdown.",
          .flags = NEEDS_RESTART, .least = 1),
    CACHE(warm_file, TYPE_PATH, NULL, "A file of URLs, one to a line, that are fetched at start."),
    CACHE(warm_rate, TYPE_COUNT, "20", "URLs that a warm-up fetches each second.", .least = 1,
          .most = 100000),
    CACHE(ready_after_warm, TYPE_SWITCH, "off",
          "Fail `/readyz` until `warm_file` has been fetched."),
};

#define REDIS(...) SETTING(RedisConfig, __VA_ARGS__)
static const Setting redis[] = {
    REDIS(url, TYPE_TEXT, NULL,
          "The fleet's Redis, in one of [these forms](../fleet.md#redis-urls). Without it, the "
          "instance runs on its own memory.",
          .flags = NEEDS_RESTART | IS_SECRET),
    REDIS(prefix, TYPE_TEXT, "corral",
          "Starts every key. Instances with the same prefix are one fleet.",
          .flags = NEEDS_RESTART),
    REDIS(timeout, TYPE_DURATION, "250ms", "The deadline of each command.", .flags = NEEDS_RESTART,
          .least = MILLISECOND),
    REDIS(lease, TYPE_DURATION, "3s", "How long a dead instance's lease holds up the others.",
          .flags = NEEDS_RESTART, .least = 100 * MILLISECOND),
    REDIS(recheck_within, TYPE_DURATION, "30s",
          "After purges may have been missed, the time over which entries are revalidated.",
          .flags = NEEDS_RESTART, .most = DAY),
    REDIS(ca_file, TYPE_PATH, NULL, "A private CA for `rediss://`.", .flags = NEEDS_RESTART),
    REDIS(sentinel_password, TYPE_TEXT, NULL, "The password of the Sentinels themselves.",
          .flags = NEEDS_RESTART | IS_SECRET),
};

#define UPSTREAM(...) SETTING(UpstreamConfig, __VA_ARGS__)
static const Setting upstream[] = {
    UPSTREAM(url, TYPE_LIST, NULL,
             "The origin: `http://`, `https://` or `unix:PATH`. Several URLs are copies of one "
             "API. A path in the URL goes before every target."),
    UPSTREAM(max_concurrent, TYPE_COUNT, "1024",
             "Requests open at the origin, for the whole fleet.", .least = 1),
    UPSTREAM(max_queue, TYPE_COUNT, "10000",
             "Requests that may wait for a slot, on each instance."),
    UPSTREAM(queue_timeout, TYPE_DURATION, "10s", "How long they wait before stale, or a 503.",
             .least = 1),
    UPSTREAM(connect_timeout, TYPE_DURATION, "5s", "Time to resolve, connect and shake hands.",
             .least = MILLISECOND),
    UPSTREAM(first_byte_timeout, TYPE_DURATION, "60s",
             "Time from the end of a request to the end of its response's head.", .least = 1),
    UPSTREAM(idle_timeout, TYPE_DURATION, "60s", "The longest silence within a body or a tunnel.",
             .least = 1),
    UPSTREAM(ca_file, TYPE_PATH, NULL, "A private CA, trusted in place of the system's."),
    UPSTREAM(health_path, TYPE_TEXT, NULL,
             "A path to check on each address. Any status below 400 is healthy."),
    UPSTREAM(health_interval, TYPE_DURATION, "2s", "How often it is checked.",
             .least = 100 * MILLISECOND),
    UPSTREAM(breaker_failures, TYPE_COUNT, "10",
             "Different URLs that must fail in a row to open the breaker; 0 for no breaker.",
             .most = 100),
};

#define ROUTE(...) SETTING(Route, __VA_ARGS__)
static const Setting route[] = {
    {"upstream", offsetof(Route, upstream_name), TYPE_TEXT,
     .help = "The upstream's name. May be left out if there is one, or one is named `default`."},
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

const SectionInfo section_info[SECTION_COUNT] = {
    {"server", NULL, offsetof(Config, server), server, COUNT(server)},
    {"admin", NULL, offsetof(Config, admin), admin, COUNT(admin)},
    {"cache", NULL, offsetof(Config, cache), cache, COUNT(cache)},
    {"redis", NULL, offsetof(Config, redis), redis, COUNT(redis)},
    {"upstream", "NAME", 0, upstream, COUNT(upstream)},
    {"route", "/PREFIX", 0, route, COUNT(route)},
};

const Setting *setting_find(SectionKind kind, Text name) {
    const SectionInfo *info = &section_info[kind];
    for (size_t i = 0; i < info->count; i++)
        if (text_like_name(name, text_of(info->settings[i].name)))
            return &info->settings[i];
    return NULL;
}

Section *config_section(const Config *config, SectionKind kind, size_t index) {
    if (kind == SECTION_UPSTREAM)
        return index < config->upstream_count ? &config->upstreams[index]->section : NULL;
    if (kind == SECTION_ROUTE)
        return index < config->route_count && config->routes[index]->prefix.size
                   ? &config->routes[index]->section
                   : NULL;
    return index ? NULL : (Section *)((char *)config + section_info[kind].offset);
}
