#include "proxy/wait_state.h"

#include "cache/key.h"
#include "policy/refresh.h"
#include "proxy/deliver.h"
#include "proxy/serve.h"

#include <stdlib.h>

static void on_closed(void *owner) {
    Wait *wait = owner;
    wait->client.stream = NULL;
    if (wait->step == WAIT_FOR_CALLER)
        return;
    if (wait->step != WAIT_FOR_BYTES)
        wait->client.report = (Report){.outcome = OUTCOME_ABANDONED};
    wait_end(wait);
    client_finish(&wait->client, ENDED_BY_CLIENT);
}

static void on_sent(void *owner) {
    task_post(&((Wait *)owner)->waiter.wake);
}

static void upload(Wait *wait, Text data) {
    stream_pause(wait->client.stream, !fill_upload(wait->waiter.flight, data));
}

static void on_body(void *owner, Text data) {
    Wait *wait = owner;
    if (wait->waiter.is_leader) {
        upload(wait, data);
    } else if (wait->step == WAIT_FOR_BODY) {
        buffer_add(&wait->body, data);
        if (wait->body.failed)
            deliver_error(&wait->client, 503, REASON_NO_MEMORY, 0);
        else if (wait->body.size > (size_t)wait->client.request->route->max_body)
            wait_pass(&wait->client, REASON_REQUEST_BODY);
    }
}

static void key_on_body(Wait *wait) {
    CacheRequest *partial = (CacheRequest *)wait->client.request;
    CacheRequest view = *partial;
    view.holders = 0;
    view.http.body = buffer_text(&wait->body);
    view.http.body_size = (int64_t)wait->body.size;
    cache_request_make_key(&view);
    CacheRequest *whole = cache_request_copy(&view);
    buffer_free(&wait->body);
    if (!whole) {
        deliver_error(&wait->client, 503, REASON_NO_MEMORY, 0);
        return;
    }
    wait->client.request = whole;
    cache_request_release(partial);
    serve_from_cache(&wait->client);
}

static void on_body_end(void *owner, Text trailers) {
    Wait *wait = owner;
    if (wait->waiter.is_leader)
        fill_end_upload(wait->waiter.flight, trailers);
    else if (wait->step == WAIT_FOR_BODY)
        key_on_body(wait);
}

static void on_interim(Waiter *waiter, int status, Text block) {
    stream_inform(OWNER_OF(waiter, Wait, waiter)->client.stream, status, block);
}

static void on_upload_taken(Waiter *waiter) {
    stream_pause(OWNER_OF(waiter, Wait, waiter)->client.stream, false);
}

static void on_deadline(void *owner) {
    Wait *wait = owner;
    wait_end(wait);
    serve_failure(&wait->client, wait->entry, 504, REASON_WAIT_TIMEOUT, 0);
}

static Wait *wait_new(const Client *client) {
    static const StreamEvents stream_events = {on_body, on_body_end, on_sent, on_closed};
    static const LeaderEvents leader_events = {on_interim, on_upload_taken};
    Wait *wait = malloc(sizeof *wait);
    CacheRequest *request = cache_request_copy(client->request);
    if (!wait || !request) {
        cache_request_release(request);
        free(wait);
        return NULL;
    }
    *wait = (Wait){.client = *client, .waiter.client = &leader_events};
    wait->client.request = request;
    wait->client.wait = wait;
    task_init(&wait->waiter.wake, client->worker->loop, relay_news, wait);
    timer_init(&wait->deadline, client->worker->loop, on_deadline, wait);
    stream_attach(client->stream, &stream_events, wait);
    return wait;
}

/* NULL if the client has been answered with an error instead. */
static Wait *wait_begin(Client *client, WaitStep step, Entry *entry) {
    Wait *wait = client->wait ? client->wait : wait_new(client);
    if (!wait) {
        deliver_error(client, 503, REASON_NO_MEMORY, 0);
        return NULL;
    }
    flight_leave(&wait->waiter);
    Entry *old = wait->entry;
    wait->entry = entry_hold(entry);
    entry_release(old);
    wait->step = step;
    wait->is_impatient = false;
    return wait;
}

void wait_end(Wait *wait) {
    timer_cancel(&wait->deadline);
    if (!wait->is_counted)
        return;
    wait->is_counted = false;
    wait->client.worker->proxy->waiting_count--;
    wait->client.waited = clock_now() - wait->client.request->http.began;
    metric_add(METRIC_WAITING, -1);
}

void wait_free(Wait *wait) {
    wait_end(wait);
    flight_leave(&wait->waiter);
    task_cancel(&wait->waiter.wake);
    twin_cancel(wait->twin_job);
    entry_release(wait->entry);
    buffer_free(&wait->body);
    cache_request_release((CacheRequest *)wait->client.request);
    free(wait);
}

static Wait *wait_for_head(Client *client, Entry *stale) {
    Wait *wait = wait_begin(client, WAIT_FOR_HEAD, stale);
    if (!wait || wait->is_counted)
        return wait;
    wait->is_counted = true;
    metric_add(METRIC_WAITING, 1);
    if (++client->worker->proxy->waiting_count <=
        client->request->route->config->server.max_waiters)
        return wait;
    serve_failure(&wait->client, stale, 503, REASON_OVERLOADED, 0);
    return NULL;
}

static FillOrder order_for(Wait *wait, const Lookup *lookup, Marker marker) {
    return (FillOrder){.worker = wait->client.worker,
                       .request = wait->client.request,
                       .lookup = lookup,
                       .marker = marker,
                       .client = &wait->client};
}

void wait_together(Client *client, const Lookup *lookup, Marker marker) {
    Wait *wait = wait_for_head(client, lookup->entry);
    if (!wait)
        return;
    const Route *route = wait->client.request->route;
    FillOrder order = order_for(wait, lookup, marker);
    /* A client is told to come back only if its coming back is likely to find an entry. */
    wait->is_impatient =
        route->on_miss == ON_MISS_RETRY && !lookup->is_personal && !marker.kind && !marker.reason;
    if (!wait->client.rounds++)
        timer_set(&wait->deadline, route->wait_timeout);
    JoinResult result = fill_join(&order, &wait->waiter);
    if (result == JOIN_LOOK_AGAIN)
        serve_from_cache(&wait->client);
    else if (result == JOIN_FAILED)
        serve_failure(&wait->client, wait->entry, 503, REASON_NO_MEMORY, 0);
}

/* A fetch of the client's own is bounded by the upstream's time-outs. */
static void start_own_fetch(Wait *wait, const FillOrder *order) {
    timer_cancel(&wait->deadline);
    if (!fill_start_alone(order, &wait->waiter)) {
        serve_failure(&wait->client, wait->entry, 503, REASON_NO_MEMORY, 0);
        return;
    }
    if (wait->body.size)
        upload(wait, buffer_text(&wait->body));
    buffer_free(&wait->body);
}

void wait_alone(Client *client, const Lookup *lookup, Marker marker) {
    Wait *wait = wait_for_head(client, lookup->entry);
    if (wait) {
        FillOrder order = order_for(wait, lookup, marker);
        start_own_fetch(wait, &order);
    }
}

void wait_pass(Client *client, Reason bypass) {
    client->report.forward = bypass == REASON_METHOD ? "method" : "bypass";
    Wait *wait = wait_for_head(client, NULL);
    if (wait) {
        FillOrder order = order_for(wait, &(Lookup){0}, (Marker){0});
        order.bypass = bypass;
        start_own_fetch(wait, &order);
    }
}

void wait_for_body(Client *client) {
    wait_begin(client, WAIT_FOR_BODY, NULL);
}

static void on_twin(void *owner) {
    Wait *wait = owner;
    wait->twin_job = NULL;
    deliver_entry(&wait->client, wait->entry, clock_now());
}

void wait_for_twin(Client *client, Entry *entry) {
    if (entry->encoding_state == ENCODING_IMPOSSIBLE) {
        wait_pass(client, REASON_TOO_LARGE);
        return;
    }
    Wait *wait = wait_begin(client, WAIT_FOR_TWIN, entry);
    if (!wait)
        return;
    wait_end(wait);
    if (!(wait->twin_job = twin_await(wait->client.worker, wait->entry, on_twin, wait)))
        deliver_error(&wait->client, 503, REASON_NO_MEMORY, 0);
}

Client *wait_for_caller(Client *client) {
    Wait *wait = wait_begin(client, WAIT_FOR_CALLER, NULL);
    return wait ? &wait->client : NULL;
}
