/* A lease's life. Apart from the calls of lease.h, all of it runs on the fleet's thread, with one
 * call of the script out at a time. */
#include "fleet/leases.h"

#include "base/machine.h"
#include "base/metrics.h"
#include "fleet/batch.h"
#include "fleet/channels.h"
#include "fleet/lease_script.h"
#include "fleet/mailbox.h"

#include <stdlib.h>

typedef enum {
    LEASE_LOOKING,  /* for the entry or the lease; also while the flight weighs an answer */
    LEASE_WAITING,  /* on another holder */
    LEASE_HELD,     /* and renewed, while the flight fetches */
    LEASE_SETTLING, /* the outcome is on its way to Redis */
    LEASE_LOST,     /* to another holder; an entry may still be handed over */
} LeaseState;

/* Entries that keep turning out unreadable must not make a loop. */
enum { BAD_ENTRIES_MAX = 3 };

struct Leases {
    Redis *redis;
    Store *store;
    const Position *position;
    Bodies *bodies;
    Channels channels;
    Inbox inbox;
    Batches batches;
    Command command; /* the one being written; its memory is used again */
};

struct Lease {
    Mailbox mailbox;
    /* Written by the flight's thread before the orders that need them. */
    _Atomic(Entry *) move_to;
    Settlement settlement;
    /* Read by the flight's thread. */
    _Atomic LeaseState state;
    _Atomic Time in_date_until;
    atomic_uint waits;

    Leases *leases;
    Claim claim;
    Timer timer;
    BatchCall call;
    void (*on_reply)(Lease *lease, const redisReply *reply);
    Time sent_at;
    Listener listener;
    Shipment shipment;
    Finding download; /* whose body the shipment reads */
    unsigned bad_entries;
    char url_text[];
};

static void move(Lease *lease, LeaseState to) {
    static const unsigned legal[] = {
        [LEASE_LOOKING] = STATE(LEASE_WAITING) | STATE(LEASE_HELD),
        [LEASE_WAITING] = STATE(LEASE_LOOKING),
        [LEASE_HELD] = STATE(LEASE_SETTLING) | STATE(LEASE_LOST),
        [LEASE_SETTLING] = STATE(LEASE_LOST),
        [LEASE_LOST] = 0,
    };
    MACHINE_MOVE(lease->state, to, legal);
}

static Command *new_command(const Lease *lease) {
    Command *command = &lease->leases->command;
    buffer_clear(&command->text);
    command->count = 0;
    return command;
}

static void call(Lease *lease, void (*on_reply)(Lease *, const redisReply *)) {
    lease->on_reply = on_reply;
    lease->sent_at = clock_now();
    batch_send(&lease->leases->batches, &lease->call, &lease->leases->command);
}

static void lease_free(Lease *lease) {
    mailbox_free(&lease->mailbox);
    entry_release(lease->move_to);
    entry_release(lease->settlement.entry);
    free(lease);
}

/* The fleet's thread must not touch the lease after this. */
static void finish(Lease *lease, AnswerKind kind) {
    shipment_cancel(&lease->shipment);
    entry_release(lease->download.answer.entry);
    channel_leave(&lease->listener);
    timer_cancel(&lease->timer);
    if (mailbox_close(&lease->mailbox, kind))
        lease_free(lease);
}

static void order_check(void *lease) {
    mailbox_order(&((Lease *)lease)->mailbox, ORDER_CHECK);
}

/* Holding */

static void keep_in_date(Lease *lease) {
    Time duration = lease->leases->redis->config->lease;
    if (lease->state != LEASE_LOST)
        lease->in_date_until = lease->sent_at + duration;
    timer_set(&lease->timer, duration / 3);
}

static void note_any_loss(Lease *lease, const redisReply *reply) {
    if (!claim_read_loss(&lease->claim, reply) || lease->state == LEASE_LOST)
        return;
    move(lease, LEASE_LOST);
    lease->in_date_until = 0;
    metric_add(METRIC_LEASES_LOST, 1);
}

static void on_renewed(Lease *lease, const redisReply *reply) {
    note_any_loss(lease, reply);
    if (reply)
        keep_in_date(lease);
    else
        timer_set(&lease->timer, lease->leases->redis->config->lease / 6);
}

static void renew(Lease *lease) {
    claim_renew(&lease->claim, new_command(lease));
    call(lease, on_renewed);
}

static void move_to_entry(Lease *lease) {
    Entry *entry = atomic_exchange(&lease->move_to, NULL);
    Key old_key = lease->claim.order.key;
    if (entry && (lease->state == LEASE_HELD || lease->state == LEASE_LOST)) {
        lease->claim.order.key = entry->node.key;
        claim_move(&lease->claim, new_command(lease), entry, old_key, lease->state == LEASE_LOST);
        call(lease, on_renewed);
    }
    entry_release(entry);
}

/* Looking */

static void answer(Lease *lease, Answer given) {
    if (given.kind == ANSWER_LEASE) {
        move(lease, LEASE_HELD);
        channel_leave(&lease->listener);
        keep_in_date(lease);
        metric_add(METRIC_LEASES_TAKEN, 1);
    }
    mailbox_answer(&lease->mailbox, given);
}

static void pass_over_bad_entry(Lease *lease) {
    if (++lease->bad_entries < BAD_ENTRIES_MAX)
        mailbox_order(&lease->mailbox, ORDER_LOOK);
    else
        answer(lease, (Answer){.kind = ANSWER_ALONE});
}

/* The checksum also tells if another entry took this one's place between two pieces. */
static void on_downloaded(void *owner) {
    Lease *lease = owner;
    Finding finding = lease->download;
    lease->download = (Finding){0};
    if (shipment_is_whole(&lease->shipment) &&
        lease->shipment.checksum == finding.body.checksum_after) {
        answer(lease, finding.answer);
    } else {
        entry_release(finding.answer.entry);
        pass_over_bad_entry(lease);
    }
}

/* Without room for the body, the flight's own fetch can at least stream it. */
static void download(Lease *lease, const Finding *finding) {
    Entry *entry = finding->answer.entry;
    if (!store_make_room(lease->leases->store, finding->body.size) ||
        !(entry->body = blob_new(finding->body.size))) {
        entry_release(entry);
        answer(lease, (Answer){.kind = ANSWER_ALONE});
        return;
    }
    lease->download = *finding;
    lease->shipment = (Shipment){.kind = finding->read,
                                 .body = entry->body,
                                 .offset = finding->body.offset,
                                 .checksum = finding->body.checksum_before,
                                 .on_end = on_downloaded,
                                 .owner = lease};
    claim_add_key(&lease->shipment.key, &lease->claim,
                  finding->answer.is_handed_over ? "handover" : "entry");
    shipment_start(&lease->shipment, lease->leases->bodies);
}

static void wait_for_holder(Lease *lease, Time left) {
    move(lease, LEASE_WAITING);
    if (lease->waits++ == 0) {
        metric_add(METRIC_LEASES_AWAITED, 1);
        answer(lease, (Answer){0});
    }
    timer_set(&lease->timer, MIN(left, lease->leases->redis->config->lease) + 5 * MILLISECOND);
    if (lease->listener.channel)
        return;
    BUFFER_ON_STACK(key, 256);
    claim_add_key(&key, &lease->claim, "lease");
    channel_join(&lease->leases->channels, &lease->listener, buffer_text(&key));
    buffer_free(&key);
}

static void on_looked(Lease *lease, const redisReply *reply) {
    Finding finding = claim_read_look(&lease->claim, reply);
    if (finding.kind == FOUND_HOLDER)
        wait_for_holder(lease, finding.lease_left);
    else if (finding.kind == FOUND_OUTLINE)
        download(lease, &finding);
    else if (finding.kind == FOUND_DAMAGE)
        pass_over_bad_entry(lease);
    else
        answer(lease, finding.answer);
}

static void look(Lease *lease) {
    if (lease->state != LEASE_LOOKING)
        move(lease, LEASE_LOOKING);
    claim_look(&lease->claim, new_command(lease), *lease->leases->position);
    call(lease, on_looked);
}

/* Settling */

static bool is_uploading(const Lease *lease) {
    return shipment_is_busy(&lease->shipment) && lease->shipment.kind == WRITE_LIST;
}

static bool has_large_body(const Entry *entry) {
    return entry && blob_slice(entry->body).text.size > SMALL_BODY_SIZE_MAX;
}

static void on_settled(Lease *lease, const redisReply *reply) {
    note_any_loss(lease, reply);
    finish(lease, lease->state == LEASE_LOST ? ANSWER_LOST : reply ? ANSWER_SETTLED : ANSWER_ALONE);
}

/* With an entry, the marker is used only if Redis does not take the entry. */
static void commit(Lease *lease, Settlement settlement) {
    const Shipment *upload = has_large_body(settlement.entry) ? &lease->shipment : NULL;
    if (settlement.entry)
        settlement.marker = (Marker){MARKER_UNSHARED, REASON_NO_MEMORY, 0, clock_now() + SECOND};
    if (upload && !shipment_is_whole(upload)) {
        settlement.entry = NULL;
        upload = NULL;
    }
    claim_settle(&lease->claim, new_command(lease), &settlement, upload);
    call(lease, on_settled);
}

static void on_uploaded(void *lease) {
    mailbox_order(&((Lease *)lease)->mailbox, ORDER_COMMIT);
}

static void on_upload_started(Lease *lease, const redisReply *reply) {
    if (!reply) {
        commit(lease, lease->settlement);
        return;
    }
    if (!timer_is_set(&lease->timer))
        order_check(lease);
    claim_add_upload_key(&lease->shipment.key, &lease->claim);
    shipment_start(&lease->shipment, lease->leases->bodies);
}

static void deliver(Lease *lease) {
    Entry *entry = lease->settlement.entry;
    lease->shipment = (Shipment){.kind = WRITE_LIST,
                                 .body = entry ? entry->body : NULL,
                                 .on_end = on_uploaded,
                                 .owner = lease};
    if (!has_large_body(entry) || bodies_are_backed_up(lease->leases->bodies)) {
        commit(lease, lease->settlement);
        return;
    }
    claim_start_upload(&lease->claim, new_command(lease));
    call(lease, on_upload_started);
}

/* False if it has finished the lease. */
static bool settle(Lease *lease) {
    if (lease->state == LEASE_HELD) {
        move(lease, LEASE_SETTLING);
    } else if (lease->state != LEASE_LOST || !lease->settlement.is_purged) {
        finish(lease, lease->state == LEASE_LOST ? ANSWER_LOST : ANSWER_ALONE);
        return false;
    }
    deliver(lease);
    return true;
}

/* Orders */

/* False once there is nothing more to do for now. A release settles with nothing, unless a
 * settlement is on its way. */
static bool obey(Lease *lease, Order order) {
    if (order == ORDER_SETTLE || (order == ORDER_RELEASE && !is_uploading(lease)))
        return settle(lease);
    if (order == ORDER_LOOK || (order == ORDER_CHECK && lease->state == LEASE_WAITING))
        look(lease);
    else if (order == ORDER_CHECK && (lease->state == LEASE_HELD || is_uploading(lease)))
        renew(lease);
    else if (order == ORDER_MOVE)
        move_to_entry(lease);
    else if (order == ORDER_COMMIT)
        commit(lease, lease->settlement);
    return order != ORDER_NONE;
}

static void proceed(void *owner) {
    Lease *lease = owner;
    while (!batch_call_is_busy(&lease->call) && obey(lease, mailbox_take_order(&lease->mailbox)))
        continue;
}

static void on_reply(void *owner, const redisReply *reply) {
    Lease *lease = owner;
    bool is_last = lease->on_reply == on_settled;
    lease->on_reply(lease, reply);
    if (!is_last)
        proceed(lease);
}

/* Timers may be made only on their loop's thread. */
static void on_orders(void *owner) {
    Lease *lease = owner;
    if (!lease->call.owner) {
        lease->call = (BatchCall){.on_reply = on_reply, .owner = lease};
        timer_init(&lease->timer, lease->leases->redis->loop, order_check, lease);
    }
    proceed(lease);
}

/* The calls of leases.h */

Leases *leases_new(Redis *redis, Store *store, const Position *position) {
    Leases *leases = calloc(1, sizeof *leases);
    Bodies *bodies = bodies_new(redis);
    if (!leases || !bodies || !channels_init(&leases->channels, redis)) {
        free(bodies);
        free(leases);
        return NULL;
    }
    leases->redis = redis;
    leases->store = store;
    leases->position = position;
    leases->bodies = bodies;
    batches_init(&leases->batches, redis);
    inbox_init(&leases->inbox, redis->loop, on_orders);
    return leases;
}

Lease *leases_start(Leases *leases, const LeaseOrder *order, Task *wake) {
    Lease *lease = malloc(sizeof *lease + order->url.size);
    if (!lease)
        return NULL;
    *lease = (Lease){.leases = leases,
                     .claim = claim_of(leases->redis, order),
                     .listener = {.on_wake = order_check, .owner = lease}};
    lease->claim.order.url = text_place(&(char *){lease->url_text}, order->url);
    mailbox_init(&lease->mailbox, &leases->inbox, lease, wake);
    mailbox_order(&lease->mailbox, ORDER_LOOK);
    return lease;
}

void leases_hear(Leases *leases, Text key, bool has_ended) {
    channels_hear(&leases->channels, key, has_ended);
}

void leases_resubscribe(Leases *leases) {
    channels_end_all(&leases->channels);
}

/* The calls of lease.h */

Answer lease_take_answer(Lease *lease) {
    return mailbox_take_answer(&lease->mailbox);
}

bool lease_has_waited(const Lease *lease) {
    return lease && lease->waits > 0;
}

bool lease_is_in_date(const Lease *lease, Time now) {
    return now < lease->in_date_until;
}

bool lease_is_lost(const Lease *lease) {
    return lease->state == LEASE_LOST;
}

void lease_look_past_entry(Lease *lease) {
    mailbox_order(&lease->mailbox, ORDER_LOOK);
}

void lease_move(Lease *lease, Entry *entry) {
    entry_release(atomic_exchange(&lease->move_to, entry_hold(entry)));
    mailbox_order(&lease->mailbox, ORDER_MOVE);
}

void lease_settle(Lease *lease, const Settlement *settlement) {
    lease->settlement = *settlement;
    entry_hold(settlement->entry);
    mailbox_order(&lease->mailbox, ORDER_SETTLE);
}

void lease_release(Lease *lease) {
    if (lease && mailbox_release(&lease->mailbox))
        lease_free(lease);
}
