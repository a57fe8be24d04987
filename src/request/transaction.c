#include "request/transaction.h"

#include "base/epoch.h"
#include "base/machine.h"
#include "base/metrics.h"
#include "cache/key.h"
#include "fill/fill.h"
#include "policy/head.h"
#include "request/deliver.h"
#include "request/facts.h"
#include "request/keying.h"
#include "request/pass.h"
#include "request/persisted.h"
#include "request/relay.h"
#include "worker/encoder.h"

#include <stdlib.h>

/* In the order of a transaction's life, since states are compared. */
typedef enum {
    TRANSACTION_READING_BODY, /* which is part of its key */
    TRANSACTION_AUTHENTICATING,
    TRANSACTION_LOOKING_UP,
    TRANSACTION_WAITING_FOR_HEAD,
    TRANSACTION_ENCODING,
    TRANSACTION_STREAMING,
    TRANSACTION_PASSING, /* a pass has taken the client over */
    TRANSACTION_DONE,
    TRANSACTION_STATE_COUNT
} TransactionState;

/* All that a request which is answered at once ever has. */
struct Transaction {
    Client client;
    TransactionState state;
    Journey journey;
    struct Wait *wait; /* once it has moved to the heap */
};

/* A transaction's home while it waits. */
typedef struct Wait {
    Transaction transaction;
    Waiter waiter;
    Timer timer;
    Refresh refresh;
    Keying keying;
    QueryCall *recall; /* once the fleet has been asked about its persisted query */
    Encoding *encoding;
    Text withheld; /* the flight's, while its entry is decoded */
    Relay relay;
} Wait;

static void proceed(void *owner);
static void on_timer(void *owner);
static void attach(Wait *wait);

static void wait_free(Wait *wait) {
    flight_leave(&wait->waiter);
    keying_free(&wait->keying);
    query_call_free(wait->recall);
    encoder_cancel(wait->encoding);
    task_cancel(&wait->waiter.wake);
    timer_cancel(&wait->timer);
    relay_free(&wait->relay);
    client_release(&wait->transaction.client);
    free(wait);
}

/* After either of the last two states, the transaction is gone. */
static void move(Transaction *transaction, TransactionState next) {
    enum { ENDS = STATE(TRANSACTION_PASSING) | STATE(TRANSACTION_DONE) };
    enum {
        GOES_ON = STATE(TRANSACTION_LOOKING_UP) | STATE(TRANSACTION_WAITING_FOR_HEAD) |
                  STATE(TRANSACTION_ENCODING) | ENDS
    };
    static const unsigned legal[TRANSACTION_STATE_COUNT] = {
        [TRANSACTION_READING_BODY] = STATE(TRANSACTION_AUTHENTICATING) | ENDS,
        [TRANSACTION_AUTHENTICATING] = STATE(TRANSACTION_LOOKING_UP) | ENDS,
        [TRANSACTION_LOOKING_UP] = GOES_ON,
        [TRANSACTION_WAITING_FOR_HEAD] = GOES_ON | STATE(TRANSACTION_STREAMING),
        [TRANSACTION_ENCODING] = ENDS,
        [TRANSACTION_STREAMING] = STATE(TRANSACTION_DONE),
    };
    MACHINE_MOVE(transaction->state, next, legal);
    if (next >= TRANSACTION_PASSING) {
        entry_release(transaction->journey.stale);
        if (transaction->wait)
            wait_free(transaction->wait);
    } else if (next >= TRANSACTION_ENCODING) {
        client_end_wait(&transaction->client);
        timer_cancel(&transaction->wait->timer);
    }
}

static Wait *wait_new(const Transaction *transaction) {
    Loop *loop = transaction->client.worker->loop;
    Wait *wait = malloc(sizeof *wait);
    if (!wait)
        return NULL;
    *wait = (Wait){.transaction = *transaction};
    if (!client_move(&wait->transaction.client, &transaction->client)) {
        free(wait);
        return NULL;
    }
    wait->transaction.wait = wait;
    task_init(&wait->waiter.wake, loop, proceed, wait);
    timer_init(&wait->timer, loop, on_timer, wait);
    if (transaction->client.stream)
        attach(wait);
    return wait;
}

/* Ways to end */

static void conclude_refresh(Transaction *transaction, Reason failure) {
    Refresh refresh = transaction->wait->refresh;
    bool was_left_out = failure == REASON_RATE_LIMITED && refresh.replaced_id;
    metric_add(METRIC_REFRESH_FAILURES,
               failure && failure != REASON_PURGED && !was_left_out && transaction->journey.rounds);
    move(transaction, TRANSACTION_DONE);
    if (refresh.done)
        refresh.done(refresh.owner, failure);
}

static void refuse(Transaction *transaction, int status, Reason reason, Time retry_after) {
    deliver_error(&transaction->client, status, reason, retry_after);
    move(transaction, TRANSACTION_DONE);
}

static void pass(Transaction *transaction, Reason bypass) {
    pass_start(&transaction->client, bypass,
               transaction->wait ? buffer_text(&transaction->wait->keying.body) : TEXT(""));
    move(transaction, TRANSACTION_PASSING);
}

/* Without memory for its body, a request cannot even be passed. */
static void pass_unkeyed(Transaction *transaction, Reason bypass) {
    if (bypass == REASON_NO_MEMORY)
        refuse(transaction, 503, bypass, 0);
    else
        pass(transaction, bypass);
}

/* The transaction on the heap, or NULL if it has been refused for lack of memory. */
static Transaction *keep(Transaction *transaction) {
    Wait *wait = transaction->wait ? transaction->wait : wait_new(transaction);
    if (!wait)
        refuse(transaction, 503, REASON_NO_MEMORY, 0);
    return wait ? &wait->transaction : NULL;
}

static void hold_entry(Transaction *transaction, Entry *entry) {
    Entry *old = transaction->journey.stale;
    transaction->journey.stale = entry_hold(entry);
    entry_release(old);
}

static void decode(Transaction *transaction, Entry *entry) {
    if (entry->encoding_state == ENCODING_IMPOSSIBLE) {
        pass(transaction, REASON_TOO_LARGE);
    } else if ((transaction = keep(transaction))) {
        Wait *wait = transaction->wait;
        hold_entry(transaction, entry);
        move(transaction, TRANSACTION_ENCODING);
        if (!encoder_await(transaction->client.worker, entry, &wait->waiter.wake, &wait->encoding))
            refuse(transaction, 503, REASON_NO_MEMORY, 0);
    }
}

static void serve_decoded(Transaction *transaction, Entry *entry) {
    if (deliver_entry(&transaction->client, entry, transaction->wait->withheld, clock_now()))
        move(transaction, TRANSACTION_DONE);
    else
        pass(transaction,
             entry->encoding_state == ENCODING_IMPOSSIBLE ? REASON_TOO_LARGE : REASON_NO_MEMORY);
}

static void serve(Transaction *transaction, Entry *entry, Report report, Time now) {
    transaction->client.seen.report = report;
    transaction->client.seen.saved = entry->fetch_time;
    if (deliver_entry(&transaction->client, entry, TEXT(""), now))
        move(transaction, TRANSACTION_DONE);
    else
        decode(transaction, entry);
}

static void serve_hit(Transaction *transaction, const Lookup *lookup, Time now) {
    serve(transaction, lookup->entry,
          (Report){lookup->use == USE_STALE_AND_REFRESH ? OUTCOME_STALE : OUTCOME_HIT}, now);
}

/* No answer is to be had, so the client gets stale if that is allowed. */
static void fail(Transaction *transaction, int status, Reason reason, Time retry_after) {
    Time now = clock_now();
    if (!transaction->client.stream)
        conclude_refresh(transaction, reason);
    else if (reason == REASON_ONLY_IF_CACHED ||
             !facts_may_serve_stale(&transaction->client, &transaction->journey, now))
        refuse(transaction, status, reason, retry_after);
    else
        serve(transaction, transaction->journey.stale,
              (Report){OUTCOME_STALE, reason, reason == REASON_BACKING_OFF ? NULL : "stale",
                       reason == REASON_ORIGIN_ERROR ? status : 0},
              now);
}

/* Looking up */

static void set_deadline(Transaction *transaction, Time now) {
    const CacheRequest *request = transaction->client.request;
    bool has_little_patience =
        transaction->journey.may_be_personal || fields_have(&request->http.fields, FIELD_RANGE);
    timer_set(&transaction->wait->timer,
              waiter_next_check(now - transaction->journey.missed_at, request->route->wait_timeout,
                                has_little_patience));
}

/* A fetch of the client's own is bounded by the upstream's time-outs alone. */
static JoinResult wait_for_head(Transaction *transaction, const FillOrder *order) {
    Wait *wait = transaction->wait;
    flight_leave(&wait->waiter);
    move(transaction, TRANSACTION_WAITING_FOR_HEAD);
    transaction->journey.rounds++;
    if (transaction->client.stream && order_is_shared(order))
        set_deadline(transaction, order->began_at);
    else
        timer_cancel(&wait->timer);
    JoinResult result = fill_start(order, &wait->waiter);
    if (result == JOIN_FAILED) {
        fail(transaction, 503, REASON_NO_MEMORY, 0);
    } else if (result == JOIN_LOOK_AGAIN) {
        move(transaction, TRANSACTION_LOOKING_UP);
        task_post(&wait->waiter.wake);
    }
    return result;
}

static void fetch(Transaction *transaction, const Lookup *lookup, const Miss *miss, bool is_alone,
                  Time now) {
    Client *client = &transaction->client;
    Journey *journey = &transaction->journey;
    if (client->stream && !client_begin_wait(client)) {
        fail(transaction, 503, REASON_OVERLOADED, 0);
        return;
    }
    if (!journey->rounds) {
        journey->missed_at = now;
        journey->log_number = ledger_highest_number(client->worker->cache->ledger);
    }
    journey->may_be_personal = miss->may_be_personal;
    journey->was_unshareable = marker_tells_of_unshareable(miss->marker);
    /* A client is told to come back only if its coming back is likely to find an entry. */
    journey->is_impatient = client->request->route->on_miss == ON_MISS_RETRY && !is_alone &&
                            !lookup->is_personal && !miss->marker.kind && !miss->has_entry;
    bool only_checks = lookup_is_unconfirmed(lookup) && !transaction->wait->refresh.replaced_id;
    FillOrder order = facts_order(client, lookup,
                                  is_alone      ? FILL_OWN
                                  : only_checks ? FILL_CHECK
                                                : FILL_SHARED,
                                  miss->marker);
    order.log_number = journey->log_number;
    order.must_lead = miss->has_entry;
    if (wait_for_head(transaction, &order) == JOIN_BUSY)
        serve_hit(transaction, lookup, now);
}

/* Another instance may have seen the text of its persisted query. */
static void pass_unknown_hash(Transaction *transaction) {
    if (!(transaction = keep(transaction)))
        return;
    Wait *wait = transaction->wait;
    if (!persisted_await_fleet(&transaction->client, &wait->recall, &wait->waiter.wake))
        pass(transaction, REASON_UNKNOWN_HASH);
}

static void take_miss(Transaction *transaction, const Lookup *lookup, bool is_hit, Time now) {
    Miss miss = facts_of_miss(&transaction->client, &transaction->journey, lookup, is_hit, now);
    MissDecision decision = miss_decide(&miss);
    transaction->client.seen.report.forward = facts_forward(&miss, lookup);
    hold_entry(transaction, lookup->entry);
    persisted_share(&transaction->client, now);
    if (decision.action == MISS_SERVE)
        serve_hit(transaction, lookup, now);
    else if (decision.reason == REASON_UNKNOWN_HASH)
        pass_unknown_hash(transaction);
    else if (decision.action == MISS_PASS)
        pass(transaction, decision.reason);
    else if (decision.action == MISS_FAIL)
        fail(transaction, decision.status, decision.reason,
             decision.reason == REASON_BACKING_OFF ? miss.marker.until - now : 0);
    else if ((transaction = keep(transaction)))
        fetch(transaction, lookup, &miss, decision.action == MISS_FETCH_ALONE, now);
}

/* Once the fleet has been asked, a copy that it could not confirm is as good as there is. */
static bool is_refreshed(const Transaction *transaction, const Lookup *lookup) {
    assert(transaction->wait);
    return (lookup->use == USE_FRESH ||
            (lookup_is_unconfirmed(lookup) && transaction->journey.rounds)) &&
           lookup->entry->id != transaction->wait->refresh.replaced_id;
}

static void look_up(Transaction *transaction, Time now) {
    Worker *worker = transaction->client.worker;
    const CacheRequest *request = transaction->client.request;
    bool has_client = transaction->client.stream != NULL;
    bool has_waited = transaction->journey.rounds > 0;
    move(transaction, TRANSACTION_LOOKING_UP);
    if (transaction->wait)
        flight_leave(&transaction->wait->waiter);
    if (has_client && has_waited && facts_has_lapsed(request, now)) {
        pass(transaction, REASON_AUTH_EXPIRED);
        return;
    }
    epoch_enter();
    Lookup lookup = cache_lookup(worker->cache, request, now, worker->recheck_within);
    bool is_hit = has_client && lookup_is_hit(request, &lookup, has_waited, now);
    if (is_hit && !worker->on_hit(worker, request, &lookup, !has_waited, now))
        serve_hit(transaction, &lookup, now);
    else if (!has_client && is_refreshed(transaction, &lookup))
        conclude_refresh(transaction, REASON_NONE);
    else
        take_miss(transaction, &lookup, is_hit, now);
    epoch_leave();
}

/* Waiting on a flight */

static void fetch_alone(Transaction *transaction, Reason known) {
    const CacheRequest *request = transaction->client.request;
    Time now = clock_now();
    Lookup nothing = {.key = request->key,
                      .is_personal = cache_request_is_personal(request, TEXT(""))};
    if (facts_has_lapsed(request, now))
        pass(transaction, REASON_AUTH_EXPIRED);
    else
        fetch(transaction, &nothing, &(Miss){.marker.reason = known}, true, now);
}

static void take_answer(Transaction *transaction, const FlightSnapshot *snapshot) {
    Wait *wait = transaction->wait;
    RelayResult result = relay_begin(&wait->relay, &transaction->client, &wait->waiter, snapshot);
    if (result == RELAY_NEEDS_DECODING) {
        wait->withheld = wait->waiter.is_leader ? snapshot->status.withheld : TEXT("");
        decode(transaction, snapshot->status.entry);
    } else {
        move(transaction, result == RELAY_HAS_ENDED ? TRANSACTION_DONE : TRANSACTION_STREAMING);
    }
}

static void act(Transaction *transaction, WaiterAction action, const FlightSnapshot *snapshot) {
    const FlightStatus *status = &snapshot->status;
    Reason failure = status->progress.failure;
    Reason refusal = status->progress.refusal;
    if (action == WAITER_LOOK_AGAIN) {
        transaction->journey.refusals += status->is_refusal;
        look_up(transaction, clock_now());
    } else if (action == WAITER_FETCH_ALONE ||
               (action == WAITER_DELIVER && transaction->client.stream &&
                snapshot->has_fallen_behind)) {
        fetch_alone(transaction, refusal);
    } else if (action == WAITER_COME_BACK) {
        refuse(transaction, (int)transaction->client.request->route->retry_status, REASON_FILLING,
               SECOND);
    } else if (action == WAITER_FAIL && failure) {
        fail(transaction, failure_status(failure), failure, status->retry_after);
    } else if (action == WAITER_FAIL) {
        fail(transaction, status->entry->status, refusal ? refusal : REASON_NO_CACHE, 0);
    } else if (action == WAITER_DELIVER && transaction->client.stream) {
        take_answer(transaction, snapshot);
    } else if (action == WAITER_DELIVER) {
        conclude_refresh(transaction, REASON_NONE);
    }
}

static void consult_flight(Transaction *transaction, bool is_due) {
    Client *client = &transaction->client;
    Waiter *waiter = &transaction->wait->waiter;
    FlightSnapshot snapshot = flight_snapshot(waiter);
    const Progress *progress = &snapshot.status.progress;
    Waiting waiting = facts_of_waiter(client, &transaction->journey, waiter, &snapshot.status);
    WaiterAction action =
        (client->stream ? waiter_decide : waiter_decide_in_background)(progress, &waiting);
    if (action != WAITER_WAIT || !is_due) {
        act(transaction, action, &snapshot);
    } else {
        Time now = clock_now();
        /* Timers may fire a little early. */
        Time waited = now - transaction->journey.missed_at + 10 * MILLISECOND;
        action = waiter_decide_on_time(progress, &waiting,
                                       waited >= client->request->route->wait_timeout);
        if (action == WAITER_FAIL)
            fail(transaction, 504, REASON_WAIT_TIMEOUT, 0);
        else if (action == WAITER_FETCH_ALONE)
            fetch_alone(transaction, REASON_NONE);
        else
            set_deadline(transaction, now);
    }
    flight_snapshot_release(&snapshot);
}

/* Arriving */

static void take_verdict(Transaction *transaction, AuthVerdict verdict, Time now) {
    if (verdict.result == AUTH_PASSED)
        look_up(transaction, now);
    else if (verdict.result == AUTH_FAILED)
        pass_unkeyed(transaction, verdict.reason);
    else if ((transaction = keep(transaction)) &&
             !keying_await_verdict(&transaction->wait->keying, &transaction->client,
                                   &transaction->wait->waiter.wake))
        pass(transaction, REASON_AUTH_BUSY);
}

static void proceed(void *owner) {
    Wait *wait = owner;
    Transaction *transaction = &wait->transaction;
    Client *client = &transaction->client;
    if (transaction->state == TRANSACTION_WAITING_FOR_HEAD) {
        consult_flight(transaction, false);
    } else if (transaction->state == TRANSACTION_STREAMING) {
        if (relay_continue(&wait->relay, client, &wait->waiter) == RELAY_HAS_ENDED)
            move(transaction, TRANSACTION_DONE);
    } else if (transaction->state == TRANSACTION_LOOKING_UP) {
        look_up(transaction, clock_now());
    } else if (transaction->state == TRANSACTION_AUTHENTICATING) {
        take_verdict(transaction, keying_take_verdict(&wait->keying, client), clock_now());
    } else if (transaction->state == TRANSACTION_ENCODING && !wait->encoding) {
        serve_decoded(transaction, transaction->journey.stale);
    }
}

static void on_timer(void *owner) {
    Transaction *transaction = &((Wait *)owner)->transaction;
    if (transaction->state == TRANSACTION_WAITING_FOR_HEAD)
        consult_flight(transaction, true);
}

static void on_body(void *owner, Text data) {
    Wait *wait = owner;
    Transaction *transaction = &wait->transaction;
    if (transaction->state != TRANSACTION_READING_BODY)
        return;
    Reason refusal = keying_add_body(&wait->keying, &transaction->client, data);
    if (refusal)
        pass_unkeyed(transaction, refusal);
}

static void on_body_end(void *owner, Text trailers) {
    Wait *wait = owner;
    if (wait->transaction.state != TRANSACTION_READING_BODY)
        return;
    move(&wait->transaction, TRANSACTION_AUTHENTICATING);
    take_verdict(&wait->transaction, keying_end_body(&wait->keying, &wait->transaction.client),
                 clock_now());
}

static void on_sent(void *owner) {
    task_post(&((Wait *)owner)->waiter.wake);
}

static void on_closed(void *owner) {
    Transaction *transaction = &((Wait *)owner)->transaction;
    client_abandon(&transaction->client);
    move(transaction, TRANSACTION_DONE);
}

static void on_interim(Waiter *leader, int status, Fields *fields) {
    Transaction *transaction = &OWNER_OF(leader, Wait, waiter)->transaction;
    if (transaction->state == TRANSACTION_WAITING_FOR_HEAD)
        deliver_interim(&transaction->client, status, fields);
}

static void attach(Wait *wait) {
    static const StreamEvents events = {on_body, on_body_end, on_sent, on_closed};
    wait->waiter.on_interim = on_interim;
    stream_attach(wait->transaction.client.stream, &events, wait);
}

void transaction_serve(const Client *client, CacheRequest *request) {
    Transaction transaction = {*client, .journey.tick = ledger_tick(client->worker->cache->ledger)};
    Time now = request->http.began;
    if (!request_has_whole_body(&request->http)) {
        keep(&transaction);
        return;
    }
    move(&transaction, TRANSACTION_AUTHENTICATING);
    take_verdict(&transaction, keying_try(request, now), now);
}

Transaction *transaction_refresh(Worker *worker, const CacheRequest *request, Refresh refresh) {
    Wait *wait = wait_new(&(Transaction){{worker, .request = request}, TRANSACTION_LOOKING_UP});
    if (!wait)
        return NULL;
    wait->refresh = refresh;
    task_post(&wait->waiter.wake);
    return &wait->transaction;
}

void transaction_cancel(Transaction *transaction) {
    if (transaction)
        move(transaction, TRANSACTION_DONE);
}
