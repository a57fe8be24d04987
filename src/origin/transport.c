#include "origin/transport.h"

#include "base/text.h"

#include <stdlib.h>
#include <unistd.h>

#if !CURL_AT_LEAST_VERSION(7, 87, 0)
#error "corral needs libcurl 7.87 or later, as in Debian 12 and Ubuntu 24.04"
#endif

enum { SPARE_HANDLES_MAX = 128, POOLED_CONNECTIONS_MAX = 256, RECEIVED_AT_ONCE = 64 * 1024 };

/* A connection stays in epoll between transfers, which saves two system calls on each. */
typedef struct {
    struct event event;
    short interest;
    bool is_connection; /* so libcurl will tell us before it closes the socket */
    bool is_wanted;
} Watch;

struct Transport {
    Loop *loop;
    CURLM *multi;
    Timer timer;
    Task prompt;
    Watch **watches; /* by descriptor */
    size_t watch_count;
    CURL *spares[SPARE_HANDLES_MAX];
    size_t spare_count;
};

bool transport_prepare(void) {
    return curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

Loop *transport_loop(const Transport *transport) {
    return transport->loop;
}

static void act(Transport *transport, curl_socket_t fd, int actions) {
    int count;
    curl_multi_socket_action(transport->multi, fd, actions, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(transport->multi, &count));) {
        Completion *completion = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &completion);
        if (message->msg == CURLMSG_DONE && completion)
            completion->on_done(completion->owner, message->data.result);
    }
}

static void on_timeout(void *transport) {
    act(transport, CURL_SOCKET_TIMEOUT, 0);
}

static int set_timer(CURLM *multi, long milliseconds, void *context) {
    Transport *transport = context;
    if (milliseconds == 0)
        task_post(&transport->prompt);
    else if (milliseconds > 0)
        timer_set(&transport->timer, milliseconds * MILLISECOND);
    return 0;
}

static void stop_watching(Watch *watch) {
    if (watch->interest)
        event_del(&watch->event);
    watch->interest = 0;
}

static void on_ready(evutil_socket_t fd, short what, void *context) {
    Transport *transport = context;
    if (transport->watches[fd]->is_wanted)
        act(transport, fd,
            (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
    else
        stop_watching(transport->watches[fd]);
}

static Watch *watch_for(Transport *transport, curl_socket_t fd) {
    if ((size_t)fd >= transport->watch_count) {
        size_t count = 2 * (size_t)fd + 1;
        Watch **watches = realloc(transport->watches, count * sizeof(void *));
        if (!watches)
            return NULL;
        memset(watches + transport->watch_count, 0,
               (count - transport->watch_count) * sizeof(void *));
        transport->watches = watches;
        transport->watch_count = count;
    }
    if (!transport->watches[fd])
        transport->watches[fd] = calloc(1, sizeof(Watch));
    return transport->watches[fd];
}

/* An error from here would end every transfer, so a socket that cannot be watched times out. */
static int set_interest(CURL *handle, curl_socket_t fd, int what, void *context, void *unused) {
    Transport *transport = context;
    Watch *watch = watch_for(transport, fd);
    if (!watch)
        return 0;
    short interest =
        (short)((what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0));
    watch->is_wanted = interest != 0;
    if (interest == watch->interest ||
        (!interest && watch->is_connection && watch->interest == EV_READ))
        return 0;
    stop_watching(watch);
    event_assign(&watch->event, loop_events(transport->loop), fd, (short)(interest | EV_PERSIST),
                 on_ready, transport);
    if (interest && event_add(&watch->event, NULL) == 0)
        watch->interest = interest;
    return 0;
}

static int on_socket_opened(void *transport, curl_socket_t fd, curlsocktype purpose) {
    Watch *watch = watch_for(transport, fd);
    if (!watch)
        return CURL_SOCKOPT_ERROR;
    watch->is_connection = true;
    return CURL_SOCKOPT_OK;
}

static int close_socket(void *transport, curl_socket_t fd) {
    Watch *watch = watch_for(transport, fd);
    if (watch) {
        stop_watching(watch);
        watch->is_connection = watch->is_wanted = false;
    }
    return close(fd);
}

Transport *transport_new(Loop *loop) {
    Transport *transport = calloc(1, sizeof *transport);
    if (!transport || !(transport->multi = curl_multi_init())) {
        free(transport);
        return NULL;
    }
    transport->loop = loop;
    timer_init(&transport->timer, loop, on_timeout, transport);
    task_init(&transport->prompt, loop, on_timeout, transport);
    curl_multi_setopt(transport->multi, CURLMOPT_SOCKETFUNCTION, set_interest);
    curl_multi_setopt(transport->multi, CURLMOPT_SOCKETDATA, transport);
    curl_multi_setopt(transport->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(transport->multi, CURLMOPT_TIMERDATA, transport);
    /* On a shared HTTP/2 connection, libcurl goes on reading for a paused transfer, up to 32 MB. */
    curl_multi_setopt(transport->multi, CURLMOPT_PIPELINING, (long)CURLPIPE_NOTHING);
    curl_multi_setopt(transport->multi, CURLMOPT_MAXCONNECTS, (long)POOLED_CONNECTIONS_MAX);
    return transport;
}

CURL *transport_take_handle(Transport *transport, bool *is_new) {
    *is_new = !transport->spare_count;
    if (transport->spare_count)
        return transport->spares[--transport->spare_count];
    CURL *handle = curl_easy_init();
    if (!handle)
        return NULL;
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_SOCKOPTFUNCTION, on_socket_opened);
    curl_easy_setopt(handle, CURLOPT_SOCKOPTDATA, transport);
    curl_easy_setopt(handle, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl_easy_setopt(handle, CURLOPT_CLOSESOCKETDATA, transport);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, (long)RECEIVED_AT_ONCE);
    /* Leaves a hung DNS look-up to its thread, where libcurl would block the loop to join it. */
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
    /* http_proxy in the environment must not divert an API's traffic. Without a CA folder, libcurl
     * parses the CA file once and not for each connection. */
    if (curl_easy_setopt(handle, CURLOPT_PROXY, "") != CURLE_OK) {
        curl_easy_cleanup(handle);
        return NULL;
    }
    curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    return handle;
}

bool transport_run(Transport *transport, CURL *handle) {
    return curl_multi_add_handle(transport->multi, handle) == CURLM_OK;
}

void transport_return_handle(Transport *transport, CURL *handle, bool is_reusable) {
    curl_multi_remove_handle(transport->multi, handle);
    if (is_reusable && transport->spare_count < SPARE_HANDLES_MAX)
        transport->spares[transport->spare_count++] = handle;
    else
        curl_easy_cleanup(handle);
}
