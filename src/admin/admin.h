/* The admin listener: metrics, health, the status page, purges, warm-ups and explanations. All of
 * it runs on the main thread, so a busy worker never delays a health check. */
#pragma once

#include "proxy/proxy.h"

typedef struct Admin {
    /* Set these before admin_start, and keep the last two current. */
    Proxy *proxy;
    Text name;
    Time started_at;
    bool is_warming, is_draining;

    /* The rest is for this folder. */
    const Config *config;
    atomic_size_t connection_count;
    Server loopback, exposed;
} Admin;

void admin_start(Admin *admin, Loop *loop);
/* `config` must last until the next call. */
void admin_configure(Admin *admin, const Config *config);
/* Takes over a socket that listens on `address`. */
bool admin_listen(Admin *admin, int fd, const Address *address);
