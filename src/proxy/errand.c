#include "proxy/errand.h"

#include "base/epoch.h"
#include "proxy/fill.h"

#include <stdlib.h>

enum { ROUNDS_MAX = 6 };

struct Errand {
    Waiter waiter;
    Worker *worker;
    CacheRequest *request;
    uint64_t replaced_id;
    int rounds;
    ErrandDone done;
    void *owner;
};

void errand_cancel(Errand *errand) {
    if (!errand)
        return;
    flight_leave(&errand->waiter);
    task_cancel(&errand->waiter.wake);
    cache_request_release(errand->request);
    free(errand);
}

static void conclude(Errand *errand, Reason failure) {
    ErrandDone done = errand->done;
    void *owner = errand->owner;
    metric_add(METRIC_REFRESH_FAILURES, failure && failure != REASON_PURGED && errand->rounds);
    errand_cancel(errand);
    if (done)
        done(owner, failure);
}

static void join(Errand *errand, const Lookup *lookup, Marker marker) {
    bool only_looks = lookup->use == USE_FRESH_AND_RECHECK &&
                      lookup->entry->purge_state == PURGE_STATE_UNCONFIRMED && !errand->replaced_id;
    FillOrder order = {.worker = errand->worker,
                       .request = errand->request,
                       .lookup = lookup,
                       .marker = marker,
                       .only_looks = only_looks};
    errand->rounds++;
    JoinResult result = fill_join(&order, &errand->waiter);
    if (result == JOIN_LOOK_AGAIN)
        task_post(&errand->waiter.wake);
    else if (result == JOIN_FAILED)
        conclude(errand, REASON_NO_MEMORY);
}

static void look_up(Errand *errand) {
    Proxy *proxy = errand->worker->proxy;
    Time now = clock_now();
    flight_leave(&errand->waiter);
    epoch_enter();
    Lookup lookup = cache_lookup(proxy->cache, errand->request, now, proxy->recheck_within);
    Marker marker = markers_get(proxy->cache->markers, lookup.key, lookup.is_personal, now);
    bool is_good =
        lookup.use == USE_FRESH || (lookup.use == USE_FRESH_AND_RECHECK && errand->rounds &&
                                    lookup.entry->purge_state == PURGE_STATE_UNCONFIRMED);
    if (is_good && lookup.entry->id != errand->replaced_id)
        conclude(errand, REASON_NONE);
    else if (marker.kind == MARKER_HIT_FOR_PASS || marker.kind == MARKER_BACK_OFF)
        conclude(errand, marker.reason ? marker.reason : REASON_BACKING_OFF);
    else if (errand->rounds == ROUNDS_MAX || errand->worker->server.is_draining)
        conclude(errand, REASON_OVERLOADED);
    else
        join(errand, &lookup, marker);
    epoch_leave();
}

static void proceed(void *owner) {
    Errand *errand = owner;
    if (!errand->waiter.flight) {
        look_up(errand);
        return;
    }
    News news = flight_read(&errand->waiter);
    if (news.failure || news.refusal)
        conclude(errand, news.failure ? news.failure : news.refusal);
    else if (news.state == FLIGHT_DISPERSED ||
             (news.is_shareable && !cache_entry_suits(news.entry, errand->request)))
        look_up(errand);
    else if (news.is_complete)
        conclude(errand, news.is_shareable ? REASON_NONE : REASON_NO_CACHE);
    news_release(&news);
}

Errand *errand_start(Worker *worker, const CacheRequest *request, uint64_t replaced_id,
                     ErrandDone done, void *owner) {
    Errand *errand = malloc(sizeof *errand);
    CacheRequest *copy = cache_request_copy(request);
    if (!errand || !copy) {
        cache_request_release(copy);
        free(errand);
        return NULL;
    }
    *errand = (Errand){.worker = worker,
                       .request = copy,
                       .replaced_id = replaced_id,
                       .done = done,
                       .owner = owner};
    task_init(&errand->waiter.wake, worker->loop, proceed, errand);
    task_post(&errand->waiter.wake);
    return errand;
}
