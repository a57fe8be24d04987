#include "refresh/hits.h"

#include "base/metrics.h"
#include "base/random.h"
#include "policy/lookup.h"
#include "policy/refresh.h"
#include "policy/replay.h"
#include "refresh/timers.h"
#include "request/transaction.h"

static bool start(Worker *worker, const CacheRequest *request, Entry *entry, RefreshAction action,
                  bool able_to_wait, Time now) {
    bool is_early = action == REFRESH_EARLY;
    bool needs_client = replay_needs_client(request, entry_part(entry, PART_VARY));
    /* The answer to a HEAD, a range or a condition would cost its client a wait, and renew nothing.
     */
    bool is_in_vain = needs_client && is_early && request_must_go_as_sent(request);
    if (is_in_vain || (needs_client && !able_to_wait) || !refresh_take_turn(entry, now))
        return false;
    metric_add(is_early ? METRIC_REFRESHES_EARLY : METRIC_REFRESHES_STALE, !entry->is_refreshing);
    entry->is_refreshing = true;
    CacheRequest *copy = needs_client ? NULL : cache_request_for_refresh(request);
    if (copy)
        transaction_refresh(worker, copy, (Refresh){is_early ? entry->id : 0});
    cache_request_release(copy);
    return needs_client;
}

bool refresh_on_hit(Worker *worker, const CacheRequest *request, const Lookup *lookup,
                    bool able_to_wait, Time now) {
    Entry *entry = lookup->entry;
    store_touch(entry);
    refresh_count_demand(entry, now);
    Hit hit = {.lookup = lookup,
               .route = request->route,
               .may_recheck =
                   (entry->purge_state & PURGE_STATE_DOUBTED) || fleet_is_sharing(worker->fleet),
               .may_have_timer = replay_may_wait(request) && entry == lookup->occupant,
               .is_draining = worker->server.is_draining,
               .now = now};
    RefreshAction action = refresh_decide(&hit, random_fraction());
    if (action == REFRESH_BY_TIMER && !refresh_timer_start(worker, request, entry)) {
        hit.may_have_timer = false;
        action = refresh_decide(&hit, 1);
    }
    return (action == REFRESH_EARLY || action == REFRESH_STALE) &&
           start(worker, request, entry, action, able_to_wait, now);
}
