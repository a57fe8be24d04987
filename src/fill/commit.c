#include "fill/commit.h"

#include "base/epoch.h"
#include "cache/key.h"
#include "policy/refresh.h"

/* A client that obeys "Retry-After: 1" is back by then. */
static const Time return_time = 2 * SECOND;

void commit_drop_lease(Flight *flight) {
    if (flight->lease)
        lease_release(flight_swap_lease(flight, NULL));
}

/* The marker comes first, so that a request which finds no flight finds the marker. */
void commit_nothing(const FillOrder *order, Flight *flight, const HeadDecision *decision) {
    Cache *cache = order->worker->cache;
    Reason reason = decision->marker.reason;
    if (decision->drops_base && order->base)
        store_remove(cache->store, order->base);
    if (decision->marker.kind)
        markers_set(cache->markers, order->key, order->is_personal, decision->marker);
    if (decision->marker.kind == MARKER_HIT_FOR_PASS && reason != REASON_ORIGIN_ERROR)
        markers_set_public(cache->markers, order->key, false);
    if (decision->action != HEAD_STREAM)
        flights_unlist(order->worker->flights, flight);
    if (flight->lease)
        lease_settle(flight->lease, &(Settlement){.marker = decision->marker,
                                                  .drops_entry = decision->drops_base});
    commit_drop_lease(flight);
}

void commit_clear_marker(const FillOrder *order, const Flight *flight) {
    Fleet *fleet = order->worker->fleet;
    if (!order->marker.kind)
        return;
    markers_set(order->worker->cache->markers, order->key, order->is_personal, (Marker){0});
    LeaseOrder clearing = {LEASE_TO_CLEAR_MARKER, order->key, .url = flight->url,
                           .is_personal = order->is_personal};
    if (!flight->lease && fleet_is_sharing(fleet))
        lease_release(lease_start(fleet, &clearing, NULL));
}

void commit_move(FillOrder *order, Flight *flight, Entry *variant) {
    bool moves = !key_equal(variant->node.key, order->key);
    if (moves && flight->lease)
        lease_move(flight->lease, variant);
    if (moves || entry_part(variant, PART_VARY).size)
        flights_move(order->worker->flights, flight, order, variant);
    order->key = variant->node.key;
}

/* Names that differ for nearly every client would only give each a marker, and a lease, of its own.
 */
static bool picks_a_format(const FillOrder *order, Text vary) {
    const CacheRequest *request = order->request;
    if (cache_request_is_personal(request, vary) != order->is_personal)
        return false;
    for (Text name; list_next_item(&vary, &name);)
        if (!config_names_credential(request->route->config, name) &&
            !text_like_any(name, "origin user-agent referer x-forwarded-for"))
            return true;
    return false;
}

static bool is_vacant(const FillOrder *order) {
    epoch_enter();
    const Entry *occupant = store_find(order->worker->cache->store, order->key);
    epoch_leave();
    return !occupant || (occupant == order->base && !order->is_personal);
}

void commit_move_marker(FillOrder *order, Flight *flight, const Fields *response, Time until) {
    if (order->purpose != FILL_SHARED || order->has_variants || !fields_have(response, FIELD_VARY))
        return;
    BUFFER_ON_STACK(vary, VARY_SIZE_MAX);
    bool is_worth_it =
        vary_add_names(&vary, response, true) && picks_a_format(order, buffer_text(&vary));
    Entry *variant = is_worth_it && is_vacant(order)
                         ? entry_new((Text[PART_COUNT]){[PART_VARY] = buffer_text(&vary)})
                         : NULL;
    if (variant) {
        variant->node.key = cache_request_variant_key(order->request, buffer_text(&vary));
        variant->born = order->began_at;
        variant->expires = until;
        commit_move(order, flight, variant);
    }
    entry_release(variant);
    buffer_free(&vary);
}

bool commit_entry(const FillOrder *order, Entry *entry) {
    Cache *cache = order->worker->cache;
    if (!order->is_background)
        refresh_count_demand(entry, order->began_at);
    markers_set_public(cache->markers, entry->node.key, entry->flags & ENTRY_IS_PUBLIC);
    cache_put_vary_index(cache, order->request, entry);
    return cache_put(cache, entry);
}

void commit_check_found(const FillOrder *order, const Flight *flight, bool is_stored) {
    const Route *route = order->request->route;
    Markers *markers = order->worker->cache->markers;
    Reason refusal = flight->status.progress.refusal;
    if (route->on_miss != ON_MISS_RETRY || order->purpose != FILL_SHARED)
        return;
    Time now = clock_now();
    bool will_be_found =
        is_stored && entry_life(flight->status.entry, route).while_revalidating > now + return_time;
    if (!will_be_found && !markers_get(markers, order->key, order->is_personal, now).kind)
        markers_set(markers, order->key, order->is_personal,
                    (Marker){MARKER_NOTHING_CACHED, refusal ? refusal : REASON_NO_CACHE, 0, now});
}
