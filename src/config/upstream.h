/* The settings of an [upstream]. */
#pragma once

#include "base/budget.h"
#include "config/section.h"

/* One of an upstream's URLs. */
typedef struct {
    Text root;      /* "https://host:port" */
    Text authority; /* "host:port" */
    Text path;      /* put before every target; no trailing slash */
    Text socket;    /* a unix socket's path */
    bool is_local, is_secure;

    /* The way there. */
    Text host_field; /* the authority without a default port */
    Text next_host;  /* where connections go: the origin, or its proxy */
    int next_port;
    Address address; /* of size 0 if `next_host` is a name */
    Key way;         /* equal for endpoints whose connections may stand in for each other */
} Endpoint;

typedef struct {
    Section section;
    Words url;
    int64_t max_concurrent, max_queue, breaker_failures;
    Time queue_timeout, connect_timeout, first_byte_timeout, idle_timeout, health_interval;
    Text max_rate, ca_file, client_certificate, client_key, proxy, health_path;

    Endpoint *endpoints; /* one for each url */
    Key identity;
    RateWindows rate_windows;
    struct Rate *rate;             /* NULL without max_rate; set before the first request */
    Text certificate_pem, key_pem; /* the content of client_certificate and client_key */
    Text proxy_field;              /* a Proxy-Authorization line, or nothing */
} UpstreamConfig;
