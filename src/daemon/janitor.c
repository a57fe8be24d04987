#include "daemon/janitor.h"

static void take_turn(void *owner) {
    Janitor *janitor = owner;
    bool has_more = cache_sweep(janitor->cache, &janitor->sweep, clock_now());
    if (!has_more)
        janitor->swept_tick = janitor->sweep.tick;
    store_collect(janitor->cache->store);
    /* A pass must end before the history of purges fills, or a purge would have to wait for one. */
    bool is_behind = purges_tick(janitor->cache->purges) - janitor->swept_tick > HISTORY_NAMES / 2;
    timer_set(&janitor->timer, is_behind ? 0 : has_more ? 15 * MILLISECOND : SECOND / 2);
}

void janitor_start(Janitor *janitor, Loop *loop, Cache *cache) {
    janitor->cache = cache;
    timer_init(&janitor->timer, loop, take_turn, janitor);
    timer_set(&janitor->timer, SECOND);
}
