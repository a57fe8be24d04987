#include "request/keying.h"

#include "cache/key.h"

static AuthVerdict apply(CacheRequest *view, AuthVerdict verdict) {
    if (verdict.result != AUTH_PASSED)
        return verdict;
    if (cache_request_needs_admission(view))
        cache_request_admit(view, verdict.identity, verdict.until);
    cache_request_make_key(view);
    return verdict;
}

AuthVerdict keying_try(CacheRequest *view, Time now) {
    return apply(view, cache_request_needs_admission(view) ? auth_judge(view, now)
                                                           : (AuthVerdict){AUTH_PASSED});
}

Reason keying_add_body(Keying *keying, const Client *client, Text data) {
    buffer_add(&keying->body, data);
    if (keying->body.failed)
        return REASON_NO_MEMORY;
    return keying->body.size > (size_t)client->request->route->max_body ? REASON_REQUEST_BODY
                                                                        : REASON_NONE;
}

bool keying_await_verdict(Keying *keying, const Client *client, Task *done) {
    keying->auth = auth_await(client->request, done);
    return keying->auth != NULL;
}

static AuthVerdict adopt(Client *client, const CacheRequest *view, AuthVerdict verdict) {
    CacheRequest *copy = cache_request_copy(view);
    if (!copy)
        return (AuthVerdict){AUTH_FAILED, REASON_NO_MEMORY};
    client_release(client);
    client->request = copy;
    return verdict;
}

AuthVerdict keying_end_body(Keying *keying, Client *client) {
    CacheRequest view = cache_request_view(client->request);
    view.http.body = buffer_text(&keying->body);
    view.http.body_size = (int64_t)keying->body.size;
    AuthVerdict verdict = adopt(client, &view, keying_try(&view, clock_now()));
    buffer_free(&keying->body);
    return verdict;
}

AuthVerdict keying_take_verdict(Keying *keying, Client *client) {
    AuthVerdict verdict = auth_finish(keying->auth);
    CacheRequest view = cache_request_view(client->request);
    keying->auth = NULL;
    return adopt(client, &view, apply(&view, verdict));
}

void keying_free(Keying *keying) {
    if (keying->auth)
        auth_cancel(keying->auth);
    buffer_free(&keying->body);
}
