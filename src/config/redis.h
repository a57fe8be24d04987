/* The settings of [redis]. */
#pragma once

#include "config/section.h"

typedef enum { REDIS_STANDALONE, REDIS_SENTINEL, REDIS_CLUSTER } RedisMode;

typedef struct {
    Section section;
    Text url, prefix, ca_file, client_certificate, client_key, sentinel_password;
    Time timeout, lease, recheck_within;

    /* From the URL. */
    RedisMode mode;
    bool secure, is_local;
    Words seeds; /* "host:port" or "unix:PATH" */
    Text user, password, master;
    int64_t database;
} RedisConfig;
