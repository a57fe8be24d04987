/* Asks one [auth] section's check_url about credentials: one question at a time for each, and a
 * bounded number in all. It belongs to the transport's loop. */
#pragma once

#include "auth/credential.h"
#include "origin/transport.h"

#include <jansson.h>

typedef struct Checker Checker;

/* One request's wish for an answer. It and what it points to must last until it is answered. */
typedef struct {
    List link;
    const AuthConfig *config;
    const CacheRequest *request;
    const Credential *credential;
    uint64_t tick; /* the ledger's, when it was asked; the checker sets it */
    bool is_known; /* it has passed before, so it does not queue behind strangers */
} Question;

/* Gets the list of all Questions about one credential, and must empty it. `claims` is lent, and is
 * NULL unless `fault` is REASON_NONE. */
typedef void (*CheckerAnswer)(List *questions, Reason fault, const json_t *claims);

Checker *checker_new(Transport *transport, const Ledger *ledger, CheckerAnswer answer);
/* No question may be open. */
void checker_free(Checker *checker);
/* True while the last few checks have all gone unanswered. */
bool checker_is_down(const Checker *checker);
/* The answer comes within the section's timeout, and may come within this call. */
void checker_ask(Checker *checker, Question *question);
