/* The origin's head has come. It decides who may have the response, and what the key's next
 * requests should do. */
#include "proxy/fill_state.h"

#include "base/log.h"
#include "encoding/coding.h"
#include "observe/ranking.h"
#include "policy/revalidation.h"
#include "policy/storing.h"
#include "proxy/states.h"
#include "route/mapping.h"

static const Time pass_time = 10 * SECOND;
static const Time rest_time = SECOND;
static const Time longest_rest = MINUTE;
/* A client that obeys "Retry-After: 1" is back by then. */
static const Time return_time = 2 * SECOND;

static Marker note_for(MarkerKind kind, Reason reason, int status, Time time) {
    return (Marker){kind, reason, status, clock_now() + time};
}

/* A second try is pointless if the origin has named a time, or if everyone can have the old copy.
 * A failure of a request with credentials is no reason to refuse anyone else. */
Marker fill_note_failure(const Fill *fill, int status, Reason reason) {
    Time retry_after = MIN(fill->fetch.retry_after, longest_rest);
    bool is_final =
        fill->marker.kind == MARKER_RETRY || retry_after ||
        cache_may_serve_stale(fill_cache(fill), fill->base, fill->request->route, clock_now());
    if (!is_final)
        return note_for(MARKER_RETRY, reason, status, rest_time);
    if (fill->is_personal)
        return note_for(MARKER_HIT_FOR_PASS, reason, status, rest_time);
    return note_for(MARKER_BACK_OFF, reason, status, MAX(rest_time, retry_after));
}

void fill_note_if_fruitless(const Fill *fill) {
    const Route *route = fill->request->route;
    const News *news = &fill->flight.news;
    Markers *markers = fill_cache(fill)->markers;
    if (route->on_miss != ON_MISS_RETRY || !fill->is_shared || !fill->fetch.started_at)
        return;
    Time now = clock_now();
    bool will_be_found =
        fill->is_stored && entry_life(news->entry, route).while_revalidating > now + return_time;
    /* The note has run out already, so that its reason is all that counts. */
    if (!will_be_found && !markers_get(markers, fill->key, fill->is_personal, now).reason)
        markers_set(markers, fill->key, fill->is_personal,
                    note_for(MARKER_RETRY, news->refusal ? news->refusal : REASON_NO_CACHE, 0, 0));
}

static void explain_missing_lifetime(const Route *route) {
    if (!(atomic_fetch_or(&((Route *)route)->hints_given, 1) & 1))
        log_warning("the origin states no lifetime for a response, so it is not cached; to cache "
                    "such responses, add "
                    "\"ttl = 1m\" to [route %s]%s",
                    route->prefix.size ? route->section.name.at : "/",
                    route->prefix.size > 1 || route->host.size ? "" : ", or pass --ttl 1m");
}

static void explain_idle_ttl(const Route *route) {
    if (route->ttl && !(atomic_fetch_or(&((Route *)route)->hints_given, 2) & 2))
        log_warning(
            "the origin says no-cache or max-age=0, which overrules the ttl; to go by the ttl, add "
            "\"ignore_cache_control = on\" to [route %s]",
            route->section.name.at);
}

/* An answer to one request's Range or conditions says nothing about the key. */
static bool speaks_for_key(const Fill *fill, int status) {
    return !fill->bypass && (fill->is_shared || (status != 206 && status != 304 && status != 416 &&
                                                 !request_is(&fill->request->http, "HEAD")));
}

/* A refresh borrows one client's headers, and the origin may have refused just that client. */
static bool has_spoiled_refresh(const Fill *fill, int status) {
    return fill->is_background && status / 100 == 4 && status != 404 && status != 410 &&
           !status_is_failure(status) && fill->base && !fill->base->purge_state &&
           clock_now() < entry_life(fill->base, fill->request->route).expires;
}

static void close_unshared(Fill *fill, int status, Reason refusal) {
    bool is_gone = status == 404 || status == 410;
    /* It may be this one client's fault, so another gets a try before anyone concludes. */
    bool is_doubtful = status / 100 == 4 && (!fill->is_shared || fill->marker.kind != MARKER_RETRY);
    bool drops_entry = !fill->is_personal && (is_gone || !is_doubtful);
    if (refusal == REASON_NO_LIFETIME)
        explain_missing_lifetime(fill->request->route);
    if (refusal == REASON_NO_CACHE)
        explain_idle_ttl(fill->request->route);
    if (refusal == REASON_ORIGIN_ERROR)
        fill_close(fill, fill->is_shared ? fill_note_failure(fill, status, refusal) : (Marker){0},
                   false);
    else if (fill->is_shared && is_doubtful && refusal == REASON_STATUS)
        fill_close(fill, note_for(MARKER_RETRY, refusal, status, rest_time), drops_entry);
    else if (fill->is_shared || fill->marker.kind == MARKER_HIT_FOR_PASS)
        fill_close(fill, note_for(MARKER_HIT_FOR_PASS, refusal, status, pass_time), drops_entry);
    else
        fill_close(fill, (Marker){0}, drops_entry);
}

static void forget_note(Fill *fill) {
    Fleet *fleet = fill->worker->proxy->fleet;
    if (!fill->marker.kind && !fill->marker.reason)
        return;
    markers_set(fill_cache(fill)->markers, fill->key, fill->is_personal, (Marker){0});
    LeaseOrder order = {LEASE_TO_CLEAR_MARKER, fill->key, .url = buffer_text(&fill->url),
                        .is_personal = fill->is_personal};
    if (!fill->is_shared && fleet_is_sharing(fleet))
        lease_release(lease_start(fleet, &order, NULL));
}

/* The flight moves to its variant's key. Waiters for other variants can then start theirs at once,
 * here and across the fleet, while later ones for this variant still find it. */
static void move_to_variant(Fill *fill, Entry *entry) {
    Flights *flights = fill->worker->proxy->flights;
    bool moves = !key_equal(entry->node.key, fill->key);
    if (!moves && !entry_part(entry, PART_VARY).size)
        return;
    if (moves && fill->has_lease)
        lease_move(fill->lease, entry);
    pthread_mutex_lock(&flights->lock);
    cache_put_vary_index(fill_cache(fill), fill->request, entry);
    if (moves && fill->flight.is_listed)
        flights_list(flights, &fill->flight, entry->node.key);
    pthread_mutex_unlock(&flights->lock);
    fill->key = entry->node.key;
}

static void accept_cacheable(Fill *fill, Entry *entry) {
    ledger_admit(fill_cache(fill)->ledger, entry, fill->flight.news.tick, fill->checked);
    if (entry->flags & ENTRY_IS_REUSABLE)
        forget_note(fill);
    else
        explain_idle_ttl(fill->request->route);
    move_to_variant(fill, entry);
    if (!(entry->flags & ENTRY_IS_REUSABLE))
        fill_close(fill, note_for(MARKER_HIT_FOR_PASS, REASON_NO_CACHE, entry->status, pass_time),
                   false);
}

static Reason find_refusal(Fill *fill, const Verdict *verdict, const Fields *fields) {
    int status = verdict->entry->status;
    /* A failure with a lifetime may be stored, but not over a copy that can still be served. */
    if (!fill->bypass && status_is_failure(status) &&
        (verdict->refusal ||
         cache_may_serve_stale(fill_cache(fill), fill->base, fill->request->route, clock_now())))
        return REASON_ORIGIN_ERROR;
    if (verdict->refusal)
        return verdict->refusal == REASON_STATUS && !fill->is_shared && fill->marker.reason &&
                       !speaks_for_key(fill, status)
                   ? fill->marker.reason
                   : verdict->refusal;
    /* Our variants know only gzip, and this client asked for more. A HEAD has no body to store. */
    bool has_foreign_coding = fill->request->route->compress && coding_of(fields) == CODING_OTHER;
    if (!fill->is_shared && (has_foreign_coding || !speaks_for_key(fill, status))) {
        if (verdict->entry->flags & ENTRY_IS_REUSABLE && fill->marker.reason != REASON_TOO_LARGE)
            forget_note(fill);
        return fill->marker.reason ? fill->marker.reason : REASON_VARY;
    }
    return REASON_NONE;
}

static void publish(Fill *fill, const Verdict *verdict, Reason refusal, int64_t length,
                    bool is_revalidated) {
    News *news = flight_edit(&fill->flight);
    news->state = FLIGHT_ANSWERED;
    news->entry = verdict->entry;
    news->source = is_revalidated ? SOURCE_REVALIDATION : SOURCE_ORIGIN;
    news->refusal = refusal                                          ? refusal
                    : verdict->entry->purge_state & PURGE_STATE_VOID ? REASON_PURGED
                                                                     : REASON_NONE;
    news->is_cacheable = !verdict->refusal;
    news->is_shareable = !refusal && (verdict->entry->flags & ENTRY_IS_REUSABLE);
    news->is_kept = !refusal;
    news->is_as_sent = !fill->is_shared && !fill->revalidates;
    news->upstream_time = clock_now() - fill->fetch.started_at;
    news->length = length;
    news->withheld = buffer_text(&fill->withheld);
    if (is_revalidated)
        news->body = blob_slice(blob_hold(fill->base->body));
    flight_publish(&fill->flight);
}

static void judge_head(Fill *fill, int status, Fields *fields, int64_t length) {
    Time now = clock_now();
    bool is_revalidated = status == 304 && fill->revalidates;
    if (is_revalidated && !intake_merge(fields, fill->base)) {
        fill_fail(fill, REASON_BAD_RESPONSE);
        return;
    }
    if (is_revalidated) {
        status = fill->base->status;
        length = (int64_t)blob_slice(fill->base->body).text.size;
    }
    Intake intake = {fill->request, fill->bypass, status,       fields,
                     length,        now,          clock_wall(), now - fill->fetch.started_at};
    Verdict verdict = intake_judge(&intake, &fill->withheld);
    if (!verdict.entry) {
        fill_fail(fill, REASON_NO_MEMORY);
        return;
    }
    observer_record_fetch(fill->worker->observer, fill->request, intake.delay, now);
    bool is_spoiled = has_spoiled_refresh(fill, status);
    Reason refusal = is_spoiled ? REASON_STATUS : find_refusal(fill, &verdict, fields);
    bool is_too_large = !refusal && length > fill->request->route->config->cache.max_object;
    if (!refusal)
        accept_cacheable(fill, verdict.entry);
    else if (is_spoiled)
        fill_close(fill, (Marker){0}, false);
    else if (speaks_for_key(fill, status) && (verdict.refusal || refusal == REASON_ORIGIN_ERROR))
        close_unshared(fill, status, refusal);
    if (status == 101 || media_is_stream(fields))
        fetch_give_up_slots(&fill->fetch);
    /* Waiters on other threads must not be told, even briefly, that it is being stored. */
    flight_set_held(&fill->flight, is_too_large || fill->is_purging);
    publish(fill, &verdict, refusal, length, is_revalidated);
    if (is_too_large) {
        fill_become_stream(fill, REASON_TOO_LARGE);
        flight_set_held(&fill->flight, false);
    } else if (refusal) {
        task_post(&fill->task);
    }
}

void fill_on_head(void *owner, int status, Fields *fields, int64_t length) {
    Fill *fill = owner;
    BUFFER_ON_STACK(locations, 512);
    if (fill->step != FILL_FETCHING)
        return;
    fill_purge_after_write(fill, status, fields);
    mapping_rewrite_locations(fields, fill->request->route, &locations);
    judge_head(fill, status, fields, length);
    buffer_free(&locations);
}
