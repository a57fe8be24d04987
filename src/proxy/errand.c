#include "proxy/errand.h"

#include "base/grace.h"
#include "proxy/fill.h"

#include <stdlib.h>

enum { ROUNDS_MAX = 6 };

struct Errand {
    Waiter waiter;
    Worker *worker;
    Ask *ask;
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
    ask_release(errand->ask);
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

static void join(Errand *errand, const Lookup *lookup, Note note) {
    bool only_looks = lookup->use == USE_FRESH_AND_RECHECK &&
                      lookup->entry->standing == STANDING_UNCONFIRMED && !errand->replaced_id;
    FillOrder order = {.worker = errand->worker,
                       .ask = errand->ask,
                       .lookup = lookup,
                       .note = note,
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
    grace_enter();
    Lookup lookup = cache_lookup(proxy->cache, errand->ask, now, proxy->recheck_within);
    Note note = notes_get(proxy->cache->notes, lookup.key, lookup.is_personal, now);
    bool is_good =
        lookup.use == USE_FRESH || (lookup.use == USE_FRESH_AND_RECHECK && errand->rounds &&
                                    lookup.entry->standing == STANDING_UNCONFIRMED);
    if (is_good && lookup.entry->id != errand->replaced_id)
        conclude(errand, REASON_NONE);
    else if (note.kind == NOTE_PASS || note.kind == NOTE_RESTING)
        conclude(errand, note.reason ? note.reason : REASON_BACKING_OFF);
    else if (errand->rounds == ROUNDS_MAX || errand->worker->server.is_draining)
        conclude(errand, REASON_OVERLOADED);
    else
        join(errand, &lookup, note);
    grace_leave();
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
             (news.is_shareable && !cache_entry_suits(news.entry, errand->ask)))
        look_up(errand);
    else if (news.is_complete)
        conclude(errand, news.is_shareable ? REASON_NONE : REASON_NO_CACHE);
    news_release(&news);
}

Errand *errand_start(Worker *worker, const Ask *ask, uint64_t replaced_id, ErrandDone done,
                     void *owner) {
    Errand *errand = malloc(sizeof *errand);
    Ask *copy = ask_copy(ask);
    if (!errand || !copy) {
        ask_release(copy);
        free(errand);
        return NULL;
    }
    *errand = (Errand){
        .worker = worker, .ask = copy, .replaced_id = replaced_id, .done = done, .owner = owner};
    task_init(&errand->waiter.wake, worker->loop, proceed, errand);
    task_post(&errand->waiter.wake);
    return errand;
}
