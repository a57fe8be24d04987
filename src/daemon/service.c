#include "daemon/service.h"

#include "base/log.h"
#include "base/version.h"
#include "daemon/predecessor.h"
#include "daemon/preflight.h"
#include "observe/access_log.h"
#include "proxy/states.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static bool fail(Buffer *errors, const char *format, ...) PRINTF_LIKE(2);
static bool fail(Buffer *errors, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(errors, format, arguments);
    va_end(arguments);
    buffer_add_char(errors, '\n');
    return false;
}

/* Configuring */

static void restart_health_checks(Service *service, const Config *config) {
    for (size_t i = 0; service->checks && i < service->config->upstream_count; i++)
        health_checks_stop(service->checks[i]);
    free(service->checks);
    service->checks = calloc(config->upstream_count, sizeof(void *));
    for (size_t i = 0; service->checks && i < config->upstream_count; i++)
        service->checks[i] = health_checks_start(
            service->transport, states_upstream(service->proxy, config->upstreams[i]),
            config->upstreams[i]);
}

static void warn_of_memory(const Config *config) {
    Buffer warning = {0};
    preflight_check_memory(&config->cache, preflight_limits(), &warning);
    if (warning.size)
        log_warning("%s", buffer_string(&warning));
    buffer_free(&warning);
}

/* Everything that can fail comes first, so a refused config changes nothing. */
static bool configure(Service *service, Config *config, Buffer *errors) {
    const ServerConfig *server = &config->server;
    /* TLS listeners last until a restart, and need their certificates until then. */
    bool keeps_tls = !server->tls_certificate.count;
    Tls *tls = keeps_tls ? service->tls : tls_new(server, errors);
    bool is_ready = (keeps_tls || tls) && proxy_prepare(service->proxy, config, errors) &&
                    (access_log_open(service->proxy->observatory->access_log, server->access_log) ||
                     fail(errors, "cannot open %s: %s", server->access_log.at, strerror(errno)));
    if (is_ready) {
        warn_of_memory(config);
        proxy_activate(service->proxy, config, tls);
        admin_configure(&service->admin, config);
        restart_health_checks(service, config);
        config_release(service->config);
        service->config = config_hold(config);
    }
    if (!keeps_tls)
        tls_free(is_ready ? service->tls : tls);
    if (is_ready)
        service->tls = tls;
    return is_ready;
}

bool service_reload(Service *service, Buffer *warnings, Buffer *errors) {
    Config *config = preflight_load(service->source, errors);
    bool is_reloaded = config && configure(service, config, errors);
    Buffer restarts = {0};
    if (is_reloaded)
        config_list_restarts(service->first, config, &restarts);
    if (restarts.size)
        buffer_format(warnings, "these settings change only at a restart: %s\n",
                      buffer_string(&restarts));
    buffer_free(&restarts);
    config_release(config);
    return is_reloaded;
}

void service_reopen_log(Service *service) {
    Text log = service->config->server.access_log;
    if (!access_log_open(service->proxy->observatory->access_log, log))
        log_error("cannot reopen %s: %s", log.at, strerror(errno));
    else if (log.size)
        log_info("reopened the access log");
}

/* What a predecessor leaves */

static void on_alone(void *owner) {
    Saver *saver = ((Service *)owner)->saver;
    if (saver)
        saver_take_over(saver);
}

typedef struct {
    PurgeOrder order;
    char list[];
} Repeat;

static void on_unlogged(void *owner, Text list) {
    Service *service = owner;
    if (!service->fleet)
        return;
    Repeat *repeat = calloc(1, sizeof *repeat + list.size);
    if (!repeat) {
        log_error("out of memory; the old process's purges may not reach the fleet");
        return;
    }
    repeat->order.list = text_place(&(char *){repeat->list}, list);
    task_init(&repeat->order.done, service->loop, free, repeat);
    fleet_purge(service->fleet, &repeat->order);
}

/* Starting and stopping */

typedef struct {
    Service *service;
    Buffer *errors;
} SaverStart;

static void start_saver(void *owner) {
    const SaverStart *start = owner;
    Service *service = start->service;
    service->saver =
        saver_start(service->cache, service->first, service->is_successor, start->errors);
}

/* It is filled before Redis is met, so that its entries face the purges they missed. */
static bool start_cache(Service *service, Buffer *errors) {
    const Config *config = service->first;
    RelayEvents events = {on_alone, on_unlogged, service};
    if (!(service->cache = cache_new((size_t)config->cache.memory)) ||
        !(service->relay = relay_new(service->cache, service->loop, events)) ||
        (service->is_successor &&
         !predecessor_take_cache(service->relay, service->cache, config, errors)))
        return false;
    if (config->cache.snapshot.size)
        relay_pause_for(service->relay, start_saver, &(SaverStart){service, errors});
    return !config->cache.snapshot.size || service->saver;
}

static void choose_name(Service *service) {
    const ServerConfig *server = &service->first->server;
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    buffer_format(&service->name, "%s %s pid %d v" CORRAL_VERSION, host,
                  (server->listen.count ? &server->listen : &server->listen_tls)->items[0].at,
                  (int)getpid());
}

static bool start_parts(Service *service, size_t workers, Buffer *errors) {
    Config *config = service->first;
    choose_name(service);
    if (config->redis.url.size &&
        !(service->fleet =
              fleet_start(&config->redis, service->cache, buffer_text(&service->name), errors)))
        return false;
    if (!(service->proxy = proxy_new(service->cache, service->fleet, config, workers)))
        return false;
    service->admin.proxy = service->proxy;
    service->admin.name = buffer_text(&service->name);
    service->admin.started_at = clock_now();
    service->admin.is_warming = config->cache.ready_after_warm && !service->is_successor;
    admin_start(&service->admin, service->loop);
    janitor_start(&service->janitor, service->loop, service->cache);
    return true;
}

bool service_start(Service *service, Buffer *errors) {
    Config *config = service->first = preflight_load(service->source, errors);
    if (!config)
        return false;
    size_t workers = preflight_workers(&config->server, preflight_limits());
    Buffer urls = {0};
    bool is_started =
        preflight_read_warm_file(config, &urls, errors) && transport_prepare() &&
        (service->transport = transport_new(service->loop)) &&
        listeners_open(&service->listeners, config, workers, errors) &&
        start_cache(service, errors) && start_parts(service, workers, errors) &&
        configure(service, config, errors) &&
        (!urls.size || warmer_add(service->proxy->warmer, config, buffer_text(&urls)) == 0);
    buffer_free(&urls);
    /* A member that vanished without signing off would make the fleet revalidate. */
    if (!is_started && service->fleet)
        fleet_stop(service->fleet);
    return is_started;
}

bool service_is_idle(Service *service) {
    return proxy_is_idle(service->proxy) && !fleet_has_backlog(service->fleet);
}

static void release_journal(void *saver) {
    if (saver)
        saver_release(saver);
}

void service_stop(Service *service, bool has_handed_over) {
    proxy_abort_fetches(service->proxy);
    bool has_ended_every_write = proxy_is_idle(service->proxy);
    if (service->fleet)
        fleet_stop(service->fleet);
    proxy_stop(service->proxy);
    relay_detach(service->relay, PREDECESSOR);
    if (service->saver)
        saver_stop(service->saver, !has_handed_over);
    relay_stop(service->relay, has_ended_every_write, release_journal, service->saver);
}
