/* The settings in force. A Config never changes once it is loaded, so any thread may read it; it
 * owns every string in it and lives until its last holder releases it. Each Text in it is also
 * NUL-terminated, or empty with a NULL pointer. */
#pragma once

#include "config/auth.h"
#include "config/redis.h"
#include "config/route.h"
#include "config/server.h"
#include "config/upstream.h"

#include <stdatomic.h>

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
    Route **routes; /* sorted by host, then path; the last is `defaults` */
    size_t route_count;
    Route *defaults; /* [defaults], which is also the route of requests that match no other */
    RouteNode *route_tree;
    bool routes_name_hosts, routes_name_methods;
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
