#include "daemon/janitor.h"

#include "base/metrics.h"
#include "daemon/system.h"

#include <malloc.h>

/* The fewer purges an entry has yet to look at, the cheaper its next hit. A pass must also end long
 * before the history fills, or the entries that it has not reached must be revalidated. */
enum { UNSWEPT_PURGES_MAX = HISTORY_NAMES / 4 };

static void take_turn(void *owner) {
    Janitor *janitor = owner;
    bool has_more = cache_sweep(janitor->cache, &janitor->sweep, clock_now());
    if (!has_more)
        janitor->swept_tick = janitor->sweep.tick;
    store_collect(janitor->cache->store);
    bool is_behind = ledger_tick(janitor->cache->ledger) - janitor->swept_tick > UNSWEPT_PURGES_MAX;
    timer_set(&janitor->timer, is_behind ? 0 : has_more ? 15 * MILLISECOND : SECOND / 4);
}

static int64_t slack_now(void) {
    return (int64_t)system_resident_bytes() - (int64_t)counted_total();
}

/* malloc keeps the holes that evicted entries leave, though larger bodies or another thread's
 * cannot use them. Trimming stops allocations for a moment, so it waits until there is something to
 * gain. */
static void give_back_memory(void *owner) {
    Janitor *janitor = owner;
    int64_t limit = metric_read(METRIC_MEMORY_LIMIT);
    int64_t slack = slack_now();
    janitor->least_slack = MIN(janitor->least_slack, slack);
    if (slack + (int64_t)counted_total() > limit &&
        slack > janitor->least_slack + MAX(limit / 50, 4 << 20)) {
        malloc_trim(0);
        janitor->least_slack = slack_now();
    }
    timer_set(&janitor->memory_timer, SECOND / 4);
}

void janitor_start(Janitor *janitor, Loop *loop, Cache *cache) {
    janitor->cache = cache;
    timer_init(&janitor->timer, loop, take_turn, janitor);
    timer_set(&janitor->timer, SECOND);
    timer_init(&janitor->memory_timer, loop, give_back_memory, janitor);
    timer_set(&janitor->memory_timer, SECOND / 4);
}
