/* A life cycle is an enum, and a table that gives for each state the set of those that may follow.
 */
#pragma once

#include <assert.h>

#define STATE(state) (1U << (state))

#define MACHINE_MOVE(state, next, legal) \
    do { \
        assert((legal)[state] & STATE(next)); \
        (state) = (next); \
    } while (0)
