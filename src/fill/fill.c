#include "fill/fill.h"

#include "base/machine.h"
#include "base/random.h"
#include "fill/body.h"
#include "fill/commit.h"
#include "fill/inspection.h"
#include "fill/peers.h"
#include "http/conditional.h"
#include "policy/refresh.h"
#include "policy/revalidation.h"
#include "worker/encoder.h"

#include <stdlib.h>

/* In the order of a fill's life, since states are compared. */
typedef enum {
    FILL_ASKING_FLEET,
    FILL_WAITING_FOR_PEER,
    FILL_WAITING_FOR_HEAD,
    FILL_REFETCHING, /* a 304 was not about our copy */
    FILL_INSPECTING, /* the head is held back until the body has been read */
    FILL_STORING,
    FILL_STREAMING,
    FILL_COMMITTING, /* the body is whole, and Redis has yet to confirm the lease */
    FILL_DONE,
    FILL_FAILED,
    FILL_LOOK_AGAIN,
    FILL_STATE_COUNT
} FillState;

typedef struct {
    Flight flight;
    FillOrder order;
    FillState state;
    List link;
    Task task;
    Timer timer;
    Forward forward;
    MemoryClaim claim;
    Inspection *inspection;
    Position position; /* of the fleet's log when the fetch began */
    bool is_stored;
    Buffer url, withheld, trailers;
} Fill;

/* A fill that has ended is freed by its own task, so it may end within the fetch's events. */
static void move(Fill *fill, FillState next) {
    enum { ENDS = STATE(FILL_DONE) | STATE(FILL_FAILED) };
    static const unsigned legal[FILL_STATE_COUNT] = {
        [FILL_ASKING_FLEET] = STATE(FILL_WAITING_FOR_PEER) | STATE(FILL_WAITING_FOR_HEAD) |
                              STATE(FILL_LOOK_AGAIN) | ENDS,
        [FILL_WAITING_FOR_PEER] = STATE(FILL_WAITING_FOR_HEAD) | STATE(FILL_LOOK_AGAIN) | ENDS,
        [FILL_WAITING_FOR_HEAD] = STATE(FILL_REFETCHING) | STATE(FILL_INSPECTING) |
                                  STATE(FILL_STORING) | STATE(FILL_STREAMING) | ENDS,
        [FILL_REFETCHING] = STATE(FILL_WAITING_FOR_HEAD) | ENDS,
        [FILL_INSPECTING] = STATE(FILL_STORING) | STATE(FILL_STREAMING) | ENDS,
        [FILL_STORING] = STATE(FILL_STREAMING) | STATE(FILL_COMMITTING) | ENDS,
        [FILL_STREAMING] = ENDS,
        [FILL_COMMITTING] = STATE(FILL_DONE),
    };
    MACHINE_MOVE(fill->state, next, legal);
    if (next >= FILL_DONE) {
        flights_unlist(fill->order.worker->flights, &fill->flight);
        task_post(&fill->task);
    }
}

/* Until there is an answer, only clients that are to be sent away care how far it has come. */
static void publish_phase(Fill *fill, FlightPhase phase) {
    FlightStatus status = fill->flight.status;
    status.progress.phase = phase;
    flight_publish(&fill->flight, &status,
                   phase == FLIGHT_LOOK_AGAIN ||
                       fill->order.request->route->on_miss == ON_MISS_RETRY);
}

static void fail(Fill *fill, Reason failure) {
    FlightStatus status = fill->flight.status;
    HeadDecision decision = {HEAD_RELAY};
    Attempt attempt = answer_attempt(&fill->order, &fill->forward.fetch);
    if (!failure_is_ours(failure) && fill->state != FILL_STREAMING)
        decision.marker = failure_marker(&attempt, failure_status(failure), failure);
    if (fill->state <= FILL_WAITING_FOR_PEER)
        commit_drop_lease(&fill->flight);
    commit_nothing(&fill->order, &fill->flight, &decision);
    move(fill, FILL_FAILED);
    status.progress.failure = failure;
    status.retry_after = attempt.retry_after;
    flight_publish(&fill->flight, &status, true);
}

/* The body */

static void stop_storing(Fill *fill, Reason reason) {
    Attempt attempt = answer_attempt(&fill->order, &fill->forward.fetch);
    HeadDecision decision = head_decide_stream(&attempt, reason);
    FlightStatus status = fill->flight.status;
    commit_nothing(&fill->order, &fill->flight, &decision);
    move(fill, FILL_STREAMING);
    status.progress.is_kept = false;
    status.progress.refusal = reason;
    flight_publish(&fill->flight, &status, true);
    task_post(&fill->task);
}

static void take_body(Fill *fill, Text data) {
    Flight *flight = &fill->flight;
    size_t capacity = 0;
    Reason refusal = fill->state == FILL_STORING
                         ? body_plan_kept(&fill->claim, &fill->order, flight, data.size, &capacity)
                         : REASON_NONE;
    if (refusal)
        stop_storing(fill, refusal);
    if (fill->state == FILL_STREAMING)
        capacity = body_plan_stream(&fill->claim, &fill->order, flight, data.size);
    if (!flight_append(flight, data, capacity))
        fail(fill, REASON_NO_MEMORY);
    else if (fill->state == FILL_STREAMING && flight->body.end != flight->status.progress.length &&
             body_pace(&fill->claim, &fill->order, flight))
        fetch_pause(&fill->forward.fetch, true);
}

static void store(Fill *fill, bool is_confirmed) {
    Entry *entry = fill->flight.status.entry;
    if (!is_confirmed)
        entry->purge_state |= PURGE_STATE_UNCONFIRMED;
    fill->is_stored = fill->is_stored || commit_entry(&fill->order, entry);
}

/* While our own clock shows the lease in date, the entry is stored without waiting for Redis. */
static void commit(Fill *fill, Time now) {
    Flight *flight = &fill->flight;
    Worker *worker = fill->order.worker;
    Entry *entry = flight->status.entry;
    refresh_record_fetch(entry, now - fill->forward.fetch.started_at, fill->order.old_fetch_time,
                         flight->status.source == SOURCE_REVALIDATION);
    entry->expires -= refresh_jitter(entry, fill->order.request->route, now, random_fraction());
    if (!flight->lease) {
        store(fill, !worker->fleet || !order_is_shared(&fill->order));
        move(fill, FILL_DONE);
        return;
    }
    bool is_purged = ledger_state(worker->cache->ledger, entry) & PURGE_STATE_VOID;
    lease_settle(flight->lease,
                 &(Settlement){.entry = entry, .position = fill->position, .is_purged = is_purged});
    move(fill, FILL_COMMITTING);
    if (lease_is_in_date(flight->lease, now)) {
        store(fill, true);
        flights_unlist(worker->flights, flight);
    }
}

static void take_end(Fill *fill) {
    if (fill->state == FILL_STORING && !body_give_to_entry(&fill->order, &fill->flight))
        stop_storing(fill, REASON_NO_MEMORY);
    if (fill->state == FILL_STORING)
        commit(fill, clock_now());
    else
        move(fill, FILL_DONE);
    FlightStatus status = fill->flight.status;
    status.trailers = fill->trailers.failed ? TEXT("") : buffer_text(&fill->trailers);
    status.progress.is_complete = true;
    flight_publish(&fill->flight, &status, true);
}

static void take_head(Fill *fill, OriginHead head) {
    FlightStatus status;
    Reason failure = answer_take_head(&fill->order, &fill->flight, &fill->forward, head,
                                      &fill->withheld, &status);
    if (failure) {
        fail(fill, failure);
        return;
    }
    move(fill, status.progress.is_kept ? FILL_STORING : FILL_STREAMING);
    flight_publish(&fill->flight, &status, true);
    if (fill->state == FILL_STREAMING)
        task_post(&fill->task);
}

static bool is_receiving(const Fill *fill) {
    return fill->state == FILL_STORING || fill->state == FILL_STREAMING;
}

static void release_inspected(Fill *fill) {
    FIELDS_ON_STACK(fields);
    const Spool *held = inspection_body(fill->inspection);
    take_head(fill, inspection_head(fill->inspection, &fields));
    for (Text piece;
         is_receiving(fill) && (piece = spool_at(held, fill->flight.body.end).text).size;)
        take_body(fill, piece);
    inspection_free(fill->inspection);
    fill->inspection = NULL;
}

/* The fetch's events */

/* The position is read first: a purge in between then counts as later, which is the safe side. */
static void on_start(void *owner) {
    Fill *fill = owner;
    Ledger *ledger = fill->order.worker->cache->ledger;
    FlightStatus status = fill->flight.status;
    fill->position = ledger_position(ledger);
    fill->flight.checked = status.tick = ledger_tick(ledger);
    flight_publish(&fill->flight, &status, false);
    /* Our copy may have been purged while this waited, and a 304 would bring it back. */
    if (fill->forward.conditions_size &&
        (ledger_state(ledger, fill->order.base) & PURGE_STATE_VOID))
        forward_drop_conditions(&fill->forward);
    timer_set(&fill->timer, MIN(SECOND, fill->order.request->route->fill_timeout));
}

static void on_interim(void *owner, int status, Fields *fields) {
    Waiter *leader = ((Fill *)owner)->flight.leader;
    if (leader && leader->on_interim)
        leader->on_interim(leader, status, fields);
}

static void on_head(void *owner, int status, Fields *fields, int64_t length) {
    Fill *fill = owner;
    if (fill->state != FILL_WAITING_FOR_HEAD)
        return;
    BUFFER_ON_STACK(locations, 512);
    forward_take_head(&fill->forward, status, fields, &locations);
    if (status == 304 && fill->forward.conditions_size &&
        !revalidation_confirms(fields, fill->order.base))
        move(fill, FILL_REFETCHING);
    else if (!inspection_is_needed(&fill->order, status, fields))
        take_head(fill, (OriginHead){status, fields, length});
    else if ((fill->inspection = inspection_new(&fill->order, status, fields, length)))
        move(fill, FILL_INSPECTING);
    else
        fail(fill, REASON_NO_MEMORY);
    buffer_free(&locations);
}

static void on_body(void *owner, Text data) {
    Fill *fill = owner;
    if (fill->state == FILL_INSPECTING && inspection_add(fill->inspection, data))
        release_inspected(fill);
    if (is_receiving(fill))
        take_body(fill, data);
}

static void on_upload_taken(void *owner) {
}

static void on_end(void *owner, const Ending *ending) {
    Fill *fill = owner;
    const Fetch *fetch = &fill->forward.fetch;
    Time now = clock_now();
    if (fill->state >= FILL_COMMITTING)
        return;
    if (fetch_has_begun(fetch))
        observer_record_fetch(fill->order.worker->observer, fill->order.request,
                              now - fetch->started_at, now);
    buffer_add(&fill->trailers, ending->trailers);
    if (fill->state == FILL_REFETCHING)
        task_post(&fill->task);
    else if (ending->failure)
        fail(fill, ending->failure);
    else if (fill->state == FILL_INSPECTING)
        inspection_finish(fill->inspection, &fill->task);
    else
        take_end(fill);
}

/* A request that goes as it was sent keeps its own conditions. A 304 may forbid us to keep or
 * to decode our copy, so the client must be able to take that as it is. */
static bool may_revalidate(const FillOrder *order) {
    const Request *request = &order->request->http;
    if (!order->base || !(order->base->flags & ENTRY_HAS_VALIDATOR) ||
        request_is(request, "POST") || request_is(request, "OPTIONS"))
        return false;
    if (!order->is_background && entry_needs_decoding(order->base, order->request))
        return false;
    return order_is_shared(order) ||
           (!(request->fields.present & conditional_fields) && !request_is(request, "HEAD"));
}

/* Under a rate limit, such a refresh can be left out. */
static bool refreshes_early(const FillOrder *order) {
    const Entry *base = order->base;
    return order->is_background && base && !base->purge_state &&
           order->began_at < entry_life(base, order->request->route).expires;
}

static void fetch(Fill *fill) {
    static const FetchEvents events = {on_start,
                                       {on_interim, on_head, on_body, on_upload_taken, on_end}};
    const FillOrder *order = &fill->order;
    ForwardOrder forwarding = {
        .request = order->request,
        .manner = order->purpose == FILL_OWN ? FORWARD_AS_SENT : FORWARD_WHOLE,
        .asks_for_gzip = order->asks_for_gzip,
        .base = fill->state != FILL_REFETCHING && may_revalidate(order) ? order->base : NULL,
        .request_id = order->request_id,
        .events = &events,
        .owner = fill,
        .is_urgent = !order->is_background,
        .is_early = refreshes_early(order)};
    move(fill, FILL_WAITING_FOR_HEAD);
    if (!forward_prepare(&fill->forward, order->worker, &forwarding)) {
        fail(fill, REASON_NO_MEMORY);
        return;
    }
    fetch_start(&fill->forward.fetch);
    publish_phase(fill, FLIGHT_AT_ORIGIN);
}

/* The fill's own task */

static void look_again(Fill *fill) {
    move(fill, FILL_LOOK_AGAIN);
    publish_phase(fill, FLIGHT_LOOK_AGAIN);
}

static void hear_peers(Fill *fill) {
    FlightStatus status;
    PeerReply reply = peers_hear(&fill->order, &fill->flight, &status);
    if (reply == PEERS_LEAVE_IT_TO_US) {
        fetch(fill);
    } else if (reply == PEERS_HAVE_TAUGHT) {
        look_again(fill);
    } else if (reply == PEERS_HAVE_ANSWERED) {
        move(fill, FILL_DONE);
        flight_publish(&fill->flight, &status, true);
    } else if (reply == PEERS_ARE_FETCHING && fill->state == FILL_ASKING_FLEET) {
        move(fill, FILL_WAITING_FOR_PEER);
        publish_phase(fill, FLIGHT_AT_PEER);
    }
}

static void hear_settlement(Fill *fill) {
    Answer answer = lease_take_answer(fill->flight.lease);
    entry_release(answer.entry);
    if (answer.kind == ANSWER_LOST)
        store_remove(fill->order.worker->cache->store, fill->flight.status.entry);
    else if (answer.kind)
        store(fill, answer.kind == ANSWER_SETTLED);
    if (answer.kind)
        move(fill, FILL_DONE);
}

static void serve_demand(Fill *fill) {
    Flight *flight = &fill->flight;
    Demand demand = flight_demand(flight);
    bool is_of_use = fill->state == FILL_STORING ||
                     (order_is_shared(&fill->order) && fill->state != FILL_STREAMING &&
                      fill->state != FILL_WAITING_FOR_PEER);
    if (demand.has_clients && fill->state == FILL_WAITING_FOR_HEAD)
        fetch_hurry(&fill->forward.fetch);
    if (!demand.has_waiters && !is_of_use && flights_abandon(fill->order.worker->flights, flight))
        move(fill, FILL_DONE);
    else if (fill->state == FILL_STREAMING)
        fetch_pause(&fill->forward.fetch, body_pace(&fill->claim, &fill->order, flight));
}

static void clean_up(Fill *fill) {
    if (fetch_has_begun(&fill->forward.fetch))
        commit_check_found(&fill->order, &fill->flight, fill->is_stored);
    forward_free(&fill->forward);
    inspection_free(fill->inspection);
    commit_drop_lease(&fill->flight);
    timer_cancel(&fill->timer);
    list_remove(&fill->link);
    flight_finish(&fill->flight);
}

static void proceed(void *owner) {
    Fill *fill = owner;
    if (fill->state <= FILL_WAITING_FOR_PEER) {
        hear_peers(fill);
    } else if (fill->state == FILL_REFETCHING) {
        forward_free(&fill->forward);
        fetch(fill);
    } else if (fill->state == FILL_INSPECTING && inspection_is_done(fill->inspection)) {
        release_inspected(fill);
        if (is_receiving(fill))
            take_end(fill);
    } else if (fill->state == FILL_COMMITTING) {
        hear_settlement(fill);
    }
    if (fill->state < FILL_COMMITTING)
        serve_demand(fill);
    if (fill->state >= FILL_DONE)
        clean_up(fill);
}

/* Under heavy writes the history of purges is short, so a slow fetch checks as it goes. */
static void on_tick(void *owner) {
    Fill *fill = owner;
    Flight *flight = &fill->flight;
    Ledger *ledger = fill->order.worker->cache->ledger;
    uint64_t tick = ledger_tick(ledger);
    /* A stream whose readers have stalled must still close to newcomers, or they would get it old.
     */
    if (fill->state == FILL_STREAMING && flight->is_listed) {
        task_post(&fill->task);
        timer_set(&fill->timer, SECOND / 4);
    }
    if (fill->state >= FILL_STREAMING)
        return;
    if (fill->state == FILL_STORING)
        ledger_state(ledger, flight->status.entry);
    else if (!ledger_state_of_url(ledger, flight->url, flight->checked))
        flight->checked = tick;
    Time left =
        fill->forward.fetch.started_at + fill->order.request->route->fill_timeout - clock_now();
    if (fill->state == FILL_STORING && left <= 0)
        stop_storing(fill, REASON_STREAM);
    timer_set(&fill->timer, left > 0 ? MIN(left, SECOND) : SECOND);
}

/* Starting and freeing */

static void free_fill(Flight *flight) {
    Fill *fill = OWNER_OF(flight, Fill, flight);
    body_release(&fill->claim, fill->order.worker->load);
    buffer_free(&fill->url);
    buffer_free(&fill->withheld);
    buffer_free(&fill->trailers);
    entry_release(fill->order.base);
    cache_request_release((CacheRequest *)fill->order.request);
    free(fill);
}

static Fill *fill_new(const FillOrder *order) {
    Fill *fill = malloc(sizeof *fill);
    if (!fill)
        return NULL;
    *fill = (Fill){.order = *order};
    fill->order.request = cache_request_copy(order->request);
    fill->order.occupant = NULL;
    flight_init(&fill->flight, &fill->task, order_is_shared(order), free_fill);
    task_init(&fill->task, order->worker->loop, proceed, fill);
    timer_init(&fill->timer, order->worker->loop, on_tick, fill);
    cache_request_add_url(order->request, &fill->url);
    fill->flight.url = buffer_text(&fill->url);
    fill->flight.base = entry_hold(order->base);
    if (fill->order.request && !fill->url.failed)
        return fill;
    flight_finish(&fill->flight);
    return NULL;
}

static void begin(Fill *fill, const Entry *purged) {
    list_append(&fill->order.worker->fills, &fill->link);
    if (order_is_shared(&fill->order) && peers_ask(&fill->order, &fill->flight, purged))
        return;
    (fill->order.purpose == FILL_CHECK ? look_again : fetch)(fill);
}

JoinResult fill_start(const FillOrder *order, Waiter *waiter) {
    Fill *fill = fill_new(order);
    Entry *purged = NULL;
    JoinResult result = JOIN_LEADS;
    if (!fill)
        return JOIN_FAILED;
    if (order_is_shared(order))
        result = flights_join(order->worker->flights, order, waiter, &fill->flight, &purged);
    else
        flight_add_waiter(&fill->flight, waiter, true);
    if (result == JOIN_LEADS)
        begin(fill, purged ? purged : order->occupant);
    else
        flight_finish(&fill->flight);
    entry_release(purged);
    return result;
}

void fills_abort(Worker *worker) {
    LIST_EACH (link, &worker->fills) {
        Fill *fill = OWNER_OF(link, Fill, link);
        if (fill->state < FILL_COMMITTING)
            fail(fill, REASON_OVERLOADED);
        if (fill->state >= FILL_DONE)
            clean_up(fill);
    }
}
