#include "proxy/serve.h"

#include "base/grace.h"
#include "cache/key.h"
#include "http/graphql.h"
#include "proxy/ahead.h"
#include "proxy/deliver.h"
#include "proxy/purging.h"
#include "proxy/wait.h"

/* After this many flights that did not suit it, a request fetches for itself. */
enum { ROUNDS_MAX = 8 };

static bool demands_revalidation(const Ask *ask, const Lookup *lookup, Time now) {
    if (!ask->route->allow_client_no_cache || !lookup->entry)
        return false;
    Directives wishes = directives_of_request(&ask->request.fields);
    return wishes.no_cache ||
           (wishes.max_age != UNSTATED && now - lookup->entry->born > wishes.max_age * SECOND) ||
           (wishes.min_fresh != UNSTATED && lookup->life.expires - now < wishes.min_fresh * SECOND);
}

static void serve_hit(Client *client, const Lookup *lookup, Time now) {
    store_touch(lookup->entry);
    ahead_on_hit(client->worker, client->ask, lookup, now);
    client->report =
        (Report){.outcome = lookup->use == USE_STALE_AND_REFRESH ? OUTCOME_STALE : OUTCOME_HIT};
    deliver_entry(client, lookup->entry, now);
}

void serve_failure(Client *client, Entry *stale, int status, Reason reason, Time retry_after) {
    Time now = clock_now();
    if (!cache_may_serve_stale(client->worker->proxy->cache, stale, client->ask->route, now)) {
        deliver_error(client, status, reason, retry_after);
        return;
    }
    client->report = (Report){OUTCOME_STALE, reason, reason == REASON_BACKING_OFF ? NULL : "stale",
                              reason == REASON_ORIGIN_ERROR ? status : 0, false};
    deliver_entry(client, stale, now);
}

/* A stored POST was proved harmless by the same bytes, so only a miss pays for parsing its body. */
static Reason find_late_bypass(const Ask *ask) {
    Directives wishes = directives_of_request(&ask->request.fields);
    if (wishes.only_if_cached)
        return REASON_ONLY_IF_CACHED;
    if (request_is(&ask->request, "POST") && !graphql_allows_caching(&ask->request))
        return REASON_NOT_A_QUERY;
    return wishes.no_store ? REASON_REQUEST_NO_STORE : REASON_NONE;
}

static void serve_miss(Client *client, const Lookup *lookup, Time now) {
    Reason bypass = client->rounds ? REASON_NONE : find_late_bypass(client->ask);
    Note note =
        notes_get(client->worker->proxy->cache->notes, lookup->key, lookup->is_personal, now);
    client->report.forward = lookup->entry          ? "stale"
                             : lookup->has_variants ? "vary-miss"
                                                    : "uri-miss";
    if (bypass == REASON_ONLY_IF_CACHED)
        deliver_error(client, 504, bypass, 0);
    else if (bypass)
        wait_pass(client, bypass);
    else if (note.kind == NOTE_RESTING)
        serve_failure(client, lookup->entry, note.status, REASON_BACKING_OFF, note.until - now);
    else if (note.kind == NOTE_PASS || lookup->is_for_others || client->rounds >= ROUNDS_MAX)
        wait_alone(client, lookup, note);
    else
        wait_together(client, lookup, note);
}

void serve_from_cache(Client *client) {
    Proxy *proxy = client->worker->proxy;
    Time now = client->wait ? clock_now() : client->ask->request.began;
    grace_enter();
    Lookup lookup = cache_lookup(proxy->cache, client->ask, now, proxy->recheck_within);
    if (!client->rounds && demands_revalidation(client->ask, &lookup, now)) {
        client->report.forward = "request";
        wait_alone(client, &lookup, (Note){0});
    } else if (lookup.use == USE_NONE || lookup.use == USE_AFTER_REVALIDATION) {
        serve_miss(client, &lookup, now);
    } else {
        serve_hit(client, &lookup, now);
    }
    grace_leave();
}

void serve_request(void *context, Stream *stream, Request *request) {
    Worker *worker = context;
    Ask ask;
    BUFFER_ON_STACK(scratch, 1024);
    Text authorization = request_is(request, "PURGE")
                             ? fields_get_named(&request->fields, TEXT("authorization"))
                             : TEXT("");
    ask_read(&ask, worker->config, request, &scratch);
    Client client = {.worker = worker,
                     .stream = stream,
                     .ask = &ask,
                     .tick = purges_tick(worker->proxy->cache->purges)};
    if (ask.request.fault) {
        deliver_error(&client, ask.request.fault,
                      ask.request.fault == 503 ? REASON_NO_MEMORY : REASON_BAD_REQUEST, 0);
    } else if (request_is(request, "PURGE")) {
        purging_serve_method(&client, authorization);
    } else if (!ask.route->upstream) {
        deliver_error(&client, 404, REASON_NO_ROUTE, 0);
    } else if (ask.bypass) {
        wait_pass(&client, ask.bypass);
    } else if (!request_has_whole_body(request)) {
        wait_for_body(&client);
    } else {
        ask_make_key(&ask);
        serve_from_cache(&client);
    }
    buffer_free(&scratch);
}
