#include "origin/fetch.h"

#include "base/log.h"
#include "base/machine.h"
#include "base/metrics.h"
#include "origin/resend.h"
#include "policy/freshness.h"

enum { URLS_TRIED_MAX = 3 };

/* After this long in a body, either way, a request is a stream. */
static const Time slot_time_max = 10 * SECOND;
/* A breaker may open, and a ramp rises, without a slot coming free. */
static const Time queue_check_interval = 250 * MILLISECOND;

static void send_request(Fetch *fetch, Time now);

static void move(Fetch *fetch, FetchState state) {
    static const unsigned legal[] = {
        [FETCH_NEW] = STATE(FETCH_QUEUED),
        [FETCH_QUEUED] = STATE(FETCH_SENDING) | STATE(FETCH_DONE),
        [FETCH_SENDING] = STATE(FETCH_QUEUED) | STATE(FETCH_RECEIVING) | STATE(FETCH_DONE),
        [FETCH_RECEIVING] = STATE(FETCH_DONE),
        [FETCH_DONE] = 0,
    };
    MACHINE_MOVE(fetch->state, state, legal);
    alarm_cancel(&fetch->alarm);
}

static bool is_metered(const Fetch *fetch) {
    return fetch->turn.wake != NULL;
}

/* Ending */

void fetch_give_up_slots(Fetch *fetch) {
    limit_leave(&fetch->upstream_ticket);
    limit_leave(&fetch->background_ticket);
    limit_leave(&fetch->route_ticket);
}

/* Returns the transfer, for the caller to free. */
static Transfer *detach_transfer(Fetch *fetch, bool has_url_failed) {
    Transfer *transfer = fetch->transfer;
    if (!transfer)
        return NULL;
    fetch->transfer = NULL;
    if (fetch->state == FETCH_SENDING)
        fetch->upstream->results[0]++;
    fetch->sends += transfer_progress(transfer).was_sent;
    fetch->was_sent = fetch->sends > 0;
    upstream_return_address(fetch->upstream, fetch->outgoing.upstream, fetch->address,
                            has_url_failed);
    return transfer;
}

void fetch_stop(Fetch *fetch) {
    if (fetch->state == FETCH_NEW || fetch->state == FETCH_DONE)
        return;
    transfer_free(detach_transfer(fetch, false));
    move(fetch, FETCH_DONE);
    fetch_give_up_slots(fetch);
    if (is_metered(fetch))
        turn_end(&fetch->turn);
    if (fetch->has_queued || is_metered(fetch))
        task_cancel(&fetch->on_slot);
}

/* The owner may free the fetch in this. */
static void end(Fetch *fetch, Ending ending) {
    fetch_stop(fetch);
    ending.was_sent = fetch->was_sent;
    fetch->events->transfer.on_end(fetch->owner, &ending);
}

/* At the origin */

static void on_connected(void *owner) {
    Fetch *fetch = owner;
    upstream_note_connection(fetch->upstream, fetch->outgoing.upstream);
}

static void on_interim(void *owner, int status, Fields *fields) {
    Fetch *fetch = owner;
    fetch->events->transfer.on_interim(fetch->owner, status, fields);
}

/* A 429 is no outage. Where it is about every client, the route's Rate holds them back. */
static OriginResult result_of_status(int status) {
    return status == 500 || (status >= 502 && status <= 504) ? ORIGIN_ERROR : ORIGIN_SUCCESS;
}

static void on_head(void *owner, int status, Fields *fields, int64_t length) {
    Fetch *fetch = owner;
    Time now = clock_now();
    move(fetch, FETCH_RECEIVING);
    alarm_set(&fetch->alarm, now + slot_time_max);
    fetch->was_repeated = fetch->was_sent;
    fetch->upstream->results[MIN(status / 100, RESULT_CLASSES - 1)]++;
    histogram_observe(HISTOGRAM_UPSTREAM_TIME, now - fetch->started_at);
    if (is_metered(fetch))
        turn_hear(&fetch->turn, status, fields);
    if (status == 429 || status == 503)
        fetch->retry_after = freshness_retry_after(fields, clock_wall());
    upstream_note_result(fetch->upstream, &fetch->caller, result_of_status(status), status,
                         fetch->retry_after, now);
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

static Resend decide_resend(const Fetch *fetch, Reason failure) {
    const Outgoing *outgoing = &fetch->outgoing;
    TransferProgress progress = transfer_progress(fetch->transfer);
    size_t tried = (size_t)__builtin_popcountll(fetch->tried);
    return resend_decide(
        &(Attempt){.failure = failure,
                   .progress = progress,
                   .is_idempotent = method_is_idempotent(outgoing->method),
                   .has_lost_body = outgoing->upload->has_started,
                   .has_other_url = tried < MIN(outgoing->upstream->url.count, URLS_TRIED_MAX),
                   .sends = fetch->sends + progress.was_sent});
}

static void log_failure(const Fetch *fetch, const Ending *ending) {
    static _Atomic Time gate;
    const UpstreamConfig *config = fetch->outgoing.upstream;
    if (log_is_due(&gate))
        log_warning("upstream %s (%s): %s", config->section.name.at,
                    config->url.items[fetch->address].at, ending->cause);
}

static OriginResult result_of_failure(Reason failure) {
    return failure == REASON_UNREACHABLE      ? ORIGIN_UNREACHABLE
           : failure == REASON_ORIGIN_TIMEOUT ? ORIGIN_TIMEOUT
                                              : ORIGIN_BROKEN;
}

/* Under a rate limit, each try that reaches the origin takes a turn of its own. */
static void send_again(Fetch *fetch, bool was_sent) {
    if (!is_metered(fetch)) {
        send_request(fetch, clock_now());
        return;
    }
    (was_sent ? turn_end : turn_put_back)(&fetch->turn);
    move(fetch, FETCH_QUEUED);
    fetch->queued_at = 0;
    alarm_set_soon(&fetch->alarm);
}

static void on_end(void *owner, const Ending *ending) {
    Fetch *fetch = owner;
    Reason failure = ending->failure;
    bool is_unanswered = fetch->state == FETCH_SENDING && failure != REASON_NO_MEMORY &&
                         failure != REASON_OVERLOADED;
    Resend resend = is_unanswered ? decide_resend(fetch, failure) : RESEND_NEVER;
    if (failure && resend != RESEND_TO_ANY_URL)
        log_failure(fetch, ending);
    Transfer *transfer = detach_transfer(fetch, is_unanswered && resend != RESEND_TO_ANY_URL);
    if (resend == RESEND_TO_ANY_URL)
        fetch->tried = ~((uint64_t)1 << fetch->address) & fetch->tried;
    if (resend != RESEND_NEVER) {
        bool was_sent = transfer_progress(transfer).was_sent;
        transfer_free(transfer);
        send_again(fetch, was_sent);
        return;
    }
    if (is_unanswered)
        upstream_note_result(fetch->upstream, &fetch->caller, result_of_failure(failure), 0, 0,
                             clock_now());
    end(fetch, *ending);
    transfer_free(transfer);
}

static void send_request(Fetch *fetch, Time now) {
    static const TransferEvents events = {on_interim, on_head, on_body, on_upload_taken, on_end};
    const UpstreamConfig *config = fetch->outgoing.upstream;
    fetch->address = upstream_take_address(fetch->upstream, config, fetch->tried, now);
    fetch->tried |= (uint64_t)1 << fetch->address;
    fetch->transfer = transfer_new(fetch->transport, &config->endpoints[fetch->address],
                                   &fetch->outgoing, &events, on_connected, fetch);
    if (!fetch->transfer) {
        upstream_return_address(fetch->upstream, config, fetch->address, false);
        end(fetch, (Ending){.failure = REASON_NO_MEMORY});
        return;
    }
    transfer_start(fetch->transfer, now);
}

/* In the queue */

static Admission enter(Fetch *fetch, Limit *limit, Ticket *ticket) {
    Admission admission = limit_enter(limit, ticket, &fetch->on_slot, fetch->is_urgent,
                                      fetch->outgoing.upstream->max_queue);
    fetch->has_queued |= admission == ADMIT_QUEUED;
    return admission;
}

/* The gates that a request passes, in order. It keeps what it has while it waits for the next. */
static Admission take_slots(Fetch *fetch) {
    Upstream *upstream = fetch->upstream;
    Admission admission = ADMIT_GRANTED;
    if (fetch->route->max_concurrent)
        admission = enter(fetch, &fetch->route->gate->limit, &fetch->route_ticket);
    if (fetch->is_urgent)
        limit_leave(&fetch->background_ticket);
    else if (admission == ADMIT_GRANTED && !fetch->outgoing.upstream->max_concurrent)
        admission = enter(fetch, &upstream->background, &fetch->background_ticket);
    return admission == ADMIT_GRANTED ? enter(fetch, &upstream->limit, &fetch->upstream_ticket)
                                      : admission;
}

static void begin(Fetch *fetch, Time now) {
    move(fetch, FETCH_SENDING);
    if (!fetch->outgoing.upload->has_ended)
        alarm_set(&fetch->alarm, now + slot_time_max);
    if (!fetch->started_at) {
        fetch->started_at = now;
        fetch->events->on_start(fetch->owner);
    }
    send_request(fetch, now);
}

/* The turn comes last, since the request must leave as soon as it has one. */
static void take_turn(Fetch *fetch, Time deadline, Time now) {
    RatePriority priority = fetch->is_urgent  ? RATE_FOR_CLIENT
                            : fetch->is_early ? RATE_FOR_EARLY_REFRESH
                                              : RATE_FOR_BACKGROUND;
    TurnState state = turn_take(&fetch->turn, priority, deadline);
    alarm_cancel(&fetch->alarm);
    if (state == TURN_REFUSED) {
        fetch->retry_after = fetch->turn.retry_after;
        end(fetch, (Ending){.failure = REASON_RATE_LIMITED});
    } else if (state == TURN_TAKEN) {
        fetch->retry_after = upstream_wait(fetch->upstream, &fetch->caller, true, now);
        if (fetch->retry_after)
            end(fetch, (Ending){.failure = REASON_BREAKER_OPEN});
        else
            begin(fetch, now);
    } else if (turn_frees_slot(&fetch->turn) && fetch->is_urgent) {
        limit_leave(&fetch->upstream_ticket);
    } else if (turn_frees_slot(&fetch->turn)) {
        fetch_give_up_slots(fetch);
    }
}

static void admit(void *owner) {
    Fetch *fetch = owner;
    if (fetch->state != FETCH_QUEUED)
        return;
    Time now = clock_now();
    if (!fetch->queued_at) {
        fetch->queued_at = now;
        /* A body may have broken in the read that began it. Its owner's task gets to say so. */
        if (!fetch->outgoing.upload->has_ended) {
            alarm_set_soon(&fetch->alarm);
            return;
        }
    }
    Time deadline = fetch->queued_at + fetch->outgoing.upstream->queue_timeout;
    Admission admission = take_slots(fetch);
    fetch->retry_after = upstream_wait(fetch->upstream, &fetch->caller,
                                       admission == ADMIT_GRANTED && !is_metered(fetch), now);
    if (fetch->retry_after)
        end(fetch, (Ending){.failure = REASON_BREAKER_OPEN});
    else if (admission == ADMIT_GRANTED && is_metered(fetch))
        take_turn(fetch, deadline, now);
    else if (admission == ADMIT_GRANTED)
        begin(fetch, now);
    else if (admission == ADMIT_FULL || now >= deadline)
        end(fetch, (Ending){.failure = REASON_OVERLOADED});
    else
        alarm_set(&fetch->alarm, MIN(deadline, now + queue_check_interval));
}

static void on_alarm(void *owner) {
    Fetch *fetch = owner;
    if (fetch->state == FETCH_QUEUED)
        admit(fetch);
    else if (fetch->state == FETCH_RECEIVING || !fetch->outgoing.upload->has_ended)
        fetch_give_up_slots(fetch);
}

void fetch_start(Fetch *fetch) {
    const Outgoing *outgoing = &fetch->outgoing;
    fetch->upstream = fetch->route->gate->upstream;
    fetch->caller = (Caller){fetch->route, outgoing->target, outgoing->block, fetch->url,
                             .is_read = !outgoing->body_size && method_is_safe(outgoing->method)};
    task_init(&fetch->on_slot, fetch->transport->loop, admit, fetch);
    alarm_init(&fetch->alarm, &fetch->transport->alarms, on_alarm, fetch);
    if (fetch->route->rate || outgoing->upstream->rate)
        turn_init(&fetch->turn, (Rate *[]){fetch->route->rate, outgoing->upstream->rate},
                  fetch->shares_a_quota, &fetch->on_slot);
    move(fetch, FETCH_QUEUED);
    alarm_set_soon(&fetch->alarm);
}

void fetch_hurry(Fetch *fetch) {
    if (!fetch->is_urgent && fetch->state == FETCH_QUEUED)
        alarm_set_soon(&fetch->alarm);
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
    return fetch->was_sent || (fetch->transfer && transfer_progress(fetch->transfer).was_sent);
}
