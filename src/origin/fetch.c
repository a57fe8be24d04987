#include "origin/fetch.h"

#include "base/log.h"
#include "base/metrics.h"
#include "policy/freshness.h"

enum { ADDRESSES_TRIED_MAX = 3 };

/* After this long in a body, either way, a request is a stream. */
static const Time slot_time_max = 10 * SECOND;

static void send_request(Fetch *fetch);

void fetch_give_up_slots(Fetch *fetch) {
    limit_leave(&fetch->upstream_ticket);
    limit_leave(&fetch->route_ticket);
}

static void close_transfer(Fetch *fetch, bool address_failed) {
    if (!fetch->transfer)
        return;
    if (!fetch->has_head)
        fetch->upstream->results[0]++;
    fetch->was_sent |= transfer_sends(fetch->transfer) > 0;
    transfer_free(fetch->transfer);
    fetch->transfer = NULL;
    upstream_return_address(fetch->upstream, fetch->address, address_failed);
}

void fetch_stop(Fetch *fetch) {
    if (!fetch->is_started || fetch->has_ended)
        return;
    fetch->has_ended = true;
    close_transfer(fetch, false);
    fetch_give_up_slots(fetch);
    task_cancel(&fetch->step);
    timer_cancel(&fetch->timer);
}

static void refuse(Fetch *fetch, Reason reason) {
    fetch_stop(fetch);
    fetch->events->transfer.on_end(fetch->owner,
                                   &(Ending){.failure = reason, .was_sent = fetch->was_sent});
}

static void tell_breaker(Fetch *fetch, int status) {
    const UpstreamConfig *config = fetch->outgoing.upstream;
    bool is_outage = !status || status == 500 || (status >= 502 && status <= 504) ||
                     (status == 429 && fetch->shares_a_quota);
    if (is_outage)
        upstream_fail(fetch->upstream, config,
                      &(Failure){fetch->url, status, fetch->retry_after, fetch->is_probe});
    else
        upstream_succeed(fetch->upstream, config);
}

static void on_interim(void *owner, int status, Fields *fields) {
    Fetch *fetch = owner;
    fetch->events->transfer.on_interim(fetch->owner, status, fields);
}

static void on_head(void *owner, int status, Fields *fields, int64_t length) {
    Fetch *fetch = owner;
    fetch->has_head = true;
    fetch->was_repeated = fetch->was_sent || transfer_sends(fetch->transfer) > 1;
    fetch->upstream->results[MIN(status / 100, RESULT_CLASSES - 1)]++;
    histogram_observe(HISTOGRAM_UPSTREAM_TIME, clock_now() - fetch->started_at);
    if (status == 429 || status == 503)
        fetch->retry_after = freshness_retry_after(fields, clock_wall());
    upstream_count(fetch->upstream, status >= 500, false);
    tell_breaker(fetch, status);
    timer_set(&fetch->timer, slot_time_max);
    fetch->events->transfer.on_head(fetch->owner, status, fields, length);
}

static void on_body(void *owner, Text data) {
    Fetch *fetch = owner;
    fetch->events->transfer.on_body(fetch->owner, data);
}

static void on_upload_taken(void *owner) {
    Fetch *fetch = owner;
    fetch->events->transfer.on_upload_taken(fetch->owner);
}

static bool may_try_elsewhere(const Fetch *fetch, const Ending *ending) {
    const Outgoing *outgoing = &fetch->outgoing;
    size_t tried = (size_t)__builtin_popcountll(fetch->tried);
    bool is_harmless = ending->failure == REASON_BAD_RESPONSE &&
                       method_is_idempotent(outgoing->method) && !fetch->was_sent;
    return tried < MIN(outgoing->upstream->url.count, ADDRESSES_TRIED_MAX) && !fetch->has_head &&
           !outgoing->upload->has_started && (!ending->was_sent || is_harmless);
}

static void on_end(void *owner, const Ending *ending) {
    static _Atomic Time gate;
    Fetch *fetch = owner;
    const UpstreamConfig *config = fetch->outgoing.upstream;
    bool origin_failed = ending->failure && ending->failure != REASON_NO_MEMORY;
    if (ending->failure && log_is_due(&gate))
        log_warning("upstream %s (%s): %s", config->section.name.at,
                    config->url.items[fetch->address].at, ending->cause);
    if (origin_failed && may_try_elsewhere(fetch, ending)) {
        close_transfer(fetch, true);
        send_request(fetch);
        return;
    }
    if (origin_failed && !fetch->has_head) {
        upstream_count(fetch->upstream, true, ending->failure == REASON_ORIGIN_TIMEOUT);
        tell_breaker(fetch, 0);
    }
    /* The owner may free the fetch, and the trailers belong to the transfer. */
    BUFFER_ON_STACK(trailers, 256);
    buffer_add(&trailers, ending->trailers);
    Ending last = {.failure = ending->failure, .trailers = buffer_text(&trailers)};
    close_transfer(fetch, origin_failed && !fetch->has_head);
    last.was_sent = fetch->was_sent;
    fetch_stop(fetch);
    fetch->events->transfer.on_end(fetch->owner, &last);
    buffer_free(&trailers);
}

static void send_request(Fetch *fetch) {
    static const TransferEvents events = {on_interim, on_head, on_body, on_upload_taken, on_end};
    const UpstreamConfig *config = fetch->outgoing.upstream;
    fetch->address = upstream_take_address(fetch->upstream, config, fetch->tried);
    fetch->tried |= (uint64_t)1 << fetch->address;
    fetch->transfer = transfer_start(fetch->transport, &config->endpoints[fetch->address],
                                     &fetch->outgoing, &events, fetch);
    if (!fetch->transfer) {
        upstream_return_address(fetch->upstream, fetch->address, false);
        refuse(fetch, REASON_NO_MEMORY);
    }
}

static Admission take_slots(Fetch *fetch) {
    int64_t queue_max = fetch->outgoing.upstream->max_queue;
    Admission admission = ADMIT_GRANTED;
    if (fetch->route->max_concurrent)
        admission = limit_enter(&fetch->route->gate->limit, &fetch->route_ticket, &fetch->step,
                                fetch->is_urgent, queue_max);
    if (admission == ADMIT_GRANTED)
        admission = limit_enter(&fetch->upstream->limit, &fetch->upstream_ticket, &fetch->step,
                                fetch->is_urgent, queue_max);
    return admission;
}

static void admit(void *owner) {
    Fetch *fetch = owner;
    if (fetch->tried)
        return;
    Admission admission = take_slots(fetch);
    if (!upstream_admits(fetch->upstream, admission == ADMIT_GRANTED ? &fetch->is_probe : NULL,
                         &fetch->retry_after)) {
        refuse(fetch, REASON_BREAKER_OPEN);
    } else if (admission == ADMIT_FULL) {
        refuse(fetch, REASON_OVERLOADED);
    } else if (admission == ADMIT_GRANTED) {
        timer_cancel(&fetch->timer);
        if (!fetch->outgoing.upload->has_ended)
            timer_set(&fetch->timer, slot_time_max);
        fetch->started_at = clock_now();
        fetch->events->on_start(fetch->owner);
        send_request(fetch);
    } else if (!timer_is_set(&fetch->timer)) {
        timer_set(&fetch->timer, fetch->outgoing.upstream->queue_timeout);
    }
}

static void on_timer(void *owner) {
    Fetch *fetch = owner;
    if (!fetch->tried)
        refuse(fetch, REASON_OVERLOADED);
    else if (fetch->has_head || !fetch->outgoing.upload->has_ended)
        fetch_give_up_slots(fetch);
}

void fetch_start(Fetch *fetch) {
    Loop *loop = transport_loop(fetch->transport);
    fetch->upstream = fetch->route->gate->upstream;
    fetch->is_started = true;
    task_init(&fetch->step, loop, admit, fetch);
    timer_init(&fetch->timer, loop, on_timer, fetch);
    task_post(&fetch->step);
}

void fetch_hurry(Fetch *fetch) {
    if (!fetch->is_urgent && fetch->is_started && !fetch->has_ended)
        task_post(&fetch->step);
    fetch->is_urgent = true;
}

void fetch_push(Fetch *fetch) {
    if (fetch->transfer)
        transfer_push(fetch->transfer);
}

void fetch_pause(Fetch *fetch, bool is_paused) {
    if (fetch->transfer)
        transfer_pause(fetch->transfer, is_paused);
}

bool fetch_has_begun(const Fetch *fetch) {
    return fetch->started_at != 0;
}

bool fetch_was_sent(const Fetch *fetch) {
    return fetch->was_sent || (fetch->transfer && transfer_sends(fetch->transfer) > 0);
}
