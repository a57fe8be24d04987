/* What to do with an entry that the fleet has for a key. Values go in, and an action comes out. */
#pragma once

#include <stdbool.h>

typedef struct {
    bool is_purged; /* or in doubt */
    bool is_fresh;
    bool is_newer;    /* than our own copy, if we have one */
    bool was_awaited; /* it was fetched while we waited for the lease's holder */
    bool began_since; /* its fetch began after our first waiter arrived */
    bool base_is_purged;
    bool only_checks; /* whether our copy is still the fleet's */
} PeerEntry;

typedef enum {
    PEER_USE,       /* store it, and answer the waiters */
    PEER_HAND_OVER, /* answer those who came before its fetch, and store nothing */
    PEER_KEEP_OURS,
    PEER_STORE_AND_LOOK, /* the waiters may be able to use it while it is refreshed */
    PEER_LOOK_PAST,
} PeerAction;

PeerAction peer_decide(const PeerEntry *entry);
