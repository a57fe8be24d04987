#include "policy/head.h"

#include "http/message.h"

static const Time hit_for_pass_time = 10 * SECOND;
static const Time back_off_time = SECOND;
static const Time longest_back_off = MINUTE;

int failure_status(Reason failure) {
    if (failure == REASON_ORIGIN_TIMEOUT)
        return 504;
    return failure == REASON_UNREACHABLE || failure == REASON_BAD_RESPONSE ? 502 : 503;
}

bool failure_is_ours(Reason failure) {
    return failure_status(failure) == 503;
}

static Marker marker_for(const Attempt *attempt, MarkerKind kind, Reason reason, int status,
                         Time time) {
    return (Marker){kind, reason, status, attempt->now + time};
}

/* A second try is pointless if the origin has named a time, or if everyone can have the old copy.
 * One user's failure is no reason to refuse the next, unless they are known to get the same. */
Marker failure_marker(const Attempt *attempt, int status, Reason reason) {
    Time retry_after = MIN(attempt->retry_after, longest_back_off);
    if (!attempt->is_shared)
        return (Marker){0};
    if (attempt->marker.kind != MARKER_RETRY && !retry_after && !attempt->has_stale)
        return marker_for(attempt, MARKER_RETRY, reason, status, back_off_time);
    if (attempt->requester == REQUESTER_PERSONAL && !attempt->is_known_public)
        return marker_for(attempt, MARKER_HIT_FOR_PASS, reason, status, back_off_time);
    return marker_for(attempt, MARKER_BACK_OFF, reason, status, MAX(back_off_time, retry_after));
}

/* It outlasts the next few fetches, so that the clients of a long poll never queue. */
static Marker hit_for_pass(const Attempt *attempt, Reason reason, int status) {
    return marker_for(attempt, MARKER_HIT_FOR_PASS, reason, status,
                      MAX(hit_for_pass_time, 3 * attempt->delay));
}

bool marker_tells_of_unshareable(Marker marker) {
    return marker.status >= 200 && marker.status < 400 && marker.reason != REASON_GRAPHQL_ERRORS;
}

bool marker_recalls_private_answer(Marker marker) {
    return marker.kind == MARKER_NOTHING_CACHED && marker.status == 200 &&
           (marker.reason == REASON_PRIVATE || marker.reason == REASON_NO_STORE ||
            marker.reason == REASON_CREDENTIALS || marker.reason == REASON_NO_LIFETIME);
}

static bool is_denial(int status) {
    return status == 401 || status == 403;
}

static bool is_gone(int status) {
    return status == 404 || status == 410;
}

/* The origin would have answered another request for this key just as well. */
static HeadDecision refuse_one(const Attempt *attempt, int status, Reason reason) {
    return (HeadDecision){HEAD_RELAY, reason, .is_refusal = true,
                          .drops_base = attempt->base == BASE_PURGED && status != 429};
}

/* A refresh borrows one client's headers, and the origin may have refused just that client. */
static bool has_spoiled_refresh(const Attempt *attempt, int status) {
    return attempt->is_background && attempt->base == BASE_FRESH && status / 100 == 4 &&
           !is_gone(status) && !(attempt->requester == REQUESTER_KEYED && is_denial(status));
}

static HeadDecision decide_unstorable(const Attempt *attempt, const Head *head) {
    bool may_be_one_off = head->status / 100 == 4 || head->refusal == REASON_GRAPHQL_ERRORS;
    /* It may be this one client's fault, so another gets a try before anyone concludes. */
    bool is_doubtful =
        may_be_one_off && (!attempt->is_shared || attempt->marker.kind != MARKER_RETRY);
    bool speaks_for_all = attempt->requester != REQUESTER_PERSONAL &&
                          (!is_doubtful || is_gone(head->status) ||
                           (attempt->requester == REQUESTER_KEYED && is_denial(head->status)));
    HeadDecision decision = {HEAD_RELAY, head->refusal};
    decision.drops_base =
        head->refusal != REASON_GRAPHQL_ERRORS && (speaks_for_all || attempt->base == BASE_PURGED);
    if (attempt->is_shared && is_doubtful &&
        (head->refusal == REASON_STATUS || head->refusal == REASON_GRAPHQL_ERRORS))
        decision.marker =
            marker_for(attempt, MARKER_RETRY, head->refusal, head->status, back_off_time);
    else if (attempt->is_shared || attempt->marker.kind == MARKER_HIT_FOR_PASS)
        decision.marker = hit_for_pass(attempt, head->refusal, head->status);
    return decision;
}

/* It cannot be stored, for how it was asked; but it may show that the key's next answer can be. */
static HeadDecision decide_as_sent(const Attempt *attempt, const Head *head) {
    Reason known = attempt->marker.reason;
    if (head->refusal && (head->refusal != REASON_STATUS || !known))
        return (HeadDecision){HEAD_RELAY, head->refusal};
    return (HeadDecision){HEAD_RELAY, known ? known : REASON_AS_SENT,
                          .clears_marker =
                              head->is_reusable && attempt->marker.kind != MARKER_UNSHARED};
}

/* Lack of memory says nothing about the key. */
HeadDecision head_decide_stream(const Attempt *attempt, Reason reason) {
    HeadDecision decision = {HEAD_STREAM, reason};
    decision.drops_base = reason == REASON_TOO_LARGE && attempt->requester != REQUESTER_PERSONAL;
    if (reason != REASON_NO_MEMORY)
        decision.marker = marker_for(attempt, MARKER_UNSHARED, reason, 0, hit_for_pass_time);
    return decision;
}

static HeadDecision decide_storable(const Attempt *attempt, const Head *head) {
    HeadDecision decision = head->is_too_large
                                ? head_decide_stream(attempt, REASON_TOO_LARGE)
                                : (HeadDecision){HEAD_STORE, .clears_marker = head->is_reusable};
    if (!head->is_reusable)
        decision.marker = hit_for_pass(attempt, REASON_NO_CACHE, head->status);
    return decision;
}

HeadDecision head_decide(const Attempt *attempt, const Head *head) {
    int status = head->status;
    if (status == 429 && !attempt->shares_a_quota)
        return refuse_one(attempt, status, REASON_ORIGIN_ERROR);
    /* A failure with a lifetime may be stored, but not over a copy that can still be served. */
    if (status_is_failure(status) && (head->refusal || attempt->has_stale))
        return (HeadDecision){HEAD_RELAY, REASON_ORIGIN_ERROR,
                              failure_marker(attempt, status, REASON_ORIGIN_ERROR)};
    if ((attempt->requester == REQUESTER_ADMITTED && is_denial(status)) ||
        has_spoiled_refresh(attempt, status))
        return refuse_one(attempt, status, REASON_STATUS);
    if (head->answers_part || (head->has_foreign_coding && !head->refusal))
        return decide_as_sent(attempt, head);
    return head->refusal ? decide_unstorable(attempt, head) : decide_storable(attempt, head);
}
