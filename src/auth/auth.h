/* Decides who may use the cache on a route with `auth`, and with whom they share. It never grants
 * or denies: a request that fails goes to the origin uncached.
 *
 * Workers only look up remembered verdicts. Signatures, key sets and checks are the work of one
 * thread, which exists only once a conf has an [auth] section. */
#pragma once

#include "base/loop.h"
#include "cache/ledger.h"
#include "cache/request.h"

typedef struct Auth Auth;
typedef struct AuthWait AuthWait;

typedef struct {
    enum { AUTH_PASSED, AUTH_FAILED, AUTH_PENDING } result;
    Reason reason; /* why it failed */
    Key identity;  /* the hash of the route's share_by values */
    Time until;    /* on clock_now's clock; from then on the credential must be judged again */
} AuthVerdict;

/* These are for the main thread. Each mistake adds a line to `errors`. The ledger must outlast
 * the Auth. */
Auth *auth_new(const Ledger *ledger);
/* Call it before the config serves a request. It disturbs no other config, so the reload may still
 * be refused. A section that has not changed keeps its verdicts and keys. */
bool auth_attach(Auth *auth, Config *config, Buffer *errors);
/* Finds the mistakes that auth_attach would, and starts nothing. */
bool auth_check_config(const Config *config, Buffer *errors);
/* Ends the thread, after which no wait is answered. */
void auth_stop(Auth *auth);

/* On a worker, for a route with auth. It never blocks or allocates, and takes no lock. */
AuthVerdict auth_judge(const CacheRequest *request, Time now);

/* A write may log its session out, or move it to another user or tenant. This adds the purges that
 * make every instance check its credential again, whichever route it took. From any thread. */
void auth_add_purges(Buffer *list, const CacheRequest *write);

/* After AUTH_PENDING. It holds the copy, and posts `done` once, within the section's time-out.
 * NULL without memory. The wait ends with one of the next two, on the loop of `done`. */
AuthWait *auth_await(const CacheRequest *heap_copy, Task *done);
/* Once `done` has run. Never AUTH_PENDING. */
AuthVerdict auth_finish(AuthWait *wait);
/* At any time before auth_finish. `done` will not run afterwards. */
void auth_cancel(AuthWait *wait);

/* Names each claim of the request's credential, as share_by would spell it, with a hash of its
 * value. The request's route needs no auth. False if the credential does not pass, or if its check
 * has yet to answer, in which case this starts one. Any thread may call it, but it may verify a
 * signature, which is too slow for a worker. */
bool auth_visit_claims(const AuthConfig *config, const CacheRequest *request,
                       void (*visit)(Text name, Key value, void *context), void *context);
