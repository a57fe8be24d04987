#include "refresh/timers.h"

#include "base/epoch.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/random.h"
#include "http/target.h"
#include "policy/refresh.h"
#include "request/transaction.h"

#include <stdlib.h>

enum { TIMERS_MAX = 10000 };

static const Time first_pause = 500 * MILLISECOND;
static const Time longest_pause = 30 * SECOND;

typedef enum {
    REFRESHES_WORK,
    REFRESHES_FAIL,       /* of a URL that is kept warm, which tries for ever */
    REFRESHES_ARE_REFUSED /* of any other, which gives way to another client's request */
} Health;

/* The timer of one key, with a request to replay for it. */
typedef struct {
    List link;
    Worker *worker;
    CacheRequest *request;
    Timer clock;
    Transaction *refresh;
    Time expired_before; /* when the entry that was last refreshed would have expired */
    unsigned failures;
    Health health;
    bool is_kept_warm;
} RefreshTimer;

static Lookup look_up(const RefreshTimer *timer, Time now) {
    Worker *worker = timer->worker;
    return cache_lookup(worker->cache, timer->request, now, worker->recheck_within);
}

static void set_health(RefreshTimer *timer, Health health) {
    metric_add(METRIC_KEEP_WARM_FAILING,
               (health == REFRESHES_FAIL) - (timer->health == REFRESHES_FAIL));
    timer->health = health;
}

static void timer_free(RefreshTimer *timer) {
    epoch_enter();
    Entry *entry = look_up(timer, clock_now()).occupant;
    if (entry)
        entry->has_refresh_timer = false;
    epoch_leave();
    set_health(timer, REFRESHES_WORK);
    timer->worker->load->refresh_timers--;
    transaction_cancel(timer->refresh);
    timer_cancel(&timer->clock);
    list_remove(&timer->link);
    cache_request_release(timer->request);
    free(timer);
}

static void back_off(RefreshTimer *timer) {
    Time pause = MIN(first_pause << MIN(timer->failures, 10), longest_pause);
    timer->failures++;
    timer_set(&timer->clock, time_scaled(pause, 0.75 + random_fraction() / 4));
}

static void on_refreshed(void *owner, Reason failure) {
    RefreshTimer *timer = owner;
    Text path = target_path(timer->request->target);
    timer->refresh = NULL;
    /* The origin refused this client's request, so after a pause the next hit may lend its own. */
    if (!timer->is_kept_warm && failure == REASON_STATUS) {
        set_health(timer, REFRESHES_ARE_REFUSED);
        timer_set(&timer->clock, first_pause / 2);
        return;
    }
    if (timer->is_kept_warm && failure && failure != REASON_PURGED) {
        log_warning("keep_warm %.*s: the refresh failed (%s); it will be retried", TEXT_ARGS(path),
                    reason_info[failure].name);
        set_health(timer, REFRESHES_FAIL);
    } else if (timer->health == REFRESHES_FAIL && !failure) {
        log_info("keep_warm %.*s: refreshed again", TEXT_ARGS(path));
        set_health(timer, REFRESHES_WORK);
    }
    epoch_enter();
    Time now = clock_now();
    Lookup lookup = look_up(timer, now);
    /* A cache further up may hand back the same old response, which is no reason to ask again. */
    bool has_gained =
        !failure && lookup.life.expires > MAX(now, timer->expired_before + 50 * MILLISECOND);
    epoch_leave();
    if (has_gained) {
        timer->failures = 0;
        timer_set(&timer->clock, 0);
    } else {
        back_off(timer);
    }
}

static void tend(void *owner) {
    RefreshTimer *timer = owner;
    Time now = clock_now();
    epoch_enter();
    Lookup lookup = look_up(timer, now);
    Entry *entry = lookup.entry;
    bool is_fresh = entry == lookup.occupant &&
                    (lookup.use == USE_FRESH || lookup.use == USE_FRESH_AND_RECHECK);
    Time due = is_fresh ? refresh_due(entry, timer->request->route, lookup.life.expires) : now;
    if (!timer->is_kept_warm && (timer->health == REFRESHES_ARE_REFUSED || !is_fresh ||
                                 !refresh_is_wanted(entry, due, now))) {
        timer_free(timer);
    } else if (due - now > 5 * MILLISECOND &&
               !(timer->is_kept_warm && lookup.use == USE_FRESH_AND_RECHECK &&
                 (entry->purge_state & PURGE_STATE_DOUBTED))) {
        /* A kept URL may be purged or evicted at any time, and no request would tell us. */
        set_health(timer, REFRESHES_WORK);
        timer_set(&timer->clock, timer->is_kept_warm ? MIN(due - now, SECOND) : due - now);
    } else {
        metric_add(METRIC_REFRESHES_TIMED, 1);
        timer->expired_before = due > now || !is_fresh ? 0 : lookup.life.expires;
        if (!(timer->refresh =
                  transaction_refresh(timer->worker, timer->request,
                                      (Refresh){entry ? entry->id : 0, on_refreshed, timer})))
            back_off(timer);
    }
    epoch_leave();
}

static bool timer_start(Worker *worker, const CacheRequest *request, bool is_kept_warm) {
    RefreshTimer *timer = malloc(sizeof *timer);
    CacheRequest *copy = cache_request_copy(request);
    if (!timer || !copy) {
        cache_request_release(copy);
        free(timer);
        return false;
    }
    *timer = (RefreshTimer){.worker = worker, .request = copy, .is_kept_warm = is_kept_warm};
    worker->load->refresh_timers++;
    list_append(&worker->refresh_timers, &timer->link);
    timer_init(&timer->clock, worker->loop, tend, timer);
    timer_set(&timer->clock, 0);
    return true;
}

bool refresh_timer_start(Worker *worker, const CacheRequest *request, Entry *entry) {
    if (worker->load->refresh_timers >= TIMERS_MAX)
        return false;
    if (atomic_exchange(&entry->has_refresh_timer, true))
        return true;
    CacheRequest *copy = cache_request_for_refresh(request);
    bool is_started = copy && timer_start(worker, copy, false);
    entry->has_refresh_timer = is_started;
    cache_request_release(copy);
    return is_started;
}

static void keep_route_warm(Worker *worker, const Route *route) {
    const Config *config = worker->config;
    bool keys_on_more =
        config->server.trusted_proxies.count || (route->pass_host && !route->host.size);
    for (size_t i = 0; i < route->keep_warm.count; i++) {
        Text url = route->keep_warm.items[i];
        CacheRequest *request = cache_request_to_warm(config, url, route->host);
        if (!request || !timer_start(worker, request, true))
            log_warning("keep_warm %s: no route would cache this URL", url.at);
        else if (!i && keys_on_more && !route->warm_header.count)
            log_warning("keep_warm %s: if clients' keys hold a Host or X-Forwarded-Proto, give it "
                        "in warm_header",
                        url.at);
        cache_request_release(request);
    }
}

/* A timer goes on if its request still has the same key. */
static void carry_over(RefreshTimer *timer) {
    CacheRequest *request =
        timer->is_kept_warm ? NULL : cache_request_under(timer->worker->config, timer->request);
    if (request && !request->bypass && request->route->refresh_popular &&
        key_equal(request->key, timer->request->key)) {
        cache_request_release(timer->request);
        timer->request = request;
    } else {
        cache_request_release(request);
        timer_free(timer);
    }
}

void refresh_timers_configure(Worker *worker) {
    LIST_EACH (link, &worker->refresh_timers)
        carry_over(OWNER_OF(link, RefreshTimer, link));
    if (worker->index || worker->server.is_draining)
        return;
    for (size_t i = 0; i < worker->config->route_count; i++)
        keep_route_warm(worker, worker->config->routes[i]);
}

void refresh_timers_stop(Worker *worker) {
    LIST_EACH (link, &worker->refresh_timers)
        timer_free(OWNER_OF(link, RefreshTimer, link));
}
