/* A fill's first step, and its last: what Redis has, and whether the lease held. */
#include "proxy/fill_state.h"

static const unsigned unproven = PURGE_STATE_DOUBTED | PURGE_STATE_UNPROVEN;

static void disperse(Fill *fill) {
    fill_finish(fill);
    flight_edit(&fill->flight)->state = FLIGHT_DISPERSED;
    flight_publish(&fill->flight);
}

bool fill_claim(Fill *fill, const Entry *overtaken) {
    Fleet *fleet = fill->worker->proxy->fleet;
    if (fleet_is_sharing(fleet)) {
        const Entry *base = fill->base;
        LeaseOrder order = {.purpose = fill->only_looks ? LEASE_TO_LOOK : LEASE_TO_FETCH,
                            .key = fill->key,
                            .primary_key = fill->request->key,
                            .url = buffer_text(&fill->url),
                            /* Redis may be able to vouch for a copy that we cannot. */
                            .known_id = base && !(base->purge_state & unproven) ? base->id : 0,
                            .purged = ledger_last_number(fill_cache(fill)->ledger,
                                                         buffer_text(&fill->url), overtaken),
                            .is_personal = fill->is_personal};
        /* Nobody reads this until the fetch has begun. */
        fill->lease = lease_start(fleet, &order, &fill->task);
    }
    if (!fill->lease && fill->only_looks)
        disperse(fill);
    return fill->lease || fill->only_looks;
}

static void confirm_base(Fill *fill) {
    if (fill->base)
        fill->base->purge_state &= (uint8_t)~PURGE_STATE_UNCONFIRMED;
    disperse(fill);
}

static void answer_with(Fill *fill, Entry *entry, bool is_stored) {
    bool has_waited = lease_has_waited(fill->lease);
    fill_finish(fill);
    *flight_edit(&fill->flight) =
        (News){.state = FLIGHT_ANSWERED,
               .entry = entry_hold(entry),
               .source = has_waited ? SOURCE_OTHER_INSTANCE : SOURCE_REDIS,
               .refusal = is_stored ? REASON_NONE : REASON_NO_MEMORY,
               .is_cacheable = true,
               .is_shareable = true,
               .is_kept = true,
               .tick = entry->checked,
               .length = (int64_t)blob_slice(entry->body).text.size,
               .body = blob_slice(blob_hold(entry->body)),
               .is_complete = true};
    flight_publish(&fill->flight);
}

static bool store_shared(Fill *fill, Entry *entry) {
    Cache *cache = fill_cache(fill);
    bool fits =
        blob_slice(entry->body).text.size <= (size_t)fill->request->route->config->cache.max_object;
    if (!fits || !store_make_room(cache->store, 0))
        return false;
    cache_put_vary_index(cache, fill->request, entry);
    return cache_put(cache, entry);
}

static void go_alone(Fill *fill) {
    fill_drop_claim(fill);
    (fill->only_looks ? disperse : fill_fetch)(fill);
}

/* Without room to store it, each slow reader would pin a whole copy, where a fetch can stream. */
static void use_entry(Fill *fill, Entry *entry) {
    bool is_stored = store_shared(fill, entry);
    if (is_stored || blob_slice(entry->body).text.size <= UNCHECKED_SIZE)
        answer_with(fill, entry, is_stored);
    else
        go_alone(fill);
}

static void take_entry(Fill *fill, const Answer *answer) {
    Entry *entry = answer->entry;
    const Entry *base = fill->base;
    if (entry->flags & ENTRY_IS_VARY_INDEX) {
        store_put(fill_cache(fill)->store, entry);
        disperse(fill);
        return;
    }
    ledger_admit_shared(fill_cache(fill)->ledger, entry, answer->position);
    /* What was fetched while we waited is ours to serve, even if its lifetime ran out meanwhile. */
    bool is_awaited =
        lease_has_waited(fill->lease) && answer->stored_at + 10 * MILLISECOND >= fill->started_at;
    bool is_newer = !base || (entry->id != base->id && entry->born > base->born);
    bool is_fresh = clock_now() < entry_life(entry, fill->request->route).expires;
    if (!entry->purge_state && (is_awaited || (is_fresh && (is_newer || base->purge_state))))
        use_entry(fill, entry);
    else if (fill->only_looks)
        confirm_base(fill);
    else if (is_newer && store_shared(fill, entry))
        disperse(fill); /* The waiters may be able to use it while it is refreshed. */
    else
        lease_look_past_entry(fill->lease);
}

static void take_claim_answer(Fill *fill, const Answer *answer) {
    if (answer->kind == ANSWER_ENTRY) {
        take_entry(fill, answer);
    } else if (answer->kind == ANSWER_MARKER) {
        fill_close(fill, answer->marker,
                   answer->marker.kind == MARKER_HIT_FOR_PASS && !fill->is_personal &&
                       answer->marker.reason != REASON_NO_CACHE);
        disperse(fill);
    } else if (answer->kind == ANSWER_NOTHING) {
        confirm_base(fill);
    } else if (answer->kind == ANSWER_LEASE) {
        fill->has_lease = true;
        if (answer->is_last_try)
            fill->marker.kind = MARKER_RETRY;
        fill_fetch(fill);
    } else if (answer->kind == ANSWER_ALONE) {
        go_alone(fill);
    } else if (lease_has_waited(fill->lease) && fill->flight.news.state == FLIGHT_LOOKING) {
        flight_edit(&fill->flight)->state = FLIGHT_FETCHING;
        flight_publish(&fill->flight);
    }
}

static void take_settlement(Fill *fill, AnswerKind kind) {
    Entry *entry = fill->flight.news.entry;
    if (kind == ANSWER_LOST)
        store_remove(fill_cache(fill)->store, entry);
    else
        fill_store(fill, kind == ANSWER_SETTLED);
    fill_finish(fill);
}

void fill_take_answer(Fill *fill) {
    Answer answer = lease_take_answer(fill->lease);
    if (fill->step == FILL_CLAIMING)
        take_claim_answer(fill, &answer);
    else if (fill->step == FILL_SETTLING && answer.kind)
        take_settlement(fill, answer.kind);
    entry_release(answer.entry);
}
