/* What a waiting client makes of its flight: takes the response, looks elsewhere, or gives up. */
#include "proxy/wait_state.h"

#include "cache/key.h"
#include "proxy/deliver.h"
#include "proxy/serve.h"

#include <assert.h>

/* A client that wants part of a longer body that is not stored asks the origin for just that part.
 */
enum { SKIPPED_SIZE_MAX = 1 << 20 };

static void regroup(Wait *wait) {
    flight_leave(&wait->waiter);
    serve_from_cache(&wait->client);
}

static void fetch_alone(Wait *wait, const News *news) {
    Lookup lookup = {.key = wait->client.request->key,
                     .is_personal = cache_request_is_personal(wait->client.request, TEXT(""))};
    wait_alone(&wait->client, &lookup, (Marker){.reason = news->refusal});
}

static bool may_serve_stale(const Wait *wait) {
    const Client *client = &wait->client;
    return cache_may_serve_stale(client->worker->proxy->cache, wait->entry, client->request->route,
                                 clock_now());
}

/* Only the leader gets the origin's own failure. The others look again, and find a marker that
 * makes one of them try, or tells them all to stop. */
static void take_failure(Wait *wait, const News *news) {
    bool is_ours = news->failure == REASON_OVERLOADED || news->failure == REASON_BREAKER_OPEN ||
                   news->failure == REASON_NO_MEMORY;
    if (!wait->waiter.is_leader && !is_ours && !may_serve_stale(wait)) {
        regroup(wait);
        return;
    }
    wait_end(wait);
    serve_failure(&wait->client, wait->entry, news->status, news->failure, news->retry_after);
}

static Report report_of(const Wait *wait, const News *news) {
    Report report = {.reason = news->refusal,
                     .forward = wait->client.report.forward,
                     .is_stored = !news->refusal};
    if (news->source == SOURCE_REDIS)
        return (Report){.outcome = OUTCOME_SHARED};
    if (news->source != SOURCE_OTHER_INSTANCE)
        report.forward_status = news->source == SOURCE_REVALIDATION ? 304 : news->entry->status;
    if (news->source == SOURCE_OTHER_INSTANCE || !wait->waiter.is_leader) {
        report.outcome = OUTCOME_COALESCED;
        metric_add(news->source == SOURCE_OTHER_INSTANCE ? METRIC_COALESCED_BY_FLEET
                                                         : METRIC_COALESCED_LOCALLY,
                   1);
    } else {
        report.outcome = news->refusal                         ? OUTCOME_PASS
                         : news->source == SOURCE_REVALIDATION ? OUTCOME_REVALIDATED
                                                               : OUTCOME_MISS;
    }
    return report;
}

static void relay_bytes(Wait *wait, const News *news) {
    Client *client = &wait->client;
    if (stream_is_busy(client->stream))
        return;
    Slice slice = news->body;
    slice.text = text_first(text_after(slice.text, (size_t)(wait->waiter.position - news->offset)),
                            (size_t)wait->left);
    if (slice.text.size) {
        stream_send(client->stream, slice);
        client->bytes += (int64_t)slice.text.size;
        wait->left -= wait->left == LENGTH_UNKNOWN ? 0 : (int64_t)slice.text.size;
        flight_advance(&wait->waiter, wait->waiter.position + (int64_t)slice.text.size);
    }
    if (news->is_complete || !wait->left) {
        stream_finish(client->stream, news->trailers);
        client_finish(client, ENDED_WHOLE);
    } else if (news->failure && !stream_is_busy(client->stream)) {
        stream_abort(client->stream);
        client_finish(client, ENDED_BY_ORIGIN);
    }
}

static void relay_head(Wait *wait, const News *news) {
    Client *client = &wait->client;
    bool is_leader = wait->waiter.is_leader;
    Text withheld = is_leader ? news->withheld : TEXT("");
    bool is_whole = news->is_complete && !news->trailers.size;
    wait_end(wait);
    client->report = report_of(wait, news);
    client->upstream_time = news->upstream_time;
    if (news->is_kept && is_whole &&
        (!withheld.size || twin_is_needed(news->entry, client->request)) && !news->is_as_sent) {
        deliver_entry(client, news->entry, clock_now());
        return;
    }
    Delivery delivery = {
        news->entry,       withheld, is_whole ? (int64_t)news->body.text.size : news->length,
        news->body,        is_whole, news->is_as_sent,
        news->is_cacheable};
    if (request_is(&client->request->http, "HEAD") && news->is_as_sent)
        delivery.length = news->length;
    Selection rest = deliver_head(client, &delivery, clock_now());
    if (!rest.size) {
        client_finish(client, ENDED_WHOLE);
        return;
    }
    wait->step = WAIT_FOR_BYTES;
    wait->left = rest.size;
    flight_advance(&wait->waiter, rest.from);
    relay_bytes(wait, news);
}

/* It must be this request's variant, open to its credentials, and no older than any purge that came
 * before the request. */
static bool is_for(const Client *client, const News *news) {
    unsigned purge_state = ledger_state(client->worker->proxy->cache->ledger, news->entry);
    return news->is_shareable && cache_entry_suits(news->entry, client->request) &&
           (!(purge_state & (PURGE_STATE_VOID | PURGE_STATE_UNPROVEN)) ||
            client->tick <= news->tick);
}

static void take_answer(Wait *wait, const News *news) {
    const CacheRequest *request = wait->client.request;
    Entry *entry = news->entry;
    assert(entry);
    bool is_own = wait->waiter.is_leader && news->source < SOURCE_REDIS;
    bool wants_part = fields_have(&request->http.fields, FIELD_RANGE) && entry->status == 200 &&
                      !news->is_as_sent;
    bool needs_plain =
        (entry->flags & ENTRY_CONVERTS_TO_PLAIN) && !request->accepts_gzip && !news->is_as_sent;
    bool needs_all = needs_plain || (wants_part && news->length == LENGTH_UNKNOWN);
    bool is_long = news->length == LENGTH_UNKNOWN || news->length > SKIPPED_SIZE_MAX;

    if (!is_own && !is_for(&wait->client, news)) {
        bool is_our_variant =
            news->is_shareable &&
            key_equal(entry->node.key,
                      cache_request_variant_key(request, entry_part(entry, PART_VARY)));
        if (is_our_variant && !cache_entry_suits(entry, request))
            fetch_alone(wait, news);
        else
            regroup(wait);
    } else if (!news->is_kept &&
               ((needs_plain && !is_own) || (wants_part && is_long && !news->is_complete))) {
        fetch_alone(wait, news);
    } else if (wait->is_impatient && news->is_kept && !news->is_complete) {
        deliver_error(&wait->client, (int)request->route->retry_status, REASON_FILLING, SECOND);
    } else if (!needs_all || !news->is_kept || news->is_complete) {
        News whole = *news;
        /* The trailers speak of the origin's bytes, not of what this client will get. */
        if (needs_all && news->is_kept)
            whole.trailers = TEXT("");
        relay_head(wait, &whole);
    }
}

static void await_head(Wait *wait, const News *news) {
    bool has_failed_status = news->entry && news->refusal == REASON_ORIGIN_ERROR;
    if (news->state == FLIGHT_DISPERSED) {
        regroup(wait);
    } else if (news->failure) {
        take_failure(wait, news);
    } else if (has_failed_status && (!wait->waiter.is_leader || may_serve_stale(wait))) {
        take_failure(wait, &(News){.failure = REASON_ORIGIN_ERROR, .status = news->entry->status});
    } else if (news->state == FLIGHT_ANSWERED) {
        take_answer(wait, news);
    } else if (news->state == FLIGHT_FETCHING && wait->is_impatient) {
        deliver_error(&wait->client, (int)wait->client.request->route->retry_status, REASON_FILLING,
                      SECOND);
    }
}

void relay_news(void *owner) {
    Wait *wait = owner;
    if (!wait->waiter.flight)
        return;
    News news = flight_read(&wait->waiter);
    if (wait->step == WAIT_FOR_BYTES)
        relay_bytes(wait, &news);
    else
        await_head(wait, &news);
    news_release(&news);
}
