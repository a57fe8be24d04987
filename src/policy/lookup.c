#include "policy/lookup.h"

#include "http/conditional.h"
#include "policy/waiter.h"

static bool demands_revalidation(const CacheRequest *request, const Lookup *lookup, Time now) {
    Directives wishes = directives_of_request(&request->http.fields);
    return wishes.no_cache ||
           (wishes.max_age != UNSTATED && now - lookup->entry->born > wishes.max_age * SECOND) ||
           (wishes.min_fresh != UNSTATED && lookup->life.expires - now < wishes.min_fresh * SECOND);
}

bool lookup_is_hit(const CacheRequest *request, const Lookup *lookup, bool has_waited, Time now) {
    if (lookup->use == USE_NONE || lookup->use == USE_AFTER_REVALIDATION)
        return false;
    return has_waited || !request->route->allow_client_no_cache ||
           !demands_revalidation(request, lookup, now);
}

static bool is_signature(const Field *field) {
    Text rest = field->value;
    if (text_like(field->name, TEXT("authorization")))
        return text_has(rest, ' ') &&
               !text_like_any(text_cut(&rest, ' '), "bearer basic token jwt apikey api-key key");
    return text_contains_like(field->name, TEXT("sign")) ||
           text_contains_like(field->name, TEXT("hmac")) || text_like(field->name, TEXT("dpop"));
}

bool request_is_signed(const CacheRequest *request) {
    if (!request->has_credentials || request->is_admitted)
        return false;
    FIELDS_EACH (field, &request->http.fields)
        if (is_signature(field))
            return true;
    return request->has_url_secret && (text_contains_like(request->target, TEXT("sig")) ||
                                       text_contains_like(request->target, TEXT("hmac")));
}

bool request_must_go_as_sent(const CacheRequest *request) {
    if (request_is(&request->http, "HEAD"))
        return request->has_credentials && !request->is_admitted;
    return (request->http.fields.present & conditional_fields) && request_is_signed(request);
}

static MissDecision decide_in_background(const Miss *miss) {
    MarkerKind kind = miss->marker.kind;
    if (kind == MARKER_HIT_FOR_PASS || kind == MARKER_BACK_OFF)
        return (MissDecision){MISS_FAIL,
                              miss->marker.reason ? miss->marker.reason : REASON_BACKING_OFF};
    if (miss->rounds >= ROUNDS_MAX || miss->is_draining)
        return (MissDecision){MISS_FAIL, REASON_OVERLOADED};
    return (MissDecision){MISS_JOIN};
}

static bool is_sharing_futile(const Miss *miss) {
    return miss->marker.kind == MARKER_HIT_FOR_PASS || miss->is_for_others ||
           miss->rounds >= ROUNDS_MAX || miss->refusals >= REFUSALS_MAX ||
           (miss->may_be_personal && miss->waited >= PATIENCE_TIME) ||
           (miss->marker.kind == MARKER_UNSHARED && miss->wants_part);
}

MissDecision miss_decide(const Miss *miss) {
    if (!miss->has_client)
        return decide_in_background(miss);
    if (miss->has_entry && (miss->bypass || miss->marker.kind == MARKER_BACK_OFF))
        return (MissDecision){MISS_SERVE};
    if (miss->bypass == REASON_ONLY_IF_CACHED)
        return (MissDecision){MISS_FAIL, REASON_ONLY_IF_CACHED, 504};
    if (miss->bypass)
        return (MissDecision){MISS_PASS, miss->bypass};
    if (miss->marker.kind == MARKER_BACK_OFF && !miss->wants_revalidation)
        return (MissDecision){MISS_FAIL, REASON_BACKING_OFF, miss->marker.status};
    if (miss->wants_revalidation || miss->must_go_as_sent || is_sharing_futile(miss))
        return (MissDecision){MISS_FETCH_ALONE};
    return (MissDecision){MISS_JOIN};
}
