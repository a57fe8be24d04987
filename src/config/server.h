/* The settings of [server], [admin] and [cache]. */
#pragma once

#include "config/section.h"

typedef enum { LOG_JSON, LOG_COMBINED } LogFormat;

typedef struct {
    Section section;
    Words listen, listen_tls, tls_certificate, tls_key, trusted_proxies;
    bool proxy_protocol;
    int64_t workers, max_connections, max_waiters;
    Time header_timeout, idle_timeout, stall_timeout, shutdown_delay, drain_timeout;
    Text access_log;
    int64_t access_log_format;

    bool has_default_listen;
    Network *trusted; /* one for each of trusted_proxies */
} ServerConfig;

/* True if `peer` is among trusted_proxies. */
bool server_trusts(const ServerConfig *server, Ip peer);

typedef struct {
    Section section;
    Words listen;
    Text token;
} AdminConfig;

typedef struct {
    Section section;
    int64_t memory, max_object;
    Words credential_headers, not_credential_headers;
    Text snapshot, warm_file;
    Time snapshot_interval;
    int64_t warm_rate;
    bool ready_after_warm;

    bool has_default_memory;
} CacheConfig;
