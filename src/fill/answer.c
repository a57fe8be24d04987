#include "fill/answer.h"

#include "base/log.h"
#include "encoding/coding.h"
#include "fill/commit.h"
#include "policy/lookup.h"
#include "policy/revalidation.h"
#include "policy/storing.h"

enum { HINT_NO_LIFETIME = 1, HINT_IDLE_TTL = 2 };

static bool is_first_hint(const Route *route, unsigned hint) {
    return !(route->hints_given & hint) &&
           !(atomic_fetch_or(&((Route *)route)->hints_given, hint) & hint);
}

static void give_hint(const Route *route, Reason reason) {
    bool is_named = route->section.line != 0;
    const char *name = is_named ? route->section.name.at : "/";
    if (reason == REASON_NO_LIFETIME && is_first_hint(route, HINT_NO_LIFETIME))
        log_warning("the origin states no lifetime for a response, so it is not cached; to cache "
                    "such responses, add \"ttl = 1m\" to [route %s]%s",
                    name, strcmp(name, "/") ? "" : ", or pass --ttl 1m");
    if (reason == REASON_NO_CACHE && route->ttl && is_first_hint(route, HINT_IDLE_TTL))
        log_warning("the origin says no-cache or max-age=0, which overrules the ttl; to go by the "
                    "ttl, add \"ignore_cache_control = on\" to [route %s]",
                    name);
}

static Requester requester_of(const FillOrder *order) {
    if (order->is_personal)
        return REQUESTER_PERSONAL;
    if (order->request->is_admitted)
        return REQUESTER_ADMITTED;
    return order->request->has_credentials ? REQUESTER_KEYED : REQUESTER_ANONYMOUS;
}

static BaseState state_of_base(const FillOrder *order, Time now) {
    if (!order->base)
        return BASE_NONE;
    if (ledger_state(order->worker->cache->ledger, order->base) &
        ~(unsigned)PURGE_STATE_UNCONFIRMED)
        return BASE_PURGED;
    return now < entry_life(order->base, order->request->route).expires ? BASE_FRESH : BASE_STALE;
}

Attempt answer_attempt(const FillOrder *order, const Fetch *fetch) {
    Cache *cache = order->worker->cache;
    Time now = clock_now();
    return (Attempt){
        .requester = requester_of(order),
        .base = state_of_base(order, now),
        .marker = order->marker,
        .is_shared = order_is_shared(order),
        .is_background = order->is_background,
        .has_stale = cache_may_serve_stale(cache, order->base, order->request->route, now),
        .is_known_public = order->is_personal && markers_is_public(cache->markers, order->key),
        .shares_a_quota = fetch->shares_a_quota,
        .retry_after = fetch->retry_after,
        .delay = now - fetch->started_at,
        .now = now};
}

/* GraphQL refuses a token as it reports a failure, and Apollo Server may do so with a 500. Neither
 * an old copy nor a rest for the key must hide that from the token's owner. */
static bool may_refuse_credential(const FillOrder *order, const OriginHead *head) {
    return head->refusal == REASON_GRAPHQL_ERRORS && (head->status == 200 || head->status == 500) &&
           requester_of(order) != REQUESTER_ANONYMOUS;
}

static Head describe(const FillOrder *order, const OriginHead *head, const Verdict *verdict) {
    const CacheRequest *request = order->request;
    bool is_own = order->purpose == FILL_OWN;
    int status = may_refuse_credential(order, head) ? 200 : head->status;
    return (Head){.status = status,
                  .refusal = verdict->refusal,
                  .is_reusable = !verdict->refusal && (verdict->entry->flags & ENTRY_IS_REUSABLE),
                  .answers_part = is_own && (status == 206 || status == 304 || status == 416 ||
                                             request_is(&request->http, "HEAD")),
                  /* Our variants know only gzip, and this client asked for more. */
                  .has_foreign_coding = request->route->compress &&
                                        coding_of(head->fields) == CODING_OTHER &&
                                        (is_own || request_is_signed(request)),
                  .is_too_large = head->length > request->route->config->cache.max_object};
}

static void act(FillOrder *order, Flight *flight, const HeadDecision *decision, Entry *entry,
                const Fields *fields) {
    give_hint(order->request->route,
              decision->marker.kind ? decision->marker.reason : decision->reason);
    if (decision->clears_marker)
        commit_clear_marker(order, flight);
    if (decision->action != HEAD_RELAY) {
        ledger_admit(order->worker->cache->ledger, entry, flight->status.tick, flight->checked);
        commit_move(order, flight, entry);
    } else if (decision->marker.kind == MARKER_HIT_FOR_PASS) {
        commit_move_marker(order, flight, fields, decision->marker.until);
    }
    if (decision->action != HEAD_STORE || decision->marker.kind)
        commit_nothing(order, flight, decision);
}

Reason answer_take_head(FillOrder *order, Flight *flight, const Forward *forward, OriginHead head,
                        Buffer *withheld, FlightStatus *status) {
    bool is_renewal = head.status == 304 && forward->conditions_size;
    if (is_renewal) {
        if (!revalidation_merge(head.fields, order->base))
            return REASON_BAD_RESPONSE;
        head.status = order->base->status;
        head.object_tags = block_get(entry_part(order->base, PART_HIDDEN), TEXT("corral-tags"));
        head.length = (int64_t)blob_slice(order->base->body).text.size;
        flight_replace_body(flight, order->base->body);
    }
    Attempt attempt = answer_attempt(order, &forward->fetch);
    Reason ruled_out = order->purpose == FILL_REPEAT ? REASON_STREAM : head.refusal;
    Verdict verdict =
        intake_judge(&(Intake){order->request, ruled_out, head.status, head.fields, head.length,
                               attempt.now, clock_wall(), attempt.delay, head.object_tags,
                               cache_has_coding_variants(order->worker->cache, order->request)},
                     withheld);
    if (!verdict.entry)
        return REASON_NO_MEMORY;
    Head facts = describe(order, &head, &verdict);
    HeadDecision decision = order->purpose == FILL_REPEAT ? (HeadDecision){HEAD_RELAY, ruled_out}
                                                          : head_decide(&attempt, &facts);
    act(order, flight, &decision, verdict.entry, head.fields);

    bool is_purged = verdict.entry->purge_state & PURGE_STATE_VOID;
    bool has_failed = head.is_error && !may_refuse_credential(order, &head);
    *status = (FlightStatus){
        .progress = {.phase = FLIGHT_ANSWERED,
                     .refusal = decision.reason || !is_purged ? decision.reason : REASON_PURGED,
                     .length = head.length,
                     .is_error = decision.reason == REASON_ORIGIN_ERROR || has_failed,
                     .is_shareable = decision.action != HEAD_RELAY && facts.is_reusable,
                     .is_kept = decision.action == HEAD_STORE,
                     .is_as_sent = order->purpose == FILL_OWN && !forward->conditions_size},
        .tick = flight->status.tick,
        .entry = verdict.entry,
        .source = is_renewal ? SOURCE_REVALIDATION : SOURCE_ORIGIN,
        .is_cacheable = !verdict.refusal,
        .is_refusal = decision.is_refusal,
        .upstream_time = attempt.delay,
        .withheld = buffer_text(withheld)};
    return REASON_NONE;
}
