/* [server], [admin] and [cache]: their settings, and the checks between them. */
#include "config/loader.h"

#include "base/thread.h"

#define SERVER(...) SETTING(ServerConfig, __VA_ARGS__)
static const Setting server_settings[] = {
    SERVER(listen, TYPE_ADDRESSES, "127.0.0.1:8080",
           "Where clients connect without TLS: `IP:PORT`, `[IPv6]:PORT` or `unix:PATH`, or `off`.",
           .flags = NEEDS_RESTART),
    SERVER(listen_tls, TYPE_ADDRESSES, NULL, "Where clients connect with TLS.",
           .flags = NEEDS_RESTART),
    SERVER(tls_certificate, TYPE_PATHS, NULL,
           "PEM certificate chains. SNI picks among them; the first is the default. One name may "
           "have both an ECDSA and an RSA certificate."),
    SERVER(tls_key, TYPE_PATHS, NULL,
           "Their private keys, in the same order. Leave out if each key is in its chain's file."),
    SERVER(workers, TYPE_COUNT, "0",
           "Threads that serve clients; 0 for one on each usable CPU, within the cgroup's quota.",
           .flags = NEEDS_RESTART, .most = WORKERS_MAX),
    SERVER(trusted_proxies, TYPE_LIST, NULL,
           "Peers whose `Forwarded` and `X-Forwarded-*` headers are kept: addresses, networks such "
           "as `10.0.0.0/8`, or `unix`."),
    SERVER(proxy_protocol, TYPE_SWITCH, "off",
           "Connections from `trusted_proxies` must start with a PROXY header, version 1 or 2, "
           "which names the client."),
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
    SERVER(shutdown_delay, TYPE_DURATION, "0",
           "How long after SIGTERM new clients are still served while `/readyz` fails, so that a "
           "balancer can stop sending them."),
    SERVER(drain_timeout, TYPE_DURATION, "30s",
           "How long a stopping process waits for open requests to finish."),
    SERVER(access_log, TYPE_PATH, NULL,
           "A file for one line per request, or `-` for standard output."),
    SERVER(access_log_format, TYPE_CHOICE, "json", "The format of those lines.",
           .choices = "json combined"),
};

const SectionInfo server_section = {"server", NULL, offsetof(Config, server), server_settings,
                                    COUNT(server_settings)};

#define ADMIN(...) SETTING(AdminConfig, __VA_ARGS__)
static const Setting admin_settings[] = {
    ADMIN(listen, TYPE_ADDRESSES, "127.0.0.1:9145",
          "Where metrics, health, purges and the status page are served, or `off`.",
          .flags = NEEDS_RESTART),
    ADMIN(token, TYPE_TEXT, NULL,
          "The bearer token for an admin listener off loopback, and for the `PURGE` method.",
          .flags = IS_SECRET),
};

const SectionInfo admin_section = {"admin", NULL, offsetof(Config, admin), admin_settings,
                                   COUNT(admin_settings)};

#define CACHE(...) SETTING(CacheConfig, __VA_ARGS__)
static const Setting cache_settings[] = {
    CACHE(memory, TYPE_SIZE, "256MB",
          "Memory for entries and for bodies on their way. The default is at most half of the "
          "cgroup's limit.",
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

const SectionInfo cache_section = {"cache", NULL, offsetof(Config, cache), cache_settings,
                                   COUNT(cache_settings)};

static void check_tls(Loader *loader, const ServerConfig *server) {
    const Section *section = &server->section;
    loader_point_at(loader, SECTION_SERVER, section, "listen_tls");
    if (server->listen_tls.count && !server->tls_certificate.count)
        loader_error(loader, "listen_tls needs a tls_certificate");
    loader_point_at(loader, SECTION_SERVER, section, "tls_certificate");
    if (server->tls_certificate.count && !server->listen_tls.count)
        loader_error(loader, "tls_certificate has no use without listen_tls");
    loader_point_at(loader, SECTION_SERVER, section, "tls_key");
    if (server->tls_key.count && server->tls_key.count != server->tls_certificate.count)
        loader_error(loader, "give one tls_key for each tls_certificate");
    for (size_t i = 0; i < server->tls_certificate.count; i++)
        loader_check_readable(loader, SECTION_SERVER, section, "tls_certificate",
                              server->tls_certificate.items[i]);
    for (size_t i = 0; i < server->tls_key.count; i++)
        loader_check_readable(loader, SECTION_SERVER, section, "tls_key", server->tls_key.items[i]);
}

bool server_trusts(const ServerConfig *server, Ip peer) {
    for (size_t i = 0; i < server->trusted_proxies.count; i++)
        if (network_contains(&server->trusted[i], peer))
            return true;
    return false;
}

static bool is_default(SectionKind kind, const Section *section, const char *name) {
    return !section->lines[setting_find(kind, text_of(name)) - section_info[kind]->settings];
}

void server_config_finish(Loader *loader, ServerConfig *server) {
    CacheConfig *cache = &loader->config->cache;
    cache->has_default_memory = is_default(SECTION_CACHE, &cache->section, "memory");
    server->has_default_listen = is_default(SECTION_SERVER, &server->section, "listen");
    check_tls(loader, server);
    loader_point_at(loader, SECTION_SERVER, &server->section, "listen");
    if (!server->listen.count && !server->listen_tls.count)
        loader_error(loader, "there is nothing to listen on");
    const Words *proxies = &server->trusted_proxies;
    loader_point_at(loader, SECTION_SERVER, &server->section, "proxy_protocol");
    if (server->proxy_protocol && !proxies->count)
        loader_error(loader, "proxy_protocol needs trusted_proxies, to say who sends the header");
    loader_point_at(loader, SECTION_SERVER, &server->section, "trusted_proxies");
    server->trusted = loader_alloc(loader, proxies->count * sizeof(Network));
    for (size_t i = 0; server->trusted && i < proxies->count; i++)
        if (!network_parse(proxies->items[i], &server->trusted[i]))
            loader_error(loader, "trusted_proxies: \"%s\" is not an address or a network",
                         proxies->items[i].at);
}
