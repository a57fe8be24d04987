#include "policy/refresh.h"

#include <math.h>

enum { DEMAND_STEP_MS = 100, TURN_MS = 100, REGULAR_REQUESTS = 3 };

static uint32_t in_milliseconds(Time moment) {
    return (uint32_t)(moment / MILLISECOND);
}

static Time lifetime_of(const Entry *entry) {
    return entry->expires - entry->born;
}

/* Jitter must leave room for a refresh, or it would make a popular key block. */
Time refresh_jitter(const Entry *entry, const Route *route, Time now, double draw) {
    Time remaining = entry->expires - now;
    Time spare = remaining - time_scaled(entry->fetch_time, 1.5);
    return MAX(0, time_scaled(MIN(time_scaled(remaining, route->jitter / 100), spare), draw));
}

/* Unbounded, XFetch would refresh a very hot key without pause. */
Time refresh_window(const Entry *entry, const Route *route) {
    if (route->refresh_beta <= 0)
        return 0;
    return MIN(time_scaled(entry->fetch_time, 1.4 * MAX(1, route->refresh_beta)),
               lifetime_of(entry) / 2);
}

bool refresh_is_drawn(const Entry *entry, const Route *route, Time remaining, double draw) {
    return remaining <= refresh_window(entry, route) &&
           -(double)entry->fetch_time * route->refresh_beta * log(draw) >= (double)remaining;
}

/* Racing threads may lose a count, which an estimate can bear. */
void refresh_count_demand(Entry *entry, Time now) {
    uint8_t request_count = entry->request_count;
    uint32_t gap = in_milliseconds(now) - entry->requested_at;
    if (request_count && (int32_t)gap < DEMAND_STEP_MS)
        return;
    uint32_t mean =
        request_count < 2 ? gap : (uint32_t)((3 * (uint64_t)entry->request_gap + gap) / 4);
    atomic_store_explicit(&entry->requested_at, in_milliseconds(now), memory_order_relaxed);
    atomic_store_explicit(&entry->request_gap, request_count ? mean : 0, memory_order_relaxed);
    atomic_store_explicit(&entry->request_count, (uint8_t)MIN(request_count + 1, REGULAR_REQUESTS),
                          memory_order_relaxed);
}

/* A late refresh holds up more clients on a busier key, so that one gets a longer lead. The margin
 * covers timers and Redis, which matter most when the origin is fast. */
Time refresh_due(const Entry *entry, const Route *route, Time expires) {
    Time lifetime = expires - entry->born;
    Time gap = MAX(entry->request_gap, 1) * MILLISECOND;
    double busyness = MIN(1, (double)entry->fetch_time / (double)gap);
    Time margin = MAX(50 * MILLISECOND, MIN(lifetime / 50, 5 * SECOND));
    Time lead = time_scaled(entry->fetch_time, 1.2 + 0.1 * busyness) + margin;
    return expires -
           MIN(route->refresh_lead ? route->refresh_lead : lead, time_scaled(lifetime, 0.9));
}

bool refresh_is_wanted(const Entry *entry, Time due, Time now) {
    Time lifetime = lifetime_of(entry);
    Time gap = entry->request_gap * MILLISECOND;
    if (entry->request_count < REGULAR_REQUESTS || gap > lifetime)
        return false;
    Time idle =
        (int32_t)(in_milliseconds(now) - entry->requested_at) * MILLISECOND + MAX(0, due - now);
    Time patience = MAX(4 * gap, MIN(lifetime / 2, 30 * SECOND));
    return idle <= MIN(patience, 2 * lifetime);
}

/* A cache further up hands back the same ageing response, each copy as near its end as the last. */
bool refresh_is_last_chance(const Entry *entry, Time due, Time now) {
    if (entry->flags & ENTRY_CAME_WITH_AGE)
        return false;
    Time in_use = MAX(0, due - entry->born - entry->fetch_time);
    return due - now <= MIN(2 * MILLISECOND * entry->request_gap, in_use / 4);
}

bool refresh_take_turn(Entry *entry, Time now) {
    uint32_t last = entry->refreshed_at;
    uint32_t since = in_milliseconds(now) - last;
    /* Another thread's `now` may be a little ahead of ours. */
    return since + TURN_MS >= 2 * TURN_MS &&
           atomic_compare_exchange_strong(&entry->refreshed_at, &last, in_milliseconds(now));
}

/* A refresh that starts late blocks clients, so a slow fetch is forgotten slowly, and a quick 304
 * says nothing of the next 200. One of over half a lifetime is past helping, and must not make the
 * refreshes follow each other without pause. */
void refresh_record_fetch(Entry *entry, Time measured, Time before, bool was_revalidation) {
    Time remembered =
        MIN(was_revalidation ? before : time_scaled(before, 0.97), lifetime_of(entry) / 2);
    entry->fetch_time = (uint32_t)MIN(MAX(measured, remembered), UINT32_MAX);
}

/* Keys get a timer only when their refresh is near, which keeps the timers few. Where there can be
 * none, one of the last hits stands in for it. */
RefreshAction refresh_decide(const Hit *hit, double draw) {
    const Lookup *lookup = hit->lookup;
    const Entry *entry = lookup->entry;
    if (lookup->use == USE_STALE_AND_REFRESH ||
        (lookup->use == USE_FRESH_AND_RECHECK && hit->may_recheck))
        return REFRESH_STALE;
    if (entry != lookup->occupant && entry->has_refresh_timer)
        return REFRESH_NOT_YET;
    if (refresh_is_drawn(entry, hit->route, lookup->life.expires - hit->now, draw))
        return REFRESH_EARLY;
    if (entry->has_refresh_timer || !hit->route->refresh_popular || hit->is_draining)
        return REFRESH_NOT_YET;
    Time due = refresh_due(entry, hit->route, lookup->life.expires);
    if (!refresh_is_wanted(entry, due, hit->now))
        return REFRESH_NOT_YET;
    if (hit->may_have_timer)
        return REFRESH_BY_TIMER;
    return refresh_is_last_chance(entry, due, hit->now) ? REFRESH_EARLY : REFRESH_NOT_YET;
}
