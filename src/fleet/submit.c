#include "fleet/submit.h"

void purge_submit(Cache *cache, Fleet *fleet, PurgeOrder *order, const Buffer *list) {
    /* A record of no known kind is read as everything. */
    static const char everything[PURGE_SIZE];
    order->list = list->failed ? (Text){everything, PURGE_SIZE} : buffer_text(list);
    if (fleet) {
        fleet_purge(fleet, order);
        return;
    }
    cache_purge(cache, order->list, 0);
    order->is_logged = true;
    task_post(&order->done);
}
