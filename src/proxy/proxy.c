#include "proxy/proxy.h"

#include "fill/fill.h"
#include "observe/access_log.h"
#include "observe/ranking.h"
#include "proxy/states.h"
#include "refresh/hits.h"
#include "refresh/timers.h"
#include "request/late_purges.h"
#include "request/pass.h"
#include "request/serve.h"

#include <stdlib.h>
#include <sys/resource.h>

static Worker *worker_start(Proxy *proxy, size_t index) {
    Worker *worker = calloc(1, sizeof *worker);
    if (!worker || !(worker->loop = loop_new()) ||
        !(worker->transport = transport_new(worker->loop)) ||
        !(worker->observer = observer_new(proxy->observatory, worker->loop, index)) ||
        (!index && !(proxy->warmer = warmer_new(worker)))) {
        free(worker);
        return NULL;
    }
    worker->index = index;
    worker->cache = proxy->cache;
    worker->fleet = proxy->fleet;
    worker->flights = proxy->flights;
    worker->load = &proxy->load;
    worker->helper = proxy->helper;
    worker->recheck_within = proxy->recheck_within;
    worker->on_hit = refresh_on_hit;
    list_init(&worker->fills);
    list_init(&worker->passes);
    list_init(&worker->late_purges);
    list_init(&worker->refresh_timers);
    Server *server = &worker->server;
    server->loop = worker->loop;
    server->handler = serve_request;
    server->context = worker;
    server->connection_count = &proxy->load.connections;
    server->is_counted = true;
    server_start(server);
    if (loop_start(worker->loop, "corral-worker"))
        return worker;
    free(worker);
    return NULL;
}

Proxy *proxy_new(Cache *cache, Fleet *fleet, const Config *config, size_t worker_count) {
    Proxy *proxy = aligned_alloc(alignof(Proxy), sizeof *proxy);
    if (!proxy)
        return NULL;
    *proxy = (Proxy){.cache = cache,
                     .fleet = fleet,
                     .auth = auth_new(cache->ledger),
                     .flights = flights_new(),
                     .observatory = observatory_new(worker_count),
                     .helper = loop_new(),
                     .recheck_within = config->redis.recheck_within,
                     .workers = calloc(worker_count, sizeof(void *)),
                     .states = states_new()};
    bool is_whole = proxy->auth && proxy->flights && proxy->observatory && proxy->helper &&
                    proxy->workers && proxy->states && loop_start(proxy->helper, "corral-helper");
    while (is_whole && proxy->worker_count < worker_count) {
        proxy->workers[proxy->worker_count] = worker_start(proxy, proxy->worker_count);
        is_whole = proxy->workers[proxy->worker_count++] != NULL;
    }
    return is_whole ? proxy : NULL;
}

bool proxy_prepare(Proxy *proxy, Config *config, Buffer *errors) {
    if (states_attach(proxy, config) && observatory_attach(proxy->observatory, config))
        return auth_attach(proxy->auth, config, errors);
    buffer_add(errors, TEXT("out of memory\n"));
    return false;
}

typedef struct {
    Worker *worker;
    Config *config;
    Tls *tls;
    const int *fds;
    bool secure, has_failed;
} Visit;

static void on_each_worker(Proxy *proxy, Action action, Visit *visit) {
    for (size_t i = 0; i < proxy->worker_count; i++) {
        visit->worker = proxy->workers[i];
        loop_call(visit->worker->loop, action, visit);
    }
}

/* Clients must leave descriptors for origins, Redis, files and the admin listener. */
static size_t connection_limit(const Config *config) {
    struct rlimit limit;
    size_t descriptors =
        getrlimit(RLIMIT_NOFILE, &limit) == 0 ? MIN(limit.rlim_cur, INT32_MAX) : 1024;
    return MIN((size_t)config->server.max_connections, descriptors - MIN(descriptors / 4, 4096));
}

static void activate(void *context) {
    const Visit *visit = context;
    Worker *worker = visit->worker;
    config_release(worker->config);
    worker->config = config_hold(visit->config);
    server_configure(&worker->server, &worker->config->server, visit->tls,
                     connection_limit(worker->config));
    refresh_timers_configure(worker);
}

void proxy_activate(Proxy *proxy, Config *config, Tls *tls) {
    store_set_limit(proxy->cache->store, (size_t)config->cache.memory);
    metric_set(METRIC_MEMORY_LIMIT, config->cache.memory);
    states_apply_caps(proxy, config);
    on_each_worker(proxy, activate, &(Visit){.config = config, .tls = tls});
}

static void listen_on(void *context) {
    Visit *visit = context;
    visit->has_failed |=
        !server_listen(&visit->worker->server, visit->fds[visit->worker->index], visit->secure);
}

bool proxy_listen(Proxy *proxy, const int *fds, bool secure) {
    Visit visit = {.fds = fds, .secure = secure};
    on_each_worker(proxy, listen_on, &visit);
    return !visit.has_failed;
}

static void drain(void *context) {
    Worker *worker = ((Visit *)context)->worker;
    server_drain(&worker->server);
    refresh_timers_stop(worker);
}

void proxy_drain(Proxy *proxy) {
    on_each_worker(proxy, drain, &(Visit){0});
}

bool proxy_is_idle(Proxy *proxy) {
    return !proxy->load.connections && !proxy->load.open_writes;
}

static void abort_fetches(void *context) {
    Worker *worker = ((Visit *)context)->worker;
    server_close_all(&worker->server);
    fills_abort(worker);
    passes_abort(worker);
    late_purges_flush(worker);
    observer_flush(worker->observer);
}

void proxy_abort_fetches(Proxy *proxy) {
    on_each_worker(proxy, abort_fetches, &(Visit){0});
    access_log_await(proxy->observatory->access_log);
}

void proxy_stop(Proxy *proxy) {
    advisor_stop(proxy->observatory->advisor);
    auth_stop(proxy->auth);
    loop_stop(proxy->helper);
    for (size_t i = 0; i < proxy->worker_count; i++)
        loop_stop(proxy->workers[i]->loop);
}
