/* Remembered verdicts: a table of fixed size that holds only hashes and times.
 *
 * One thread writes. Any may read, with no lock; a read that meets a write finds nothing. Passes
 * and refusals have separate room, so no number of refusals can push out a pass. */
#pragma once

#include "base/clock.h"
#include "base/digest.h"
#include "http/reason.h"

typedef struct {
    Reason reason; /* REASON_NONE for a pass */
    Key identity;
    Time until; /* on clock_now's clock */
    /* For a token, its `exp` on the wall clock, which may step past that before `until` comes. For
     * a check, the ledger's tick from before it was sent. */
    int64_t basis;
} Remembered;

typedef struct Verdicts Verdicts;
typedef enum { SHELF_GENUINE, SHELF_REFUSED, SHELF_COUNT } Shelf;

/* Room for `capacity` verdicts on genuine credentials, and for an eighth as many refusals. */
Verdicts *verdicts_new(size_t capacity);
void verdicts_free(Verdicts *verdicts);
/* Also finds a verdict that has run out, for as long as its place is not needed. */
bool verdicts_find(Verdicts *verdicts, Shelf shelf, Key key, Time now, Remembered *found);
void verdicts_put(Verdicts *verdicts, Shelf shelf, Key key, Time now, Remembered verdict);
void verdicts_forget(Verdicts *verdicts, Shelf shelf, Key key);
