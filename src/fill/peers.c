#include "fill/peers.h"

#include "fill/commit.h"
#include "graphql/objects.h"
#include "policy/head.h"
#include "policy/peer.h"

/* A reader that pins a body this small harms nobody. */
enum { SMALL_BODY_SIZE = 16 * 1024 };

bool peers_ask(const FillOrder *order, Flight *flight, const Entry *purged) {
    Worker *worker = order->worker;
    const Entry *base = order->base;
    if (!fleet_is_sharing(worker->fleet) || order->marker.kind == MARKER_UNSHARED ||
        (!base && marker_recalls_private_answer(order->marker)))
        return false;
    /* Redis may be able to vouch for a copy that we cannot. */
    bool is_known = base && !(base->purge_state & (PURGE_STATE_DOUBTED | PURGE_STATE_UNPROVEN));
    LeaseOrder asking = {.purpose = order->purpose == FILL_CHECK ? LEASE_TO_LOOK : LEASE_TO_FETCH,
                         .key = order->key,
                         .primary_key = order->request->key,
                         .url = flight->url,
                         .known_id = is_known ? base->id : 0,
                         .purged = ledger_last_number(worker->cache->ledger, flight->url, purged),
                         .since = order->log_number,
                         .is_personal = order->is_personal};
    flight_swap_lease(flight, lease_start(worker->fleet, &asking, flight->fill));
    return flight->lease != NULL;
}

static PeerReply go_alone(const FillOrder *order, Flight *flight) {
    commit_drop_lease(flight);
    return order->purpose == FILL_CHECK ? PEERS_HAVE_TAUGHT : PEERS_LEAVE_IT_TO_US;
}

static PeerReply keep_ours(const FillOrder *order) {
    if (order->base)
        order->base->purge_state &= (uint8_t)~PURGE_STATE_UNCONFIRMED;
    return PEERS_HAVE_TAUGHT;
}

static size_t size_of(const Entry *entry) {
    return blob_slice(entry->body).text.size;
}

static bool store(const FillOrder *order, Entry *entry) {
    if (order->request->route->graphql_purge == GRAPHQL_PURGE_OBJECTS)
        objects_learn(entry_part(entry, PART_HIDDEN), clock_now());
    return size_of(entry) <= (size_t)order->request->route->config->cache.max_object &&
           store_can_keep(order->worker->cache->store, size_of(entry)) &&
           commit_entry(order, entry);
}

static PeerReply answer_with(Flight *flight, const Answer *answer, Source source, Reason refusal,
                             FlightStatus *status) {
    Entry *entry = answer->entry;
    flight_replace_body(flight, entry->body);
    *status = (FlightStatus){.progress = {.phase = FLIGHT_ANSWERED,
                                          .refusal = refusal,
                                          .length = (int64_t)size_of(entry),
                                          .is_shareable = true,
                                          .is_kept = true,
                                          .is_complete = true},
                             .tick = entry->checked,
                             .entry = entry_hold(entry),
                             .source = source,
                             .is_cacheable = true,
                             .log_number = answer->position.number};
    return PEERS_HAVE_ANSWERED;
}

static PeerEntry describe(const FillOrder *order, const Flight *flight, const Answer *answer) {
    const Entry *entry = answer->entry;
    const Entry *base = order->base;
    Position ours = ledger_position(order->worker->cache->ledger);
    return (PeerEntry){.is_purged = entry->purge_state != 0,
                       .is_fresh = clock_now() < entry_life(entry, order->request->route).expires,
                       .is_newer = !base || (entry->id != base->id && entry->born > base->born),
                       .was_awaited = answer->is_handed_over ||
                                      (lease_has_waited(flight->lease) &&
                                       answer->stored_at + 10 * MILLISECOND >= order->began_at),
                       .began_since = answer->position.epoch == ours.epoch &&
                                      answer->position.number >= order->log_number,
                       .base_is_purged = base && base->purge_state,
                       .only_checks = order->purpose == FILL_CHECK};
}

static PeerReply take_entry(const FillOrder *order, Flight *flight, const Answer *answer,
                            FlightStatus *status) {
    Entry *entry = answer->entry;
    ledger_admit_shared(order->worker->cache->ledger, entry, answer->position);
    if (answer->is_handed_over)
        entry->purge_state |= PURGE_STATE_VOID;
    PeerEntry facts = describe(order, flight, answer);
    PeerAction action = peer_decide(&facts);
    if (action == PEER_USE) {
        bool is_stored = store(order, entry);
        Source source = lease_has_waited(flight->lease) ? SOURCE_PEER : SOURCE_REDIS;
        /* Without room to store it, each slow reader would pin a copy, where a fetch can stream. */
        return is_stored || size_of(entry) <= SMALL_BODY_SIZE
                   ? answer_with(flight, answer, source, is_stored ? REASON_NONE : REASON_NO_MEMORY,
                                 status)
                   : go_alone(order, flight);
    }
    if (action == PEER_HAND_OVER)
        return answer_with(flight, answer, SOURCE_HAND_OVER, REASON_PURGED, status);
    if (action == PEER_KEEP_OURS)
        return keep_ours(order);
    if (action == PEER_STORE_AND_LOOK && store(order, entry))
        return PEERS_HAVE_TAUGHT;
    lease_look_past_entry(flight->lease);
    return PEERS_ARE_SILENT;
}

static PeerReply take_marker(const FillOrder *order, Flight *flight, Marker marker) {
    bool is_unshareable = marker.kind == MARKER_HIT_FOR_PASS && marker.reason != REASON_NO_CACHE &&
                          marker.reason != REASON_GRAPHQL_ERRORS;
    commit_drop_lease(flight);
    commit_nothing(order, flight,
                   &(HeadDecision){HEAD_RELAY, .marker = marker,
                                   .drops_base = is_unshareable && !order->is_personal});
    return PEERS_HAVE_TAUGHT;
}

static PeerReply take_answer(FillOrder *order, Flight *flight, const Answer *answer,
                             FlightStatus *status) {
    switch (answer->kind) {
    case ANSWER_ENTRY:
        if (!(answer->entry->flags & ENTRY_IS_VARY_INDEX))
            return take_entry(order, flight, answer, status);
        store_put(order->worker->cache->store, answer->entry);
        return PEERS_HAVE_TAUGHT;
    case ANSWER_MARKER:
        return take_marker(order, flight, answer->marker);
    case ANSWER_NOTHING:
        return keep_ours(order);
    case ANSWER_LEASE:
        if (answer->is_last_try)
            order->marker.kind = MARKER_RETRY;
        return PEERS_LEAVE_IT_TO_US;
    case ANSWER_ALONE:
        return go_alone(order, flight);
    default:
        return lease_has_waited(flight->lease) ? PEERS_ARE_FETCHING : PEERS_ARE_SILENT;
    }
}

PeerReply peers_hear(FillOrder *order, Flight *flight, FlightStatus *status) {
    Answer answer = lease_take_answer(flight->lease);
    PeerReply reply = take_answer(order, flight, &answer, status);
    entry_release(answer.entry);
    return reply;
}
