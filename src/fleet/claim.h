/* A flight's dealings with Redis: it gets the fleet's entry, or the lease to fetch one.
 *
 * The flight's thread gives orders and takes answers; the fleet's thread does the rest, such as
 * waiting out another's lease and renewing our own. Each look and each settlement gets one answer,
 * after which `wake` is posted; so it is when a wait for another holder begins. */
#pragma once

#include "fleet/fleet.h"

typedef struct Claim Claim;

typedef enum {
    CLAIM_TO_FETCH,
    CLAIM_TO_LOOK,        /* never takes the lease */
    CLAIM_TO_FORGET_NOTE, /* needs no answer, and may be released at once */
} ClaimPurpose;

typedef struct {
    ClaimPurpose purpose;
    Key key;
    Key ask_key;       /* where a list of varied names belongs */
    Text url;          /* see ask_add_url; it is copied */
    uint64_t known_id; /* an entry that we have, and do not want */
    uint64_t purged;   /* see purges_last_number */
    bool is_personal;
} ClaimOrder;

typedef enum {
    ANSWER_NONE,
    ANSWER_ENTRY,   /* take it, or look past it */
    ANSWER_NOTE,    /* the key is being passed, or rests */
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
    Note note;
    bool is_last_try; /* with a lease: the fetch before this one failed */
} Answer;

/* NULL without memory. */
Claim *claim_start(Fleet *fleet, const ClaimOrder *order, Task *wake);
Answer claim_take_answer(Claim *claim);
void claim_look_past_entry(Claim *claim);
/* True once it has found the lease in another's hands. */
bool claim_has_waited(const Claim *claim);
/* True while nobody else can have been given the lease, as far as our own clock can tell. */
bool claim_is_in_date(const Claim *claim, Time now);
bool claim_is_lost(const Claim *claim);
/* Swaps the lease for that of the entry's own key. */
void claim_move(Claim *claim, Entry *entry);

typedef struct {
    Entry *entry; /* complete, or NULL */
    Position position;
    Note note;
    bool drops_entry; /* the fleet's old entry is no longer right */
} Settlement;

/* Stores the outcome, releases the lease and wakes the other instances, all at once. */
void claim_settle(Claim *claim, const Settlement *settlement);
/* `wake` is not posted after this. Orders already given are still carried out. Accepts NULL. */
void claim_release(Claim *claim);
