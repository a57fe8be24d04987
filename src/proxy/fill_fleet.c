/* A fill's first step, and its last: what Redis has, and whether the lease held. */
#include "proxy/fill_state.h"

static const unsigned unproven = STANDING_DOUBTED | STANDING_UNPROVEN;

static void disperse(Fill *fill) {
    fill_finish(fill);
    flight_edit(&fill->flight)->state = FLIGHT_DISPERSED;
    flight_publish(&fill->flight);
}

bool fill_claim(Fill *fill, const Entry *overtaken) {
    Fleet *fleet = fill->worker->proxy->fleet;
    if (fleet_is_sharing(fleet)) {
        const Entry *base = fill->base;
        ClaimOrder order = {.purpose = fill->only_looks ? CLAIM_TO_LOOK : CLAIM_TO_FETCH,
                            .key = fill->key,
                            .ask_key = fill->ask->key,
                            .url = buffer_text(&fill->url),
                            /* Redis may be able to vouch for a copy that we cannot. */
                            .known_id = base && !(base->standing & unproven) ? base->id : 0,
                            .purged = purges_last_number(fill_cache(fill)->purges,
                                                         buffer_text(&fill->url), overtaken),
                            .is_personal = fill->is_personal};
        /* Nobody reads this until the fetch has begun. */
        fill->claim = claim_start(fleet, &order, &fill->task);
    }
    if (!fill->claim && fill->only_looks)
        disperse(fill);
    return fill->claim || fill->only_looks;
}

static void confirm_base(Fill *fill) {
    if (fill->base)
        fill->base->standing &= (uint8_t)~STANDING_UNCONFIRMED;
    disperse(fill);
}

static void answer_with(Fill *fill, Entry *entry, bool is_stored) {
    bool has_waited = claim_has_waited(fill->claim);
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
        blob_slice(entry->body).text.size <= (size_t)fill->ask->route->config->cache.max_object;
    if (!fits || !store_make_room(cache->store, 0))
        return false;
    cache_list_vary(cache, fill->ask, entry);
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
    if (entry->flags & ENTRY_IS_SIGNPOST) {
        store_put(fill_cache(fill)->store, entry);
        disperse(fill);
        return;
    }
    purges_admit_shared(fill_cache(fill)->purges, entry, answer->position);
    /* What was fetched while we waited is ours to serve, even if its lifetime ran out meanwhile. */
    bool is_awaited =
        claim_has_waited(fill->claim) && answer->stored_at + 10 * MILLISECOND >= fill->started_at;
    bool is_newer = !base || (entry->id != base->id && entry->born > base->born);
    bool is_fresh = clock_now() < entry_life(entry, fill->ask->route).expires;
    if (!entry->standing && (is_awaited || (is_fresh && (is_newer || base->standing))))
        use_entry(fill, entry);
    else if (fill->only_looks)
        confirm_base(fill);
    else if (is_newer && store_shared(fill, entry))
        disperse(fill); /* The waiters may be able to use it while it is refreshed. */
    else
        claim_look_past_entry(fill->claim);
}

static void take_claim_answer(Fill *fill, const Answer *answer) {
    if (answer->kind == ANSWER_ENTRY) {
        take_entry(fill, answer);
    } else if (answer->kind == ANSWER_NOTE) {
        fill_close(fill, answer->note,
                   answer->note.kind == NOTE_PASS && !fill->is_personal &&
                       answer->note.reason != REASON_NO_CACHE);
        disperse(fill);
    } else if (answer->kind == ANSWER_NOTHING) {
        confirm_base(fill);
    } else if (answer->kind == ANSWER_LEASE) {
        fill->has_lease = true;
        if (answer->is_last_try)
            fill->note.kind = NOTE_TRIED;
        fill_fetch(fill);
    } else if (answer->kind == ANSWER_ALONE) {
        go_alone(fill);
    } else if (claim_has_waited(fill->claim) && fill->flight.news.state == FLIGHT_LOOKING) {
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
    Answer answer = claim_take_answer(fill->claim);
    if (fill->step == FILL_CLAIMING)
        take_claim_answer(fill, &answer);
    else if (fill->step == FILL_SETTLING && answer.kind)
        take_settlement(fill, answer.kind);
    entry_release(answer.entry);
}
