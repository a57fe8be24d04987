/* The memory that a flight's body may take. While it may be stored it is kept whole. Otherwise it
 * is a stream, which goes at the pace of its fastest waiter and is held for slower ones as long as
 * memory is to spare. On the fill's thread. */
#pragma once

#include "fill/flight.h"
#include "fill/order.h"

/* It starts zeroed. */
typedef struct {
    int64_t large;     /* of what all large bodies may take together */
    int64_t overdraft; /* of what small ones may take when the store has no room */
    bool is_short;     /* of memory, when the stream last asked for some */
} MemoryClaim;

/* For a kept body that is to grow by `size`: sets the capacity of its next blob, or returns why it
 * cannot be kept. */
Reason body_plan_kept(MemoryClaim *claim, const FillOrder *order, const Flight *flight, size_t size,
                      size_t *capacity);
/* The same for a stream. */
size_t body_plan_stream(MemoryClaim *claim, const FillOrder *order, const Flight *flight,
                        size_t size);
/* Makes the kept body one blob, and gives it to the entry. False without memory. */
bool body_give_to_entry(const FillOrder *order, Flight *flight);
/* Drops what a stream need no longer hold. True if its fetch must pause. */
bool body_pace(MemoryClaim *claim, const FillOrder *order, Flight *flight);
/* From any thread, once the last waiter has let go. */
void body_release(MemoryClaim *claim, Load *load);
