#include "proxy/serve.h"

#include "base/epoch.h"
#include "cache/key.h"
#include "http/graphql.h"
#include "proxy/ahead.h"
#include "proxy/deliver.h"
#include "proxy/purging.h"
#include "proxy/wait.h"

/* After this many flights that did not suit it, a request fetches for itself. */
enum { ROUNDS_MAX = 8 };

static bool demands_revalidation(const CacheRequest *request, const Lookup *lookup, Time now) {
    if (!request->route->allow_client_no_cache || !lookup->entry)
        return false;
    Directives wishes = directives_of_request(&request->http.fields);
    return wishes.no_cache ||
           (wishes.max_age != UNSTATED && now - lookup->entry->born > wishes.max_age * SECOND) ||
           (wishes.min_fresh != UNSTATED && lookup->life.expires - now < wishes.min_fresh * SECOND);
}

static void serve_hit(Client *client, const Lookup *lookup, Time now) {
    store_touch(lookup->entry);
    ahead_on_hit(client->worker, client->request, lookup, now);
    client->report =
        (Report){.outcome = lookup->use == USE_STALE_AND_REFRESH ? OUTCOME_STALE : OUTCOME_HIT};
    deliver_entry(client, lookup->entry, now);
}

void serve_failure(Client *client, Entry *stale, int status, Reason reason, Time retry_after) {
    Time now = clock_now();
    if (!cache_may_serve_stale(client->worker->proxy->cache, stale, client->request->route, now)) {
        deliver_error(client, status, reason, retry_after);
        return;
    }
    client->report = (Report){OUTCOME_STALE, reason, reason == REASON_BACKING_OFF ? NULL : "stale",
                              reason == REASON_ORIGIN_ERROR ? status : 0, false};
    deliver_entry(client, stale, now);
}

/* A stored POST was proved harmless by the same bytes, so only a miss pays for parsing its body. */
static Reason find_late_bypass(const CacheRequest *request) {
    Directives wishes = directives_of_request(&request->http.fields);
    if (wishes.only_if_cached)
        return REASON_ONLY_IF_CACHED;
    if (request_is(&request->http, "POST") && !graphql_allows_caching(&request->http))
        return REASON_NOT_A_QUERY;
    return wishes.no_store ? REASON_REQUEST_NO_STORE : REASON_NONE;
}

static void serve_miss(Client *client, const Lookup *lookup, Time now) {
    Reason bypass = client->rounds ? REASON_NONE : find_late_bypass(client->request);
    Marker marker =
        markers_get(client->worker->proxy->cache->markers, lookup->key, lookup->is_personal, now);
    client->report.forward = lookup->entry          ? "stale"
                             : lookup->has_variants ? "vary-miss"
                                                    : "uri-miss";
    if (bypass == REASON_ONLY_IF_CACHED)
        deliver_error(client, 504, bypass, 0);
    else if (bypass)
        wait_pass(client, bypass);
    else if (marker.kind == MARKER_BACK_OFF)
        serve_failure(client, lookup->entry, marker.status, REASON_BACKING_OFF, marker.until - now);
    else if (marker.kind == MARKER_HIT_FOR_PASS || lookup->is_for_others ||
             client->rounds >= ROUNDS_MAX)
        wait_alone(client, lookup, marker);
    else
        wait_together(client, lookup, marker);
}

void serve_from_cache(Client *client) {
    Proxy *proxy = client->worker->proxy;
    Time now = client->wait ? clock_now() : client->request->http.began;
    epoch_enter();
    Lookup lookup = cache_lookup(proxy->cache, client->request, now, proxy->recheck_within);
    if (!client->rounds && demands_revalidation(client->request, &lookup, now)) {
        client->report.forward = "request";
        wait_alone(client, &lookup, (Marker){0});
    } else if (lookup.use == USE_NONE || lookup.use == USE_AFTER_REVALIDATION) {
        serve_miss(client, &lookup, now);
    } else {
        serve_hit(client, &lookup, now);
    }
    epoch_leave();
}

void serve_request(void *context, Stream *stream, Request *http) {
    Worker *worker = context;
    CacheRequest request;
    BUFFER_ON_STACK(scratch, 1024);
    Text authorization = request_is(http, "PURGE")
                             ? fields_get_named(&http->fields, TEXT("authorization"))
                             : TEXT("");
    cache_request_read(&request, worker->config, http, &scratch);
    Client client = {.worker = worker,
                     .stream = stream,
                     .request = &request,
                     .tick = ledger_tick(worker->proxy->cache->ledger)};
    if (request.http.fault) {
        deliver_error(&client, request.http.fault,
                      request.http.fault == 503 ? REASON_NO_MEMORY : REASON_BAD_REQUEST, 0);
    } else if (request_is(http, "PURGE")) {
        purging_serve_method(&client, authorization);
    } else if (!request.route->upstream) {
        deliver_error(&client, 404, REASON_NO_ROUTE, 0);
    } else if (request.bypass) {
        wait_pass(&client, request.bypass);
    } else if (!request_has_whole_body(http)) {
        wait_for_body(&client);
    } else {
        cache_request_make_key(&request);
        serve_from_cache(&client);
    }
    buffer_free(&scratch);
}
