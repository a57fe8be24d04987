#include "policy/waiter.h"

#include "policy/head.h"

/* A client that wants part of a longer body that is not stored asks the origin for just that. */
enum { SKIPPED_SIZE_MAX = 1 << 20 };

static bool suits(const Progress *progress, const Waiting *waiting) {
    return progress->is_shareable && waiting->is_variant && waiting->is_allowed &&
           waiting->is_new_enough;
}

/* A Content-Range needs the length. All of the body can go out as a plain 200. */
static bool awaits_length(const Progress *progress, const Waiting *waiting) {
    return waiting->range == RANGE_PART && progress->length == LENGTH_UNKNOWN;
}

static WaiterAction decide_on_answer(const Progress *progress, const Waiting *waiting) {
    bool is_long = progress->length == LENGTH_UNKNOWN || progress->length > SKIPPED_SIZE_MAX;
    if (!waiting->is_leader && !suits(progress, waiting))
        return progress->is_shareable && waiting->is_variant && !waiting->is_allowed
                   ? WAITER_FETCH_ALONE
                   : WAITER_LOOK_AGAIN;
    if (!progress->is_kept)
        return (waiting->needs_decoding && !waiting->is_leader) ||
                       (waiting->range == RANGE_PART && is_long && !progress->is_complete)
                   ? WAITER_FETCH_ALONE
                   : WAITER_DELIVER;
    if (progress->is_complete)
        return WAITER_DELIVER;
    if (waiting->is_impatient)
        return WAITER_COME_BACK;
    return waiting->needs_decoding || awaits_length(progress, waiting) ? WAITER_WAIT
                                                                       : WAITER_DELIVER;
}

/* Only the leader gets the origin's own failure. The others look again, and find a marker that
 * makes one of them try, or tells them all to stop. */
WaiterAction waiter_decide(const Progress *progress, const Waiting *waiting) {
    if (progress->phase == FLIGHT_LOOK_AGAIN)
        return WAITER_LOOK_AGAIN;
    if (progress->failure)
        return waiting->is_leader || waiting->has_stale || failure_is_ours(progress->failure)
                   ? WAITER_FAIL
                   : WAITER_LOOK_AGAIN;
    if (progress->is_error && waiting->has_stale)
        return WAITER_FAIL;
    if (progress->phase == FLIGHT_ANSWERED)
        return decide_on_answer(progress, waiting);
    return waiting->is_impatient && progress->phase != FLIGHT_ASKING_FLEET ? WAITER_COME_BACK
                                                                           : WAITER_WAIT;
}

WaiterAction waiter_decide_in_background(const Progress *progress, const Waiting *waiting) {
    if (progress->failure || progress->refusal)
        return WAITER_FAIL;
    if (progress->phase == FLIGHT_LOOK_AGAIN ||
        (progress->is_shareable && !(waiting->is_variant && waiting->is_allowed)))
        return WAITER_LOOK_AGAIN;
    if (!progress->is_complete)
        return WAITER_WAIT;
    return progress->is_shareable ? WAITER_DELIVER : WAITER_FAIL;
}

/* Whoever's own request is at the origin is bound by the upstream's time-outs alone. */
WaiterAction waiter_decide_on_time(const Progress *progress, const Waiting *waiting, bool is_late) {
    if (is_late && waiting->has_stale)
        return WAITER_FAIL;
    if (progress->phase == FLIGHT_ANSWERED && awaits_length(progress, waiting))
        return WAITER_FETCH_ALONE;
    if (waiting->is_leader && progress->phase != FLIGHT_AT_PEER)
        return WAITER_WAIT;
    /* Someone else's long poll is no sign that the origin is failing. */
    if ((waiting->may_be_personal || (is_late && waiting->was_unshareable)) &&
        progress->phase != FLIGHT_ANSWERED)
        return WAITER_FETCH_ALONE;
    return is_late ? WAITER_FAIL : WAITER_WAIT;
}

/* Past its time, a waiter stays only while its flight is in certain phases, and those change. */
Time waiter_next_check(Time waited, Time wait_timeout, bool has_little_patience) {
    Time left = (has_little_patience ? MIN(PATIENCE_TIME, wait_timeout) : wait_timeout) - waited;
    return left > 0 ? left : SECOND / 4;
}
