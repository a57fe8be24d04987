#include "daemon/daemon.h"

#include "admin/admin.h"
#include "base/log.h"
#include "base/version.h"
#include "daemon/janitor.h"
#include "daemon/listeners.h"
#include "daemon/saver.h"
#include "daemon/system.h"
#include "observe/access_log.h"
#include "origin/health.h"
#include "proxy/states.h"
#include "proxy/warm.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { WARM_FILE_SIZE_MAX = 32 << 20 };

typedef struct {
    const ConfigSource *source;
    Config *first; /* holds the settings that only a restart changes */
    Config *config;
    Tls *tls;
    Loop *loop;
    Transport *transport;
    Cache *cache;
    Fleet *fleet;
    Proxy *proxy;
    Saver *saver;
    HealthChecks **checks; /* one for each upstream */
    Listeners listeners;
    Janitor janitor;
    Timer drain_timer;
    Time drain_deadline;
    Buffer name, errors;
    Admin admin;
} Daemon;

/* The process ends without taking this apart, so it is in sight of a leak checker to the last. */
static Daemon process;

static bool fail(Daemon *daemon, const char *format, ...) PRINTF_LIKE(2);
static bool fail(Daemon *daemon, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(&daemon->errors, format, arguments);
    va_end(arguments);
    buffer_add_char(&daemon->errors, '\n');
    return false;
}

/* Configuring */

static void restart_health_checks(Daemon *daemon, const Config *config) {
    for (size_t i = 0; daemon->checks && i < daemon->config->upstream_count; i++)
        health_checks_stop(daemon->checks[i]);
    free(daemon->checks);
    daemon->checks = calloc(config->upstream_count, sizeof(void *));
    for (size_t i = 0; daemon->checks && i < config->upstream_count; i++)
        daemon->checks[i] = health_checks_start(
            daemon->transport, states_upstream(daemon->proxy, config->upstreams[i]),
            config->upstreams[i]);
}

/* Everything that can fail comes first, so a refused config changes nothing. */
static bool configure(Daemon *daemon, Config *config) {
    const ServerConfig *server = &config->server;
    /* TLS listeners last until a restart, and need their certificates until then. */
    bool keeps_tls = !server->tls_certificate.count;
    Tls *tls = keeps_tls ? daemon->tls : tls_new(server, &daemon->errors);
    bool is_ready = (keeps_tls || tls) &&
                    (proxy_prepare(daemon->proxy, config) || fail(daemon, "out of memory")) &&
                    (access_log_open(daemon->proxy->observatory->access_log, server->access_log) ||
                     fail(daemon, "cannot open %s: %s", server->access_log.at, strerror(errno)));
    if (is_ready) {
        proxy_activate(daemon->proxy, config, tls);
        admin_configure(&daemon->admin, config);
        restart_health_checks(daemon, config);
        config_release(daemon->config);
        daemon->config = config_hold(config);
    }
    if (!keeps_tls)
        tls_free(is_ready ? daemon->tls : tls);
    if (is_ready)
        daemon->tls = tls;
    return is_ready;
}

static void reload(Daemon *daemon) {
    Config *config = config_load(daemon->source, &daemon->errors);
    bool is_reloaded = config && configure(daemon, config);
    Buffer restarts = {0};
    if (is_reloaded)
        config_list_restarts(daemon->first, config, &restarts);
    if (restarts.size)
        log_warning("these settings change only at a restart: %s", buffer_string(&restarts));
    for (Text rest = buffer_text(&daemon->errors); rest.size;) {
        Text line = text_cut(&rest, '\n');
        log_error("%.*s", TEXT_ARGS(line));
    }
    metric_set(METRIC_RELOAD_FAILED, !is_reloaded);
    metric_add(METRIC_RELOADS, is_reloaded);
    if (is_reloaded)
        log_info("reloaded");
    else
        log_error("the reload is refused; the settings in force stay");
    buffer_free(&restarts);
    buffer_free(&daemon->errors);
    config_release(config);
}

/* Signals */

static void stop_when_idle(void *owner) {
    Daemon *daemon = owner;
    size_t open = daemon->proxy->connection_count;
    if (open && clock_now() < daemon->drain_deadline) {
        timer_set(&daemon->drain_timer, 5 * MILLISECOND);
        return;
    }
    if (open)
        log_warning("drain_timeout has passed; cutting %zu connections", open);
    loop_quit(daemon->loop);
}

static void exit_at_once(int signal) {
    _exit(EXIT_FAILURE);
}

/* The second signal must work even while this thread is busy with the snapshot. */
static void start_draining(Daemon *daemon) {
    signal(SIGTERM, exit_at_once);
    signal(SIGINT, exit_at_once);
    daemon->admin.is_draining = true;
    daemon->drain_deadline = clock_now() + daemon->config->server.drain_timeout;
    system_notify("STOPPING=1");
    listeners_remove(&daemon->listeners, false);
    proxy_drain(daemon->proxy);
    log_info("draining");
    timer_init(&daemon->drain_timer, daemon->loop, stop_when_idle, daemon);
    stop_when_idle(daemon);
}

static void on_signal(evutil_socket_t number, short what, void *context) {
    Daemon *daemon = context;
    Text log = daemon->config->server.access_log;
    if (number == SIGUSR1) {
        if (!access_log_open(daemon->proxy->observatory->access_log, log))
            log_error("cannot reopen %s: %s", log.at, strerror(errno));
        else if (log.size)
            log_info("reopened the access log");
    } else if (number != SIGHUP) {
        if (daemon->admin.is_draining)
            exit_at_once(number);
        start_draining(daemon);
    } else if (!daemon->admin.is_draining) {
        system_notify("RELOADING=1");
        reload(daemon);
        system_notify("READY=1");
    }
}

/* A signal that comes during the start waits for the loop. */
static bool watch_signals(Daemon *daemon) {
    static const int numbers[] = {SIGHUP, SIGUSR1, SIGTERM, SIGINT};
    static struct event events[COUNT(numbers)];
    for (size_t i = 0; i < COUNT(numbers); i++) {
        evsignal_assign(&events[i], loop_events(daemon->loop), numbers[i], on_signal, daemon);
        if (evsignal_add(&events[i], NULL) != 0)
            return false;
    }
    return true;
}

/* Starting and stopping */

static bool read_warm_file(Daemon *daemon, Buffer *lines) {
    const Config *config = daemon->first;
    const char *path = config->cache.warm_file.at;
    if (path && !buffer_add_file(lines, path, WARM_FILE_SIZE_MAX))
        return fail(daemon, "%s: %s", path, strerror(errno));
    if (text_has(buffer_text(lines), '\0'))
        return fail(daemon, "%s: the file is UTF-16 or binary; save it as UTF-8", path);
    int64_t line = warmer_check(config, buffer_text(lines));
    return !line ||
           fail(daemon, "%s:%lld: this is not a URL that a route caches", path, (long long)line);
}

static void choose_name(Daemon *daemon) {
    const ServerConfig *server = &daemon->first->server;
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    buffer_format(&daemon->name, "%s %s pid %d v" CORRAL_VERSION, host,
                  (server->listen.count ? &server->listen : &server->listen_tls)->items[0].at,
                  (int)getpid());
}

/* The snapshot is loaded before Redis is met, so that its entries face the purges they missed. */
static bool start_parts(Daemon *daemon, size_t workers) {
    Config *config = daemon->first;
    Buffer *errors = &daemon->errors;
    if (!(daemon->cache = cache_new((size_t)config->cache.memory)))
        return false;
    if (config->cache.snapshot.size &&
        !(daemon->saver = saver_start(daemon->cache, config, errors)))
        return false;
    if (config->redis.url.size &&
        !(daemon->fleet =
              fleet_start(&config->redis, daemon->cache, buffer_text(&daemon->name), errors)))
        return false;
    if (!(daemon->proxy = proxy_new(daemon->cache, daemon->fleet, config, workers)))
        return false;
    daemon->admin.proxy = daemon->proxy;
    daemon->admin.name = buffer_text(&daemon->name);
    daemon->admin.started_at = clock_now();
    daemon->admin.is_warming = config->cache.ready_after_warm;
    admin_start(&daemon->admin, daemon->loop);
    janitor_start(&daemon->janitor, daemon->loop, daemon->cache);
    return true;
}

static bool start(Daemon *daemon) {
    Config *config = daemon->first;
    size_t workers = config->server.workers ? (size_t)config->server.workers : system_cpu_count();
    Buffer urls = {0};
    system_prepare();
    choose_name(daemon);
    bool is_started = read_warm_file(daemon, &urls) && transport_prepare() &&
                      (daemon->loop = loop_new()) && watch_signals(daemon) &&
                      (daemon->transport = transport_new(daemon->loop)) &&
                      listeners_open(&daemon->listeners, config, workers, &daemon->errors) &&
                      start_parts(daemon, workers) && configure(daemon, config) &&
                      (!urls.size || warmer_add(daemon->proxy, config, buffer_text(&urls)) == 0) &&
                      listeners_hand_over(&daemon->listeners, daemon->proxy, &daemon->admin);
    buffer_free(&urls);
    if (!is_started)
        return daemon->errors.size ? false : fail(daemon, "out of memory, threads or descriptors");
    log_info("corral " CORRAL_VERSION " is ready, with %zu worker%s", workers,
             workers == 1 ? "" : "s");
    system_notify("READY=1");
    return true;
}

static void stop(Daemon *daemon) {
    proxy_abort_fetches(daemon->proxy);
    if (daemon->fleet)
        fleet_stop(daemon->fleet);
    proxy_stop(daemon->proxy);
    if (daemon->saver)
        saver_stop(daemon->saver);
    log_info("stopped");
}

int daemon_run(const ConfigSource *source, Config *config) {
    process.source = source;
    process.first = config;
    if (!start(&process)) {
        fputs(buffer_string(&process.errors), stderr);
        listeners_remove(&process.listeners, false);
        listeners_remove(&process.listeners, true);
        /* Threads may be running, under which the libraries must not clean up. */
        _exit(EXIT_FAILURE);
    }
    loop_run(process.loop);
    listeners_remove(&process.listeners, true);
    stop(&process);
    return EXIT_SUCCESS;
}

/* It is no error, since systemd makes a service's folders as it starts. */
static void warn_of_missing_folder(const char *setting, Text path) {
    const char *slash = path.size ? memrchr(path.at, '/', path.size) : NULL;
    Buffer folder = {0};
    buffer_add(&folder, slash ? text_first(path, (size_t)(slash - path.at) + 1) : TEXT("."));
    if (access(buffer_string(&folder), F_OK) != 0)
        fprintf(stderr, "warning: %s: corral cannot start until the folder %s exists\n", setting,
                buffer_string(&folder));
    buffer_free(&folder);
}

int daemon_check(Config *config) {
    Buffer urls = {0};
    process.first = config;
    warn_of_missing_folder("snapshot", config->cache.snapshot);
    warn_of_missing_folder("access_log", config->server.access_log);
    bool is_good = read_warm_file(&process, &urls) &&
                   (process.tls = tls_new(&config->server, &process.errors));
    fputs(buffer_string(&process.errors), stderr);
    buffer_free(&urls);
    return is_good ? EXIT_SUCCESS : EXIT_FAILURE;
}
