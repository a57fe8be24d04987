/* A flight's dealings with Redis: it gets the fleet's entry, or the lease to fetch one.
 *
 * The flight's thread gives orders and takes answers; the fleet's thread does the rest, such as
 * waiting out another's lease and renewing our own. Each look and each settlement gets one answer,
 * after which `wake` is posted; so it is when a wait for another holder begins. */
#pragma once

#include "fleet/fleet.h"

typedef struct Lease Lease;

typedef enum {
    LEASE_TO_FETCH,
    LEASE_TO_LOOK,         /* never takes the lease */
    LEASE_TO_CLEAR_MARKER, /* needs no answer, and may be released at once */
} LeasePurpose;

typedef struct {
    LeasePurpose purpose;
    Key key;
    Key primary_key;   /* where a list of varied names belongs */
    Text url;          /* see cache_request_add_url; it is copied */
    uint64_t known_id; /* an entry that we have, and do not want */
    uint64_t purged;   /* see ledger_last_number */
    uint64_t since;    /* the log number that our first waiter had seen */
    bool is_personal;
} LeaseOrder;

typedef enum {
    ANSWER_NONE,
    ANSWER_ENTRY,   /* take it, or look past it */
    ANSWER_MARKER,  /* the key is being passed, or rests */
    ANSWER_LEASE,   /* fetch, and then settle */
    ANSWER_ALONE,   /* Redis is of no help; fetch without it */
    ANSWER_NOTHING, /* a look found no other entry */
    ANSWER_SETTLED, /* the lease was ours to the end */
    ANSWER_LOST,    /* another holder took over, so what we fetched must not be stored */
} AnswerKind;

typedef struct {
    AnswerKind kind;
    Entry *entry; /* the taker's to release */
    Position position;
    Time stored_at;
    Marker marker;
    bool is_last_try; /* with a lease: the fetch before this one failed */
    /* A purge overtook this entry's fetch, which began at `position`, and not before our `since`.
     * It may answer requests that arrived before then, and must not be stored. */
    bool is_handed_over;
} Answer;

/* NULL without memory. */
Lease *lease_start(Fleet *fleet, const LeaseOrder *order, Task *wake);
Answer lease_take_answer(Lease *lease);
void lease_look_past_entry(Lease *lease);
/* True once it has found the lease in another's hands. */
bool lease_has_waited(const Lease *lease);
/* True while nobody else can have been given the lease, as far as our own clock can tell. */
bool lease_is_in_date(const Lease *lease, Time now);
bool lease_is_lost(const Lease *lease);
/* Swaps the lease for that of the entry's own key. */
void lease_move(Lease *lease, Entry *entry);

typedef struct {
    Entry *entry; /* complete, or NULL */
    Position position;
    Marker marker;
    bool drops_entry; /* the fleet's old entry is no longer right */
    bool is_purged;   /* a purge overtook the entry, so it is only for those who already wait */
} Settlement;

/* Stores the outcome, releases the lease and wakes the other instances, all at once. Give
 * no order after it but the release. A lease that is lost can still hand over a purged entry. */
void lease_settle(Lease *lease, const Settlement *settlement);
/* `wake` is not posted after this. Orders already given are still carried out. Accepts NULL. */
void lease_release(Lease *lease);
