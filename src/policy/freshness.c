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

static Reason find_prohibition(const Arrival *arrival, const Directives *directives) {
    /* RFC 9111 5.2.2.3: must-understand replaces no-store for a cache that knows the status. */
    if (directives->must_understand ? !status_phrase(arrival->status).size : directives->no_store)
        return REASON_NO_STORE;
    if (directives->is_private)
        return REASON_PRIVATE;
    if (fields_have(arrival->fields, FIELD_SET_COOKIE))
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

static bool find_assumed_lifetime(const Route *route, const Arrival *arrival,
                                  const Directives *directives, Freshness *freshness) {
    int status = arrival->status;
    Time modified;
    if (route->ttl && status_takes_ttl(status)) {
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
    }
    return freshness->source != LIFETIME_OF_ORIGIN;
}

/* RFC 9111 4.2.3. Date is cut to whole seconds, which must not cost a short lifetime one of them.
 */
static Time age_on_arrival(const Arrival *arrival) {
    Text lines = fields_get(arrival->fields, FIELD_AGE);
    Text first;
    int64_t seconds = 0;
    if (list_next_item(&lines, &first))
        text_to_number(text_cut(&first, ';'), &seconds);
    Time stated = MIN(seconds, INT32_MAX) * SECOND + arrival->delay;
    Time apparent = arrival->wall - date_of(arrival) - SECOND;
    return MAX(stated, MIN(apparent, lifetime_max));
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
    Freshness freshness = {.refusal = find_prohibition(arrival, directives)};
    if (freshness.refusal)
        return freshness;
    if (!find_stated_lifetime(arrival, directives, &freshness.lifetime) &&
        !find_assumed_lifetime(route, arrival, directives, &freshness) &&
        !(directives->no_cache && status_takes_ttl(arrival->status))) {
        freshness.refusal = status_takes_ttl(arrival->status) ? REASON_NO_LIFETIME : REASON_STATUS;
        return freshness;
    }
    freshness.lifetime = directives->no_cache ? 0 : MAX(0, MIN(freshness.lifetime, lifetime_max));
    /* A route's lifetime runs from arrival, so that an origin slower than it is still cached. */
    bool is_ours =
        freshness.source == LIFETIME_OF_TTL || freshness.source == LIFETIME_OF_NOT_FOUND_TTL;
    freshness.age = is_ours ? 0 : age_on_arrival(arrival);
    freshness.is_public = directives->is_public || directives->s_maxage != UNSTATED;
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
