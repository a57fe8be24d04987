/* What requests call: verdicts, and the waits that carry them back from the auth thread. */
#include "auth/auth.h"

#include "auth/authenticator.h"
#include "auth/claims.h"
#include "base/metrics.h"

#include <pthread.h>
#include <stdlib.h>

/* The caller and the auth thread each hold it, since a check goes on after its client has left. */
struct AuthWait {
    Inquiry inquiry;
    pthread_mutex_t lock; /* guards the next three */
    Task *done;
    AuthVerdict verdict;
    unsigned holders;
};

static AuthVerdict counted(AuthVerdict verdict) {
    if (verdict.result != AUTH_PENDING)
        metric_add(verdict.result == AUTH_PASSED ? METRIC_AUTH_PASSED : METRIC_AUTH_FAILED, 1);
    return verdict;
}

AuthVerdict auth_judge(const CacheRequest *request, Time now) {
    return counted(authenticator_recall(request, now));
}

void auth_add_purges(Buffer *list, const CacheRequest *write) {
    const Config *config = write->route->config;
    for (size_t i = 0; i < config->auth_count; i++)
        if (config->auths[i]->check_url.size)
            credential_add_purges(list, config->auths[i], write);
}

static void unlock_and_release(AuthWait *wait) {
    bool is_last = --wait->holders == 0;
    pthread_mutex_unlock(&wait->lock);
    if (!is_last)
        return;
    cache_request_release((CacheRequest *)wait->inquiry.question.request);
    pthread_mutex_destroy(&wait->lock);
    free(wait);
}

static void on_decided(Inquiry *inquiry, AuthVerdict verdict) {
    AuthWait *wait = OWNER_OF(inquiry, AuthWait, inquiry);
    pthread_mutex_lock(&wait->lock);
    if (wait->done && wait->verdict.result == AUTH_PENDING) {
        wait->verdict = verdict;
        task_post(wait->done);
    }
    pthread_mutex_unlock(&wait->lock);
}

static void on_ended(Inquiry *inquiry) {
    AuthWait *wait = OWNER_OF(inquiry, AuthWait, inquiry);
    pthread_mutex_lock(&wait->lock);
    unlock_and_release(wait);
}

/* Without `done`, nobody waits, and the result must not be used. */
static AuthWait *start_wait(const AuthConfig *config, const CacheRequest *request, Task *done) {
    AuthWait *wait = malloc(sizeof *wait);
    const CacheRequest *copy = wait ? cache_request_copy(request) : NULL;
    if (!copy) {
        free(wait);
        return NULL;
    }
    *wait = (AuthWait){.inquiry = {.decided = on_decided,
                                   .ended = on_ended,
                                   .share_by = done ? &copy->route->share_by : NULL,
                                   .began = clock_now(),
                                   .question = {.config = config, .request = copy}},
                       .done = done,
                       .verdict.result = AUTH_PENDING,
                       .holders = done ? 2 : 1};
    pthread_mutex_init(&wait->lock, NULL);
    authenticator_inquire(&wait->inquiry);
    return wait;
}

AuthWait *auth_await(const CacheRequest *heap_copy, Task *done) {
    return start_wait(heap_copy->route->auth, heap_copy, done);
}

AuthVerdict auth_finish(AuthWait *wait) {
    pthread_mutex_lock(&wait->lock);
    AuthVerdict verdict = wait->verdict;
    unlock_and_release(wait);
    return counted(verdict);
}

void auth_cancel(AuthWait *wait) {
    pthread_mutex_lock(&wait->lock);
    task_cancel(wait->done);
    wait->done = NULL;
    unlock_and_release(wait);
}

/* An inquiry holds the request's config, so it is started only for a section of that config. */
static bool is_section_of(const Config *config, const AuthConfig *section) {
    for (size_t i = 0; i < config->auth_count; i++)
        if (config->auths[i] == section)
            return true;
    return false;
}

bool auth_visit_claims(const AuthConfig *config, const CacheRequest *request,
                       void (*visit)(Text name, Key value, void *context), void *context) {
    bool is_unknown;
    json_t *hashed = authenticator_claims(config, request, &is_unknown);
    if (is_unknown && is_section_of(request->route->config, config))
        start_wait(config, request, NULL);
    if (!hashed)
        return false;
    claims_visit(hashed, visit, context);
    json_decref(hashed);
    return true;
}
