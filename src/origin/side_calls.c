#include "origin/side_calls.h"

#include "origin/transport.h"

#include <stdlib.h>

enum { POOLED_CONNECTIONS_MAX = 256 };

typedef struct SideCalls {
    Loop *loop;
    CURLM *multi;
    Timer timer;
} SideCalls;

static void on_ready(evutil_socket_t fd, short what, void *context) {
    CURLM *multi = ((SideCalls *)context)->multi;
    int count;
    curl_multi_socket_action(multi, fd, 0, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(multi, &count));) {
        Completion *completion = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &completion);
        if (message->msg == CURLMSG_DONE && completion)
            completion->on_done(completion->owner, message->data.result);
    }
}

static void on_timer(void *calls) {
    on_ready(CURL_SOCKET_TIMEOUT, 0, calls);
}

static int set_timer(CURLM *multi, long milliseconds, void *calls) {
    if (milliseconds >= 0)
        timer_set(&((SideCalls *)calls)->timer, milliseconds * MILLISECOND);
    return 0;
}

/* An error from here would end every transfer, so a socket that cannot be watched times out. */
static int set_interest(CURL *handle, curl_socket_t fd, int what, void *context, void *old_event) {
    SideCalls *calls = context;
    int interest = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
    if (old_event)
        event_free(old_event);
    struct event *event = interest ? event_new(loop_events(calls->loop), fd,
                                               (short)(interest | EV_PERSIST), on_ready, calls)
                                   : NULL;
    if (event)
        event_add(event, NULL);
    curl_multi_assign(calls->multi, fd, event);
    return 0;
}

static SideCalls *side_calls_new(Loop *loop) {
    SideCalls *calls = calloc(1, sizeof *calls);
    if (!calls || !(calls->multi = curl_multi_init())) {
        free(calls);
        return NULL;
    }
    calls->loop = loop;
    timer_init(&calls->timer, loop, on_timer, calls);
    curl_multi_setopt(calls->multi, CURLMOPT_SOCKETFUNCTION, set_interest);
    curl_multi_setopt(calls->multi, CURLMOPT_SOCKETDATA, calls);
    curl_multi_setopt(calls->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(calls->multi, CURLMOPT_TIMERDATA, calls);
    curl_multi_setopt(calls->multi, CURLMOPT_MAXCONNECTS, (long)POOLED_CONNECTIONS_MAX);
    return calls;
}

CURL *transport_take_handle(Transport *transport) {
    if (!transport->side_calls)
        transport->side_calls = side_calls_new(transport->loop);
    CURL *handle = transport->side_calls ? curl_easy_init() : NULL;
    if (!handle)
        return NULL;
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    /* Leaves a hung DNS look-up to its thread, where libcurl would block the loop to join it. */
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    /* http_proxy in the environment must not divert credentials. */
    if (curl_easy_setopt(handle, CURLOPT_PROXY, "") == CURLE_OK)
        return handle;
    curl_easy_cleanup(handle);
    return NULL;
}

bool transport_run(Transport *transport, CURL *handle) {
    return curl_multi_add_handle(transport->side_calls->multi, handle) == CURLM_OK;
}

void transport_return_handle(Transport *transport, CURL *handle) {
    curl_multi_remove_handle(transport->side_calls->multi, handle);
    curl_easy_cleanup(handle);
}
