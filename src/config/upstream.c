/* [upstream]: its settings, its URLs, and the checks between them. */
#include "config/loader.h"
#include "config/rate.h"
#include "config/upstream_way.h"

enum { ENDPOINTS_MAX = 64 };

#define UPSTREAM(...) SETTING(UpstreamConfig, __VA_ARGS__)
static const Setting upstream_settings[] = {
    UPSTREAM(url, TYPE_LIST, NULL,
             "The origin: `http://`, `https://` or `unix:PATH`. Several URLs are copies of one "
             "API. A path in the URL goes before every target."),
    UPSTREAM(max_concurrent, TYPE_COUNT, "0",
             "Requests open at the origin, for the whole fleet; 0 for no cap."),
    UPSTREAM(max_rate, TYPE_TEXT, NULL,
             "A [rate limit](../rate-limits.md) for the whole fleet, such as `5/s, 10000/d`: at "
             "most that many requests in any window of that length."),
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
    UPSTREAM(client_certificate, TYPE_PATH, NULL,
             "A certificate, with its chain, to show an `https://` origin that asks for one."),
    UPSTREAM(client_key, TYPE_PATH, NULL, "Its private key, unless that is in the same file."),
    UPSTREAM(proxy, TYPE_TEXT, NULL,
             "An outbound proxy to reach the origin through: `http://[USER:PASSWORD@]HOST:PORT`.",
             .flags = IS_SECRET),
    UPSTREAM(health_path, TYPE_TEXT, NULL,
             "A path to check on each address. Any status below 400 is healthy.",
             .flags = QUERY_IS_SECRET),
    UPSTREAM(health_interval, TYPE_DURATION, "2s", "How often it is checked.",
             .least = 100 * MILLISECOND),
    UPSTREAM(breaker_failures, TYPE_COUNT, "10",
             "Failed connections in a row that open the breaker, and failing URLs of one kind that "
             "are then rested; 0 for neither.",
             .most = 100),
};

const SectionInfo upstream_section = {"upstream", "NAME", 0, upstream_settings,
                                      COUNT(upstream_settings)};

static bool take_scheme(Text *rest, Text *scheme) {
    *scheme = text_cut(rest, ':');
    bool found = text_starts(*rest, TEXT("//"));
    *rest = text_after(*rest, 2);
    return found;
}

static void parse_socket_endpoint(Loader *loader, Text url, Endpoint *endpoint) {
    Text path = text_after(url, text_starts(url, TEXT("unix://")) ? 7 : 5);
    *endpoint = (Endpoint){.root = TEXT("http://localhost"),
                           .authority = TEXT("localhost"),
                           .socket = loader_copy(loader, path),
                           .is_local = true,
                           .host_field = TEXT("localhost")};
    Buffer address = {0};
    buffer_format(&address, "unix:%.*s", TEXT_ARGS(path));
    if (!address_parse(buffer_text(&address), &endpoint->address))
        loader_error(loader, "url: the socket's path is empty or too long");
    buffer_free(&address);
}

static void endpoint_parse(Loader *loader, Text url, Endpoint *endpoint) {
    if (text_starts(url, TEXT("unix:"))) {
        parse_socket_endpoint(loader, url, endpoint);
        return;
    }
    Text rest = url;
    Text scheme;
    if (!take_scheme(&rest, &scheme) || !text_like_any(scheme, "http https")) {
        loader_error(loader, "an upstream's url must start with http://, https:// or unix:");
        return;
    }
    Text path = rest;
    Text authority = text_cut(&rest, '/');
    Text host;
    int port;
    path = text_after(path, authority.size);
    if (text_has(authority, '@')) {
        loader_error(loader, "an upstream's url holds no user or password; use set_request_header");
        return;
    }
    if (!host_split(authority, &host, &port) || !host.size || text_has(url, '?') ||
        text_has(url, '#')) {
        loader_error(loader, "an upstream's url must be http://HOST[:PORT][/PATH], with no query");
        return;
    }
    while (text_ends(path, TEXT("/")))
        path.size--;
    Buffer root = {0};
    buffer_add_lower(&root, text_first(url, scheme.size + 3 + authority.size));
    endpoint->root = loader_take(loader, &root);
    endpoint->authority = text_after(endpoint->root, scheme.size + 3);
    endpoint->path = loader_copy(loader, path);
    endpoint->is_local = host_is_loopback(host) || text_equal(host, TEXT("0.0.0.0"));
    endpoint->is_secure = text_like(scheme, TEXT("https"));
    int usual_port = endpoint->is_secure ? 443 : 80;
    endpoint->next_host = loader_copy(loader, host);
    endpoint->next_port = port ? port : usual_port;
    endpoint->host_field = endpoint->authority;
    if (port == usual_port && endpoint->authority.size)
        endpoint->host_field.size =
            (size_t)(strrchr(endpoint->authority.at, ':') - endpoint->authority.at);
}

static void check_not_ours(Loader *loader, const Endpoint *endpoint) {
    const Words *listen = &loader->config->server.listen;
    Address address;
    Address ours;
    for (size_t i = 0; i < listen->count && address_parse(endpoint->authority, &address); i++)
        if (address_parse(listen->items[i], &ours) && address_reaches(&address, &ours))
            loader_error(loader,
                         "the upstream %s is where corral itself listens; choose another address "
                         "with --listen",
                         endpoint->authority.at);
}

void upstream_config_finish(Loader *loader, UpstreamConfig *upstream) {
    const Section *section = &upstream->section;
    loader_point_at(loader, SECTION_UPSTREAM, section, "max_rate");
    upstream->rate_windows = rate_parse(loader, upstream->max_rate);
    loader_point_at(loader, SECTION_UPSTREAM, section, "health_path");
    Text health = upstream->health_path;
    if (health.size && (health.at[0] != '/' || text_has(health, ' ')))
        loader_error(loader, "health_path must be a path, such as /health");
    loader_point_at(loader, SECTION_UPSTREAM, section, "url");
    if (!upstream->url.count || upstream->url.count > ENDPOINTS_MAX)
        loader_error(loader, "[upstream %s] needs a url, and takes at most %d", section->name.at,
                     ENDPOINTS_MAX);
    upstream->endpoints = loader_alloc(loader, upstream->url.count * sizeof(Endpoint));
    for (size_t i = 0; upstream->endpoints && i < upstream->url.count; i++) {
        Endpoint *endpoint = &upstream->endpoints[i];
        endpoint_parse(loader, upstream->url.items[i], endpoint);
        check_not_ours(loader, endpoint);
        Digest digest;
        digest_start(&digest);
        digest_add(&digest, endpoint->root);
        digest_add(&digest, endpoint->path);
        digest_add(&digest, endpoint->socket);
        /* A sum, so that the order of the URLs does not matter. */
        Key key = digest_finish(&digest);
        upstream->identity.high += key.high;
        upstream->identity.low += key.low;
    }
    upstream_find_ways(loader, upstream);
}
