/* Whether a request that failed may be sent again, and where. */
#pragma once

#include "origin/transfer.h"

typedef struct {
    Reason failure;
    TransferProgress progress;
    bool is_idempotent;
    bool has_lost_body; /* some of it went, and was not kept */
    bool has_other_url; /* that has not been tried */
    int sends;          /* how often the origin may have seen it, this try included */
} Attempt;

typedef enum { RESEND_NEVER, RESEND_TO_ANY_URL, RESEND_TO_OTHER_URL } Resend;

Resend resend_decide(const Attempt *attempt);
