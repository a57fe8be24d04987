#include "origin/resend.h"

/* RFC 9110 9.2.2. An origin that timed out is still at work on the request, so that is not
 * repeated. A pooled connection that was dead has taken the pool with it, so the next try makes a
 * new one. */
Resend resend_decide(const Attempt *attempt) {
    const TransferProgress *progress = &attempt->progress;
    bool may_repeat =
        attempt->is_idempotent && attempt->sends == 1 && attempt->failure == REASON_BAD_RESPONSE;
    if ((attempt->failure != REASON_BAD_RESPONSE && attempt->failure != REASON_UNREACHABLE) ||
        attempt->has_lost_body || (progress->was_sent && !may_repeat))
        return RESEND_NEVER;
    if (progress->was_reused && !progress->was_answered)
        return RESEND_TO_ANY_URL;
    if (attempt->has_other_url)
        return RESEND_TO_OTHER_URL;
    return progress->was_sent && !progress->was_answered && progress->has_other_address
               ? RESEND_TO_ANY_URL
               : RESEND_NEVER;
}
