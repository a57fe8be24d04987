#include "daemon/janitor.h"

enum { STEPS_PER_TURN = 4 };

static void take_turn(void *owner) {
    Janitor *janitor = owner;
    Time now = clock_now();
    bool has_more = true;
    for (int i = 0; has_more && i < STEPS_PER_TURN; i++)
        has_more = cache_sweep(janitor->cache, &janitor->sweep, now);
    if (!has_more)
        janitor->swept_tick = janitor->sweep.tick;
    store_collect(janitor->cache->store);
    /* A pass must end before the history of purges fills, or a purge would have to wait for one. */
    bool is_behind = purges_tick(janitor->cache->purges) - janitor->swept_tick > HISTORY_NAMES / 2;
    timer_set(&janitor->timer, is_behind ? 0 : has_more ? 50 * MILLISECOND : SECOND / 2);
}

void janitor_start(Janitor *janitor, Loop *loop, Cache *cache) {
    janitor->cache = cache;
    timer_init(&janitor->timer, loop, take_turn, janitor);
    timer_set(&janitor->timer, SECOND);
}
