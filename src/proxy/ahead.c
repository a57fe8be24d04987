#include "proxy/ahead.h"

#include "base/epoch.h"
#include "base/log.h"
#include "base/random.h"
#include "http/target.h"
#include "policy/refresh.h"
#include "proxy/errand.h"

#include <stdlib.h>

enum { WATCHES_MAX = 10000 };

static const Time first_pause = 500 * MILLISECOND;
static const Time longest_pause = 30 * SECOND;

/* The timer of one key, with a request to replay for it. */
typedef struct {
    List link;
    Worker *worker;
    CacheRequest *request;
    Timer timer;
    Errand *errand;
    Time expired_before; /* when the entry that was last refreshed would have expired */
    unsigned failures;
    bool is_kept_warm, is_failing, was_refused;
} Watch;

static Lookup look_up(const Watch *watch, Time now) {
    Proxy *proxy = watch->worker->proxy;
    return cache_lookup(proxy->cache, watch->request, now, proxy->recheck_within);
}

static void set_failing(Watch *watch, bool is_failing) {
    metric_add(METRIC_KEEP_WARM_FAILING, is_failing - watch->is_failing);
    watch->is_failing = is_failing;
}

static void watch_free(Watch *watch) {
    epoch_enter();
    Entry *entry = look_up(watch, clock_now()).occupant;
    if (entry)
        entry->has_refresh_timer = false;
    epoch_leave();
    set_failing(watch, false);
    watch->worker->proxy->watch_count--;
    errand_cancel(watch->errand);
    timer_cancel(&watch->timer);
    list_remove(&watch->link);
    cache_request_release(watch->request);
    free(watch);
}

static void back_off(Watch *watch) {
    Time pause = MIN(first_pause << MIN(watch->failures, 10), longest_pause);
    watch->failures++;
    timer_set(&watch->timer, time_scaled(pause, 0.75 + random_fraction() / 4));
}

static void on_refreshed(void *owner, Reason failure) {
    Watch *watch = owner;
    Text path = target_path(watch->request->target);
    watch->errand = NULL;
    /* The origin refused this client's request, so after a pause the next hit may lend its own. */
    if (!watch->is_kept_warm && failure == REASON_STATUS) {
        watch->was_refused = true;
        timer_set(&watch->timer, first_pause / 2);
        return;
    }
    if (watch->is_kept_warm && failure && failure != REASON_PURGED) {
        log_warning("keep_warm %.*s: the refresh failed (%s); it will be retried", TEXT_ARGS(path),
                    reason_info[failure].name);
        set_failing(watch, true);
    } else if (watch->is_failing && !failure) {
        log_info("keep_warm %.*s: refreshed again", TEXT_ARGS(path));
        set_failing(watch, false);
    }
    epoch_enter();
    Time now = clock_now();
    Lookup lookup = look_up(watch, now);
    /* A cache further up may hand back the same old response, which is no reason to ask again. */
    bool has_gained =
        !failure && lookup.life.expires > MAX(now, watch->expired_before + 50 * MILLISECOND);
    epoch_leave();
    if (has_gained) {
        watch->failures = 0;
        timer_set(&watch->timer, 0);
    } else {
        back_off(watch);
    }
}

static void tend(void *owner) {
    Watch *watch = owner;
    Time now = clock_now();
    epoch_enter();
    Lookup lookup = look_up(watch, now);
    Entry *entry = lookup.entry;
    bool is_fresh = lookup.use == USE_FRESH || lookup.use == USE_FRESH_AND_RECHECK;
    Time due = is_fresh ? refresh_due(entry, watch->request->route, lookup.life.expires) : now;
    if (!watch->is_kept_warm &&
        (watch->was_refused || !is_fresh || !refresh_is_wanted(entry, due, now))) {
        watch_free(watch);
    } else if (due - now > 5 * MILLISECOND &&
               !(watch->is_kept_warm && lookup.use == USE_FRESH_AND_RECHECK &&
                 (entry->purge_state & PURGE_STATE_DOUBTED))) {
        /* A kept URL may be purged or evicted at any time, and no request would tell us. */
        set_failing(watch, false);
        timer_set(&watch->timer, watch->is_kept_warm ? MIN(due - now, SECOND) : due - now);
    } else {
        metric_add(METRIC_REFRESHES_TIMED, 1);
        watch->expired_before = due > now || !is_fresh ? 0 : lookup.life.expires;
        if (!(watch->errand = errand_start(watch->worker, watch->request, entry ? entry->id : 0,
                                           on_refreshed, watch)))
            back_off(watch);
    }
    epoch_leave();
}

static bool watch_start(Worker *worker, const CacheRequest *request, bool is_kept_warm) {
    Watch *watch = malloc(sizeof *watch);
    CacheRequest *copy = cache_request_copy(request);
    if (!watch || !copy) {
        cache_request_release(copy);
        free(watch);
        return false;
    }
    *watch = (Watch){.worker = worker, .request = copy, .is_kept_warm = is_kept_warm};
    worker->proxy->watch_count++;
    list_append(&worker->watches, &watch->link);
    timer_init(&watch->timer, worker->loop, tend, watch);
    timer_set(&watch->timer, 0);
    return true;
}

static void refresh(Worker *worker, const CacheRequest *request, Entry *entry, Metric metric,
                    Time now) {
    if (!refresh_take_turn(entry, now))
        return;
    metric_add(metric, !entry->is_refreshing);
    entry->is_refreshing = true;
    errand_start(worker, request, metric == METRIC_REFRESHES_EARLY ? entry->id : 0, NULL, NULL);
}

/* A timer acts after its client has gone, so it never takes a credential, or a POST, with it. */
static bool may_watch(const Worker *worker, const CacheRequest *request) {
    return !request->has_credentials && !request_is(&request->http, "POST") &&
           worker->proxy->watch_count < WATCHES_MAX;
}

/* Keys get a timer only when their refresh is near, which keeps the timers few. Where there can be
 * none, one of the last hits stands in for it. */
static void look_after_popular(Worker *worker, const CacheRequest *request, const Lookup *lookup,
                               Time now) {
    Entry *entry = lookup->entry;
    if (entry->has_refresh_timer || !request->route->refresh_popular || worker->server.is_draining)
        return;
    Time due = refresh_due(entry, request->route, lookup->life.expires);
    if (!refresh_is_wanted(entry, due, now))
        return;
    if (!may_watch(worker, request)) {
        if (refresh_is_last_chance(entry, due, now))
            refresh(worker, request, entry, METRIC_REFRESHES_EARLY, now);
    } else if (!atomic_exchange(&entry->has_refresh_timer, true) &&
               !watch_start(worker, request, false)) {
        entry->has_refresh_timer = false;
    }
}

void ahead_on_hit(Worker *worker, const CacheRequest *request, const Lookup *lookup, Time now) {
    Entry *entry = lookup->entry;
    Time remaining = lookup->life.expires - now;
    bool may_recheck =
        (entry->purge_state & PURGE_STATE_DOUBTED) || fleet_is_sharing(worker->proxy->fleet);
    refresh_count_demand(entry, now);
    if (lookup->use == USE_STALE_AND_REFRESH ||
        (lookup->use == USE_FRESH_AND_RECHECK && may_recheck))
        refresh(worker, request, entry, METRIC_REFRESHES_STALE, now);
    else if (remaining <= refresh_window(entry, request->route) &&
             refresh_is_drawn(entry, request->route, remaining, random_fraction()))
        refresh(worker, request, entry, METRIC_REFRESHES_EARLY, now);
    else
        look_after_popular(worker, request, lookup, now);
}

static void keep_route_warm(Worker *worker, const Route *route) {
    const Config *config = worker->config;
    bool keys_on_more =
        config->server.trusted_proxies.count || (route->pass_host && !route->host.size);
    for (size_t i = 0; i < route->keep_warm.count; i++) {
        Text url = route->keep_warm.items[i];
        CacheRequest *request = cache_request_to_warm(config, url, route->host);
        if (!request || !watch_start(worker, request, true))
            log_warning("keep_warm %s: no route would cache this URL", url.at);
        else if (!i && keys_on_more && !route->warm_header.count)
            log_warning("keep_warm %s: if clients' keys hold a Host or X-Forwarded-Proto, give it "
                        "in warm_header",
                        url.at);
        cache_request_release(request);
    }
}

/* A timer goes on if its request still has the same key. */
static void carry_over(Watch *watch) {
    CacheRequest *request =
        watch->is_kept_warm ? NULL : cache_request_under(watch->worker->config, watch->request);
    if (request && !request->bypass && request->route->refresh_popular &&
        key_equal(request->key, watch->request->key)) {
        cache_request_release(watch->request);
        watch->request = request;
    } else {
        cache_request_release(request);
        watch_free(watch);
    }
}

void ahead_on_config(Worker *worker) {
    LIST_EACH (link, &worker->watches)
        carry_over(OWNER_OF(link, Watch, link));
    if (worker->index || worker->server.is_draining)
        return;
    for (size_t i = 0; i < worker->config->route_count; i++)
        keep_route_warm(worker, worker->config->routes[i]);
}

void ahead_stop(Worker *worker) {
    LIST_EACH (link, &worker->watches)
        watch_free(OWNER_OF(link, Watch, link));
}
