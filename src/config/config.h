/* The settings in force. A Config never changes once it is loaded, so any thread may read it; it
 * owns every string in it and lives until its last holder releases it. Each Text in it is also
 * NUL-terminated, or empty with a NULL pointer. */
#pragma once

#include "config/auth.h"
#include "config/redis.h"
#include "config/server.h"
#include "config/upstream.h"

#include <stdatomic.h>

typedef enum { ON_MISS_WAIT, ON_MISS_RETRY } OnMiss;

typedef struct Route {
    Section section;
    Text upstream_name, auth_name;
    Words share_by;
    Time ttl, not_found_ttl, stale_while_revalidate, stale_if_error;
    bool heuristic, ignore_cache_control, strip_set_cookie, allow_client_no_cache, bypass;
    bool sort_query, pass_host, strip_prefix, compress, refresh_popular;
    Words methods, drop_query, keep_query, key_headers, key_cookies, drop_cookies, keep_warm;
    Words set_request_header, remove_request_headers, set_response_header, remove_response_headers;
    Words warm_header;
    int64_t max_body, max_concurrent, on_miss, retry_status;
    Text retry_body, retry_content_type;
    Time wait_timeout, fill_timeout, refresh_lead;
    double refresh_beta, jitter;

    Config *config;
    const UpstreamConfig
        *upstream;          /* NULL only for the fallback, when no upstream is the default */
    const AuthConfig *auth; /* NULL if anyone may use the cache */
    Text host, prefix;
    const struct Route *parent; /* the route with the longest prefix of this one's */
    Key policy;                 /* the upstream, and every setting that decides what is shared */
    /* Set before the first request, by the parts that own them. */
    struct Gate *gate;
    struct RouteCounters *counters;
    atomic_uint hints_given; /* which hints the log has had; the one member that changes */
} Route;

struct Config {
    atomic_uint holders;
    Text file;
    ServerConfig server;
    AdminConfig admin;
    CacheConfig cache;
    RedisConfig redis;
    UpstreamConfig **upstreams;
    size_t upstream_count;
    AuthConfig **auths;
    size_t auth_count;
    Route **routes; /* sorted by host, then prefix; the last is the fallback */
    size_t route_count;
    struct Allocation *allocations;
};

/* A flag, as the setting that it stands for. */
typedef struct {
    const char *flag, *section, *name, *value;
} Override;

typedef struct {
    const char *file; /* may be NULL */
    const Override *overrides;
    size_t override_count;
    bool only_admin; /* other sections are skipped, since a command may lack their
                        variables */
} ConfigSource;

/* Both return NULL after adding a line to `errors` for each mistake. */
Config *config_load(const ConfigSource *source, Buffer *errors);
Config *config_parse(const ConfigSource *source, Text content, Buffer *errors);
Config *config_hold(Config *config);
void config_release(Config *config);

/* Prints the settings as a conf file, with secrets hidden. */
void config_print(const Config *config, Buffer *out);
/* Names the settings that differ and take effect only on a restart. */
void config_list_restarts(const Config *running, const Config *loaded, Buffer *names);

/* `host` is in lower case without a port, and `path` is normalised. Never NULL. */
const Route *config_route(const Config *config, Text host, Text path);

/* True if one of `patterns` is `word`, or ends in '*' and starts it. */
bool words_match(const Words *patterns, Text word);
/* The same for header names, whose case does not matter. A pattern ends at its first
 * ':'. */
bool words_match_header(const Words *patterns, Text name);
