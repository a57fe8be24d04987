/* The parts of a running instance: starting them, giving them a conf, and stopping them. When that
 * happens is daemon.c's business. For the main thread. */
#pragma once

#include "daemon/janitor.h"
#include "daemon/listeners.h"
#include "daemon/relay.h"
#include "daemon/saver.h"
#include "origin/health.h"

typedef struct {
    /* Set these before service_start, and zero the rest. */
    const ConfigSource *source;
    Loop *loop;
    Listeners listeners;
    bool is_successor;

    Config *first; /* holds the settings that only a restart changes */
    Config *config;
    Tls *tls;
    Transport *transport;
    Cache *cache;
    Relay *relay;
    Fleet *fleet;
    Proxy *proxy;
    _Atomic(Saver *) saver;
    HealthChecks **checks; /* one for each upstream */
    Janitor janitor;
    Buffer name;
    Admin admin;
} Service;

/* Does everything but accept clients. Like the next, it is false after adding lines to `errors`. */
bool service_start(Service *service, Buffer *errors);
/* A refused conf changes nothing. A conf that is taken may add lines to `warnings`. */
bool service_reload(Service *service, Buffer *warnings, Buffer *errors);
void service_reopen_log(Service *service);
/* True if no client, write or purge is waiting for this process. */
bool service_is_idle(Service *service);
/* A process that has handed over leaves the last snapshot to its successor. */
void service_stop(Service *service, bool has_handed_over);
