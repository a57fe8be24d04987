#include "policy/peer.h"

PeerAction peer_decide(const PeerEntry *entry) {
    /* What was fetched while we waited is ours to serve, even if its lifetime ran out meanwhile. */
    bool is_wanted =
        entry->was_awaited || (entry->is_fresh && (entry->is_newer || entry->base_is_purged));
    if (is_wanted && !entry->is_purged)
        return PEER_USE;
    /* Under steady writes every fetch is overtaken by a purge, and waiting on would never end. */
    if (entry->was_awaited && entry->began_since)
        return PEER_HAND_OVER;
    if (entry->only_checks)
        return PEER_KEEP_OURS;
    return entry->is_newer ? PEER_STORE_AND_LOOK : PEER_LOOK_PAST;
}
