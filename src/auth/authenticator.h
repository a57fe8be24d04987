/* All that is known under one [auth] section: its keys or its checks, and its verdicts. Configs
 * whose section is the same share one. It works on the transport's loop. */
#pragma once

#include "auth/auth.h"
#include "auth/checker.h"

typedef struct Authenticator Authenticator;

/* A credential that waits to be judged. Its owner sets the first four members and the question's
 * config and request, and keeps all of them until `ended` is called. Both callbacks run on the
 * loop. If `decided` is called twice, the first verdict counts. */
typedef struct Inquiry {
    void (*decided)(struct Inquiry *inquiry, AuthVerdict verdict);
    void (*ended)(struct Inquiry *inquiry);
    const Words *share_by; /* NULL if the claims are wanted for authenticator_claims */
    Time began;
    Question question;
    Credential credential;
    Task task;
} Inquiry;

/* On the loop. It takes over `keys`, which are NULL unless the section has a secret or a file. */
Authenticator *authenticator_new(Transport *transport, const Ledger *ledger,
                                 const AuthConfig *config, json_t *keys);
/* On the loop, once no inquiry is open. */
void authenticator_free(Authenticator *authenticator);

/* The rest may be called from any thread. This gives AUTH_PENDING if an inquiry is needed. */
AuthVerdict authenticator_recall(const CacheRequest *request, Time now);
void authenticator_inquire(Inquiry *inquiry);
/* The caller owns the result, which is as claims_hashed gives it. It is NULL if the credential does
 * not pass; `is_unknown` is then set if only an inquiry can tell. */
json_t *authenticator_claims(const AuthConfig *config, const CacheRequest *request,
                             bool *is_unknown);
