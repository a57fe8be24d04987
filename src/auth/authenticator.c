#include "auth/authenticator.h"

#include "auth/claims.h"
#include "auth/keyring.h"
#include "auth/token.h"
#include "auth/verdicts.h"
#include "base/metrics.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

/* Credentials that have passed before may take as many places again. */
enum { INQUIRIES_MAX = 4096, NOTED_CLAIMS_MAX = 1024 };

/* How long a failure is remembered if time or new keys may mend it. */
#define BRIEFLY SECOND

/* A check's hashed claims. They are noted only while advice asks for them. */
typedef struct {
    Key credential;
    Time until;
    json_t *hashed; /* NULL if it did not pass */
} NotedClaims;

struct Authenticator {
    Loop *loop;
    const Ledger *ledger;
    Verdicts *verdicts;
    atomic_size_t inquiries;

    Keyring *keyring; /* for tokens */
    List awaiting_keys;
    Task keys_settled;

    Checker *checker; /* for a check_url */
    pthread_mutex_t noted_lock;
    NotedClaims noted[NOTED_CLAIMS_MAX];
};

static AuthVerdict failure(Reason reason) {
    return (AuthVerdict){.result = AUTH_FAILED, .reason = reason};
}

static AuthVerdict verdict_of(Remembered remembered) {
    return remembered.reason
               ? failure(remembered.reason)
               : (AuthVerdict){AUTH_PASSED, REASON_NONE, remembered.identity, remembered.until};
}

/* Remembering */

static Key verdict_key(const Authenticator *self, Key credential, const Words *share_by) {
    Digest digest;
    digest_start(&digest);
    digest_add_key(&digest, credential);
    digest_add_number(&digest, self->keyring ? keyring_generation(self->keyring) : 0);
    for (size_t i = 0; i < share_by->count; i++)
        digest_add(&digest, share_by->items[i]);
    return digest_finish(&digest);
}

static bool still_holds(const Authenticator *self, const Credential *credential, int64_t basis) {
    return self->keyring ? basis == NEVER || clock_wall() < basis
                         : !credential_has_written(credential, self->ledger, (uint64_t)basis);
}

static AuthVerdict recall(Authenticator *self, const Credential *credential, const Words *share_by,
                          Time now, bool *is_known) {
    Remembered found;
    Key key = verdict_key(self, credential->key, share_by);
    *is_known = verdicts_find(self->verdicts, SHELF_GENUINE, key, now, &found);
    if (*is_known && now < found.until && still_holds(self, credential, found.basis))
        return verdict_of(found);
    if (verdicts_find(self->verdicts, SHELF_REFUSED, credential->key, now, &found) &&
        now < found.until)
        return verdict_of(found);
    return (AuthVerdict){.result = AUTH_PENDING};
}

AuthVerdict authenticator_recall(const CacheRequest *request, Time now) {
    const Route *route = request->route;
    Authenticator *self = route->auth->authenticator;
    Credential credential;
    bool is_known;
    Reason fault = credential_find(&credential, route->auth, request);
    if (fault)
        return failure(fault);
    AuthVerdict verdict = recall(self, &credential, &route->share_by, now, &is_known);
    if (verdict.result != AUTH_PENDING)
        return verdict;
    if (self->keyring && !token_has_shape(credential_token(&credential)))
        return failure(REASON_AUTH_MALFORMED);
    return self->inquiries < (is_known ? 2 * INQUIRIES_MAX : INQUIRIES_MAX)
               ? verdict
               : failure(REASON_AUTH_BUSY);
}

/* What was learnt of one credential, whatever route it came by. */
typedef struct {
    Reason fault;
    const json_t *claims;
    Time until;
    int64_t basis; /* as in Remembered */
} Finding;

static Authenticator *authenticator_of(const Inquiry *inquiry) {
    return inquiry->question.config->authenticator;
}

/* A failure that may pass leaves the credential known. Any other takes that away. */
static AuthVerdict remember(Inquiry *inquiry, const Words *share_by, const Finding *finding) {
    Authenticator *self = authenticator_of(inquiry);
    Key key = verdict_key(self, inquiry->credential.key, share_by);
    Remembered verdict = {finding->fault, {0}, finding->until, finding->basis};
    if (finding->fault == REASON_AUTH_REFUSED || finding->fault == REASON_AUTH_EXPIRED)
        verdicts_forget(self->verdicts, SHELF_GENUINE, key);
    if (finding->fault)
        return failure(finding->fault);
    if (!claims_identify(finding->claims, inquiry->question.config, share_by, &verdict.identity))
        verdict.reason = REASON_AUTH_CLAIM;
    /* A check reads the credential as the origin does, so there the spelling does not matter. */
    if (self->keyring) {
        Key spelling = credential_spelling(&inquiry->credential);
        verdict.identity.high ^= spelling.high;
        verdict.identity.low ^= spelling.low;
    }
    verdicts_put(self->verdicts, SHELF_GENUINE, key, clock_now(), verdict);
    return verdict_of(verdict);
}

/* The claims are not kept, so each share_by of the conf gets its verdict now. */
static void remember_for_all_routes(Inquiry *inquiry, const Finding *finding) {
    const AuthConfig *config = inquiry->question.config;
    for (size_t i = 0; i < config->share_list_count; i++)
        remember(inquiry, config->share_lists[i], finding);
    if (finding->fault && finding->until > clock_now())
        verdicts_put(authenticator_of(inquiry)->verdicts, SHELF_REFUSED, inquiry->credential.key,
                     clock_now(), (Remembered){finding->fault, {0}, finding->until, NEVER});
}

static void decide(Inquiry *inquiry, AuthVerdict verdict) {
    authenticator_of(inquiry)->inquiries--;
    inquiry->decided(inquiry, verdict);
    inquiry->ended(inquiry);
}

/* Tokens */

/* The caller owns `claims`, whatever the finding. */
static Finding examine_token(const AuthConfig *config, const Credential *credential,
                             json_t **claims) {
    Finding finding = {
        keyring_verify(config->authenticator->keyring, credential_token(credential), claims)};
    Time now = clock_now();
    Time wall = clock_wall();
    finding.claims = *claims;
    if (!finding.fault)
        finding.fault = token_check(*claims, config, wall, &finding.basis);
    if (!finding.fault && !claims_meet_require(*claims, config))
        finding.fault = REASON_AUTH_CLAIM;
    finding.until = finding.fault            ? now + BRIEFLY
                    : finding.basis == NEVER ? NEVER
                                             : now + (finding.basis - wall);
    return finding;
}

static void judge_token(Inquiry *inquiry, bool may_wait) {
    Authenticator *self = authenticator_of(inquiry);
    json_t *claims;
    assert(inquiry->share_by);
    Finding finding = examine_token(inquiry->question.config, &inquiry->credential, &claims);
    metric_add(METRIC_AUTH_VERIFICATIONS, 1);
    if (finding.fault != REASON_AUTH_UNKNOWN_KEY && finding.fault != REASON_AUTH_NO_KEYS) {
        remember_for_all_routes(inquiry, &finding);
        decide(inquiry, remember(inquiry, inquiry->share_by, &finding));
    } else if (may_wait && keyring_seek(self->keyring)) {
        list_append(&self->awaiting_keys, &inquiry->question.link);
    } else {
        decide(inquiry, failure(finding.fault));
    }
    json_decref(claims);
}

/* Checks */

static NotedClaims *noted_for(Authenticator *self, Key credential) {
    return &self->noted[credential.low % NOTED_CLAIMS_MAX];
}

static void note_claims(Inquiry *inquiry, const Finding *finding) {
    Authenticator *self = authenticator_of(inquiry);
    NotedClaims *noted = noted_for(self, inquiry->credential.key);
    pthread_mutex_lock(&self->noted_lock);
    json_decref(noted->hashed);
    *noted = (NotedClaims){inquiry->credential.key, finding->until,
                           finding->fault ? NULL : claims_hashed(finding->claims)};
    pthread_mutex_unlock(&self->noted_lock);
}

static void on_answer(List *questions, Reason fault, const json_t *claims) {
    Inquiry *first = OWNER_OF(questions->next, Inquiry, question.link);
    const AuthConfig *config = first->question.config;
    Time lifetime = !fault || fault == REASON_AUTH_REFUSED ? config->check_ttl
                    : fault == REASON_AUTH_CHECK_FAILED    ? MIN(BRIEFLY, config->check_ttl)
                                                           : 0;
    Finding finding = {fault, claims, clock_now() + lifetime, (int64_t)first->question.tick};
    if (!fault && !claims_meet_require(claims, config))
        finding.fault = REASON_AUTH_CLAIM;
    remember_for_all_routes(first, &finding);
    for (List *link; (link = list_take(questions));) {
        Inquiry *inquiry = OWNER_OF(link, Inquiry, question.link);
        if (!inquiry->share_by)
            note_claims(inquiry, &finding);
        decide(inquiry, inquiry->share_by ? remember(inquiry, inquiry->share_by, &finding)
                                          : failure(finding.fault));
    }
}

/* A check that finds out whether the URL is back goes on without its client. */
static void ask_checker(Inquiry *inquiry) {
    Checker *checker = authenticator_of(inquiry)->checker;
    if (checker_is_down(checker))
        inquiry->decided(inquiry, failure(REASON_AUTH_CHECK_FAILED));
    checker_ask(checker, &inquiry->question);
}

/* Inquiries */

/* An inquiry ahead of this one may have settled it, so the verdicts come first. */
static void pursue(Inquiry *inquiry, bool may_wait) {
    Authenticator *self = authenticator_of(inquiry);
    Question *question = &inquiry->question;
    Time now = clock_now();
    AuthVerdict verdict = inquiry->share_by ? recall(self, &inquiry->credential, inquiry->share_by,
                                                     now, &question->is_known)
                                            : (AuthVerdict){.result = AUTH_PENDING};
    if (verdict.result != AUTH_PENDING)
        decide(inquiry, verdict);
    else if (may_wait && now - inquiry->began > question->config->timeout)
        decide(inquiry, failure(REASON_AUTH_BUSY));
    else if (self->keyring)
        judge_token(inquiry, may_wait);
    else
        ask_checker(inquiry);
}

static void on_keys_settled(void *owner) {
    Authenticator *self = owner;
    for (List *link; (link = list_take(&self->awaiting_keys));)
        pursue(OWNER_OF(link, Inquiry, question.link), false);
}

static void on_inquiry(void *owner) {
    Inquiry *inquiry = owner;
    Question *question = &inquiry->question;
    Reason fault = credential_find(&inquiry->credential, question->config, question->request);
    question->credential = &inquiry->credential;
    if (fault)
        decide(inquiry, failure(fault));
    else
        pursue(inquiry, true);
}

void authenticator_inquire(Inquiry *inquiry) {
    Authenticator *self = authenticator_of(inquiry);
    self->inquiries++;
    task_init(&inquiry->task, self->loop, on_inquiry, inquiry);
    task_post(&inquiry->task);
}

json_t *authenticator_claims(const AuthConfig *config, const CacheRequest *request,
                             bool *is_unknown) {
    Authenticator *self = config->authenticator;
    Credential credential;
    json_t *hashed = NULL;
    *is_unknown = false;
    if (credential_find(&credential, config, request))
        return NULL;
    if (self->keyring) {
        json_t *claims;
        if (!examine_token(config, &credential, &claims).fault)
            hashed = claims_hashed(claims);
        json_decref(claims);
        return hashed;
    }
    const NotedClaims *noted = noted_for(self, credential.key);
    pthread_mutex_lock(&self->noted_lock);
    if (key_equal(noted->credential, credential.key) && clock_now() < noted->until)
        hashed = json_deep_copy(noted->hashed);
    else
        *is_unknown = self->inquiries < INQUIRIES_MAX;
    pthread_mutex_unlock(&self->noted_lock);
    return hashed;
}

Authenticator *authenticator_new(Transport *transport, const Ledger *ledger,
                                 const AuthConfig *config, json_t *keys) {
    Authenticator *self = calloc(1, sizeof *self);
    if (!self) {
        json_decref(keys);
        return NULL;
    }
    self->loop = transport_loop(transport);
    self->ledger = ledger;
    self->verdicts = verdicts_new((size_t)config->max_verdicts);
    list_init(&self->awaiting_keys);
    task_init(&self->keys_settled, self->loop, on_keys_settled, self);
    pthread_mutex_init(&self->noted_lock, NULL);
    if (config->check_url.size)
        self->checker = checker_new(transport, ledger, on_answer);
    else
        self->keyring = keyring_new(transport, config, keys, &self->keys_settled);
    if (self->verdicts && (self->checker || self->keyring))
        return self;
    authenticator_free(self);
    return NULL;
}

void authenticator_free(Authenticator *self) {
    keyring_free(self->keyring);
    checker_free(self->checker);
    verdicts_free(self->verdicts);
    task_cancel(&self->keys_settled);
    for (size_t i = 0; i < NOTED_CLAIMS_MAX; i++)
        json_decref(self->noted[i].hashed);
    pthread_mutex_destroy(&self->noted_lock);
    free(self);
}
