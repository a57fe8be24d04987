#include "policy/freshness.h"

#include "http/date.h"
#include "http/message.h"

static const Time lifetime_max = INT32_MAX * SECOND;

Directives freshness_directives(const Route *route, const Fields *fields) {
    Directives directives =
        route->ignore_cache_control ? directives_none() : directives_of_response(fields);
    directives.overrides_expires |= route->ignore_cache_control;
    directives.no_transform |= fields_have_item(fields, FIELD_CACHE_CONTROL, TEXT("no-transform"));
    return directives;
}

/* Express sends "public, max-age=0" with every file, even a user's own. Its ETag is the file's size
 * and time, so it may confirm one user's copy to another. */
static bool means_public(const Directives *directives) {
    return directives->is_public &&
           (directives->max_age != 0 || directives->stale_while_revalidate > 0);
}

bool freshness_is_public(const Directives *directives) {
    return means_public(directives) || directives->s_maxage != UNSTATED;
}

/* These answer one request's conditions, or RFC 6585 forbids it. */
static bool status_is_never_stored(int status) {
    return status < 200 || status == 206 || status == 304 || status == 408 || status == 412 ||
           status == 416 || status == 428 || status == 429 || status == 431 || status == 511;
}

static bool status_takes_ttl(int status) {
    return status == 200 || status == 203 || status == 204 || status == 300 || status == 301 ||
           status == 308;
}

static bool status_is_not_found(int status) {
    return status == 404 || status == 410;
}

/* RFC 9110 15.1. */
static bool status_takes_heuristic(int status) {
    return status_takes_ttl(status) || status_is_not_found(status) || status == 405 ||
           status == 414 || status == 501;
}

static Reason find_prohibition(const Route *route, const Arrival *arrival,
                               const Directives *directives) {
    /* RFC 9111 5.2.2.3: must-understand replaces no-store for a cache that knows the status. */
    if (directives->must_understand ? !status_phrase(arrival->status).size : directives->no_store)
        return REASON_NO_STORE;
    if (directives->is_private)
        return REASON_PRIVATE;
    if (fields_have(arrival->fields, FIELD_SET_COOKIE) && !route->strip_set_cookie)
        return REASON_SET_COOKIE;
    if (status_is_never_stored(arrival->status))
        return REASON_STATUS;
    return media_is_stream(arrival->fields) ? REASON_STREAM : REASON_NONE;
}

static Time date_of(const Arrival *arrival) {
    Time date;
    return date_parse(fields_get(arrival->fields, FIELD_DATE), arrival->wall, &date)
               ? date
               : arrival->wall;
}

static bool find_stated_lifetime(const Arrival *arrival, const Directives *directives,
                                 Time *lifetime) {
    if (directives->s_maxage != UNSTATED || directives->max_age != UNSTATED) {
        *lifetime =
            (directives->s_maxage != UNSTATED ? directives->s_maxage : directives->max_age) *
            SECOND;
        return true;
    }
    if (directives->overrides_expires || !fields_have(arrival->fields, FIELD_EXPIRES))
        return false;
    /* RFC 9111 5.3: an Expires that cannot be read is in the past. */
    Time expires;
    bool is_valid = fields_count(arrival->fields, FIELD_EXPIRES) == 1 &&
                    date_parse(fields_get(arrival->fields, FIELD_EXPIRES), arrival->wall, &expires);
    *lifetime = is_valid ? expires - date_of(arrival) : 0;
    return true;
}

static const StatusTtl *find_status_ttl(const Route *route, int status) {
    for (size_t i = 0; i < route->status_ttl.count; i++)
        if (route->status_ttls[i].status == status)
            return &route->status_ttls[i];
    return NULL;
}

static bool find_assumed_lifetime(const Route *route, const Arrival *arrival,
                                  const Directives *directives, Freshness *freshness) {
    int status = arrival->status;
    Time modified;
    const StatusTtl *listed = find_status_ttl(route, status);
    if (listed) {
        freshness->source = listed->ttl ? LIFETIME_OF_POLICY : LIFETIME_OF_ORIGIN;
        freshness->lifetime = listed->ttl;
    } else if (route->ttl && status_takes_ttl(status)) {
        freshness->source = LIFETIME_OF_TTL;
        freshness->lifetime = route->ttl;
    } else if (route->not_found_ttl && status_is_not_found(status)) {
        freshness->source = LIFETIME_OF_NOT_FOUND_TTL;
        freshness->lifetime = route->not_found_ttl;
    } else if (route->heuristic && (status_takes_heuristic(status) || directives->is_public) &&
               date_parse(fields_get(arrival->fields, FIELD_LAST_MODIFIED), arrival->wall,
                          &modified)) {
        freshness->source = LIFETIME_HEURISTIC;
        freshness->lifetime = MIN((date_of(arrival) - modified) / 10, DAY);
    } else if (route->min_ttl && status_takes_ttl(status)) {
        freshness->source = LIFETIME_OF_POLICY;
        freshness->lifetime = route->min_ttl;
    }
    return freshness->source != LIFETIME_OF_ORIGIN;
}

static Time stated_age(const Arrival *arrival) {
    Text lines = fields_get(arrival->fields, FIELD_AGE);
    Text first;
    int64_t seconds = 0;
    if (list_next_item(&lines, &first))
        text_to_number(text_cut(&first, ';'), &seconds);
    return MIN(seconds, INT32_MAX) * SECOND;
}

Time freshness_clock_skew(const Arrival *arrival) {
    const Time tolerance = 30 * SECOND;
    Time skew = arrival->wall - date_of(arrival) - stated_age(arrival);
    bool is_ahead = date_of(arrival) - arrival->wall > tolerance;
    return is_ahead || skew > tolerance + arrival->delay ? skew : 0;
}

static bool is_set_by_route(const Freshness *freshness) {
    return freshness->source != LIFETIME_OF_ORIGIN && freshness->source != LIFETIME_HEURISTIC;
}

/* Both bounds are on the time that is left, so that an Age cannot use them up. */
static void bound_lifetime(const Route *route, const Directives *directives, int status,
                           Freshness *freshness) {
    bool is_routes = is_set_by_route(freshness);
    if (route->max_ttl && !is_routes)
        freshness->lifetime = MIN(freshness->lifetime, freshness->age + route->max_ttl);
    if (!route->min_ttl || !status_takes_ttl(status) || (is_routes && freshness->lifetime))
        return;
    /* "s-maxage=0" was no leave to share. */
    freshness->is_public = means_public(directives) || directives->s_maxage > 0;
    freshness->lifetime = MAX(freshness->lifetime, freshness->age + route->min_ttl);
    if (is_routes)
        freshness->source = LIFETIME_OF_POLICY;
}

static void set_stale_windows(const Directives *directives, Freshness *freshness) {
    bool forbidden =
        directives->no_cache || directives->must_revalidate || directives->proxy_revalidate;
    /* s-maxage implies proxy-revalidate, but an origin that names a window beside it means it. */
    int32_t unstated = directives->s_maxage != UNSTATED || !freshness->lifetime ? 0 : UNSTATED;
    freshness->stale_while_revalidate =
        forbidden ? 0 : MAX(directives->stale_while_revalidate, unstated);
    freshness->stale_if_error = forbidden ? 0 : MAX(directives->stale_if_error, unstated);
}

Freshness freshness_judge(const Route *route, const Arrival *arrival,
                          const Directives *directives) {
    Freshness freshness = {.refusal = find_prohibition(route, arrival, directives)};
    if (freshness.refusal)
        return freshness;
    if (!find_stated_lifetime(arrival, directives, &freshness.lifetime) &&
        !find_assumed_lifetime(route, arrival, directives, &freshness) &&
        !(directives->no_cache && status_takes_ttl(arrival->status))) {
        freshness.refusal = status_takes_ttl(arrival->status) ? REASON_NO_LIFETIME : REASON_STATUS;
        return freshness;
    }
    freshness.lifetime = directives->no_cache ? 0 : MAX(0, MIN(freshness.lifetime, lifetime_max));
    /* A route's lifetime runs from arrival, so that an origin slower than it is still cached. An
     * origin's is shortened by Age, but not by Date (RFC 9111 4.2.3), whose clock may be wrong. */
    freshness.age = is_set_by_route(&freshness) ? 0 : stated_age(arrival) + arrival->delay;
    freshness.is_public = freshness_is_public(directives);
    bound_lifetime(route, directives, arrival->status, &freshness);
    set_stale_windows(directives, &freshness);
    bool can_revalidate = arrival->fields->present & (FIELD_BIT(ETAG) | FIELD_BIT(LAST_MODIFIED));
    if (!freshness.lifetime && !can_revalidate && !freshness.stale_while_revalidate &&
        !freshness.stale_if_error)
        freshness.refusal = REASON_NO_CACHE;
    return freshness;
}

Time freshness_retry_after(const Fields *fields, Time wall) {
    Text value = fields_get(fields, FIELD_RETRY_AFTER);
    int64_t seconds;
    Time date;
    if (text_to_number(value, &seconds))
        return MIN(seconds, INT32_MAX) * SECOND;
    return date_parse(value, wall, &date) ? MAX(0, date - wall) : 0;
}
