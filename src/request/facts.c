#include "request/facts.h"

#include "http/conditional.h"
#include "worker/encoder.h"

/* A check's verdict only grows old. It held when the request came, which is all that it says. */
bool facts_has_lapsed(const CacheRequest *request, Time now) {
    return request->is_admitted && now >= request->admitted_until &&
           !request->route->auth->check_url.size;
}

bool facts_may_serve_stale(const Client *client, const Journey *journey, Time now) {
    return !facts_has_lapsed(client->request, now) &&
           cache_may_serve_stale(client->worker->cache, journey->stale, client->request->route,
                                 now);
}

/* What is stored was proved harmless by a request with the same key, so only a miss is examined. */
static Reason find_late_bypass(const CacheRequest *request) {
    Directives wishes = directives_of_request(&request->http.fields);
    if (wishes.only_if_cached)
        return REASON_ONLY_IF_CACHED;
    Reason unproven = cache_request_examine(request);
    if (unproven)
        return unproven;
    return wishes.no_store ? REASON_REQUEST_NO_STORE : REASON_NONE;
}

Miss facts_of_miss(const Client *client, const Journey *journey, const Lookup *lookup, bool is_hit,
                   Time now) {
    const CacheRequest *request = client->request;
    Markers *markers = client->worker->cache->markers;
    bool is_first = client->stream && !journey->rounds;
    return (Miss){.bypass = is_first ? find_late_bypass(request) : REASON_NONE,
                  .marker = markers_get(markers, lookup->key, lookup->is_personal, now),
                  .rounds = journey->rounds,
                  .refusals = journey->refusals,
                  .waited = journey->rounds ? now - journey->missed_at : 0,
                  .has_client = client->stream != NULL,
                  .has_entry = is_hit,
                  .is_for_others = lookup->is_for_others,
                  .may_be_personal = lookup->is_personal && !lookup->entry &&
                                     !markers_is_public(markers, lookup->key),
                  .wants_part = (request->http.fields.present & conditional_fields) ||
                                request_is(&request->http, "HEAD"),
                  .wants_revalidation =
                      is_first && !is_hit && lookup->entry && lookup->use != USE_AFTER_REVALIDATION,
                  .must_go_as_sent = request_must_go_as_sent(request),
                  .is_draining = client->worker->server.is_draining};
}

const char *facts_forward(const Miss *miss, const Lookup *lookup) {
    if (lookup->entry)
        return miss->wants_revalidation ? "request" : "stale";
    if (!lookup->has_variants || lookup->occupant)
        return "uri-miss";
    return lookup->may_be_purged ? "miss" : "vary-miss";
}

static RangeWish range_wish(const Request *request, const FlightStatus *status) {
    if (!fields_have(&request->fields, FIELD_RANGE) || status->entry->status != 200 ||
        status->progress.is_as_sent)
        return RANGE_NONE;
    return text_like(fields_get(&request->fields, FIELD_RANGE), TEXT("bytes=0-")) ? RANGE_ALL
                                                                                  : RANGE_PART;
}

static bool is_new_enough(const Client *client, const Journey *journey,
                          const FlightStatus *status) {
    if (status->source == SOURCE_HAND_OVER)
        return journey->log_number <= status->log_number;
    return journey->tick <= status->tick ||
           !(ledger_state(client->worker->cache->ledger, status->entry) & PURGE_STATES_UNUSABLE);
}

Waiting facts_of_waiter(const Client *client, const Journey *journey, const Waiter *waiter,
                        const FlightStatus *status) {
    const CacheRequest *request = client->request;
    Waiting waiting = {.is_leader = waiter->is_leader && status->source < SOURCE_REDIS,
                       .has_stale =
                           journey->stale && facts_may_serve_stale(client, journey, clock_now()),
                       .is_impatient = journey->is_impatient,
                       .may_be_personal = journey->may_be_personal,
                       .was_unshareable = journey->was_unshareable};
    if (!status->entry)
        return waiting;
    waiting.needs_decoding =
        entry_needs_decoding(status->entry, request) && !status->progress.is_as_sent;
    waiting.range = range_wish(&request->http, status);
    if (status->progress.is_shareable && (!waiting.is_leader || !client->stream)) {
        waiting.is_variant = cache_entry_is_variant(status->entry, request);
        waiting.is_allowed =
            cache_entry_allows(status->entry, request) && !facts_has_lapsed(request, clock_now());
        waiting.is_new_enough = is_new_enough(client, journey, status);
    }
    return waiting;
}

/* An origin may name its gzip and its plain body differently, and only the plain name is sure to
 * work in a write. So a plain copy that has a name is replaced by another. A range is of the plain
 * body. */
static bool asks_for_gzip(const CacheRequest *request, const Entry *base) {
    return request->accepts_gzip && !fields_have(&request->http.fields, FIELD_RANGE) &&
           !(base && (base->flags & ENTRY_HAS_VALIDATOR) &&
             !block_get(entry_part(base, PART_CODING), TEXT("content-encoding")).size);
}

FillOrder facts_order(Client *client, const Lookup *lookup, FillPurpose purpose, Marker marker) {
    /* Another request's variant is only borrowed, and is not this one's to replace. */
    Entry *base = lookup->entry == lookup->occupant ? lookup->entry : NULL;
    return (FillOrder){.worker = client->worker,
                       .request = client->request,
                       .purpose = purpose,
                       .key = lookup->key,
                       .base = base,
                       .occupant = lookup->occupant,
                       .marker = marker,
                       .is_personal = lookup->is_personal,
                       .has_variants = lookup->has_variants,
                       .is_background = !client->stream,
                       .asks_for_gzip = asks_for_gzip(client->request, base),
                       .request_id = client_request_id(client),
                       .old_fetch_time = lookup->occupant ? lookup->occupant->fetch_time : 0,
                       .began_at = clock_now()};
}
