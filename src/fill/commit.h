/* What a fill leaves behind, here and with its lease in Redis: an entry, or a marker. On the fill's
 * thread. A flight's lease, if it still has one, is taken to be held. */
#pragma once

#include "fill/flights.h"
#include "policy/head.h"

/* Gives the lease up without a word. */
void commit_drop_lease(Flight *flight);
/* There will be no entry: does what the decision says, and gives the lease up. */
void commit_nothing(const FillOrder *order, Flight *flight, const HeadDecision *decision);
void commit_clear_marker(const FillOrder *order, const Flight *flight);
/* The response belongs under the variant's key. Waiters for other variants can then start their
 * fetches at once, here and across the fleet, while later ones for this one still find it. */
void commit_move(FillOrder *order, Flight *flight, Entry *variant);
/* The same for a response that is not stored, whose marker should then be its variant's alone. */
void commit_move_marker(FillOrder *order, Flight *flight, const Fields *response, Time until);
/* Stores a whole entry, unless a purge has overtaken it. */
bool commit_entry(const FillOrder *order, Entry *entry);
/* Where clients are told to come back, marks a key whose fetch left nothing for them to find. */
void commit_check_found(const FillOrder *order, const Flight *flight, bool is_stored);
