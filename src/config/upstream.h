/* The settings of an [upstream]. */
#pragma once

#include "config/section.h"

/* One of an upstream's URLs. */
typedef struct {
    Text root;      /* "https://host:port" */
    Text authority; /* "host:port" */
    Text path;      /* put before every target; no trailing slash */
    Text socket;    /* a unix socket's path */
    bool is_local;
} Endpoint;

typedef struct {
    Section section;
    Words url;
    int64_t max_concurrent, max_queue, breaker_failures;
    Time queue_timeout, connect_timeout, first_byte_timeout, idle_timeout, health_interval;
    Text ca_file, health_path;

    Endpoint *endpoints; /* one for each url */
    Key identity;
} UpstreamConfig;
