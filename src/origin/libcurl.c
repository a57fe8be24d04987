#include "origin/libcurl.h"

#include <curl/curl.h>
#include <errno.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <unistd.h>

#if !CURL_AT_LEAST_VERSION(7, 87, 0)
#error "corral needs libcurl 7.87 or later, as in Debian 12 and Ubuntu 24.04"
#endif

enum { SENT_AT_ONCE = 64 * 1024, READ_AT_ONCE = 64 * 1024, GROUP_SIZE_MAX = 8 };

/* Sessions that share tickets and a list of connections. libcurl walks that list at every read and
 * write, so it is kept short. */
typedef struct {
    List link;
    CURLSH *share;
    int size;
} Group;

struct CurlContext {
    CURLM *multi;
    List groups;
    Timer timer;
};

struct CurlSession {
    CurlContext *context;
    Group *group;
    CURL *handle;
    SSL *tls; /* libcurl's; NULL until the first read, and in a tunnel without TLS */
    struct curl_slist *address;
    Socket *socket;
    OnHandshake on_handshake;
    void *owner;
    size_t sent;         /* of the socket's `unsent` */
    CURLcode input;      /* CURLE_AGAIN while it flows, and CURLE_OK after a clean end */
    bool has_descriptor; /* libcurl has taken it, and will close it */
    char fault[CURL_ERROR_SIZE];
};

bool libcurl_prepare(void) {
    return curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

static CurlSession *session_of(CURL *handle) {
    CurlSession *session = NULL;
    curl_easy_getinfo(handle, CURLINFO_PRIVATE, &session);
    return session;
}

static void act(CurlContext *context, curl_socket_t fd) {
    int count;
    curl_multi_socket_action(context->multi, fd, 0, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(context->multi, &count));) {
        CurlSession *session = session_of(message->easy_handle);
        CURLcode result = message->data.result;
        if (message->msg != CURLMSG_DONE || !session)
            continue;
        /* From here on, the socket's owner says what it is watched for. */
        curl_easy_setopt(session->handle, CURLOPT_PRIVATE, NULL);
        session->on_handshake(session->owner, result == CURLE_OK ? NULL
                                              : *session->fault  ? session->fault
                                                                 : curl_easy_strerror(result));
    }
}

static void on_timer(void *context) {
    act(context, CURL_SOCKET_TIMEOUT);
}

static int set_timer(CURLM *multi, long milliseconds, void *context) {
    Timer *timer = &((CurlContext *)context)->timer;
    if (milliseconds < 0)
        timer_cancel(timer);
    else
        timer_set(timer, milliseconds * MILLISECOND);
    return 0;
}

/* An error from here would end every session, so a socket that cannot be watched times out. */
static int set_interest(CURL *handle, curl_socket_t fd, int what, void *context, void *unused) {
    CurlSession *session = session_of(handle);
    if (session && what == CURL_POLL_REMOVE)
        socket_forget(session->socket);
    else if (session)
        socket_watch(session->socket, (short)((what & CURL_POLL_IN ? EV_READ : 0) |
                                              (what & CURL_POLL_OUT ? EV_WRITE : 0)));
    return 0;
}

static void free_group(Group *group) {
    curl_share_cleanup(group->share);
    free(group);
}

static Group *group_with_room(CurlContext *context) {
    LIST_EACH (link, &context->groups)
        if (OWNER_OF(link, Group, link)->size < GROUP_SIZE_MAX)
            return OWNER_OF(link, Group, link);
    Group *group = calloc(1, sizeof *group);
    if (!group)
        return NULL;
    if (!(group->share = curl_share_init()) ||
        curl_share_setopt(group->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION) !=
            CURLSHE_OK ||
        curl_share_setopt(group->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT) != CURLSHE_OK) {
        free_group(group);
        return NULL;
    }
    list_append(&context->groups, &group->link);
    return group;
}

CurlContext *libcurl_context_new(Loop *loop) {
    CurlContext *context = calloc(1, sizeof *context);
    if (!context)
        return NULL;
    list_init(&context->groups);
    timer_init(&context->timer, loop, on_timer, context);
    if (!(context->multi = curl_multi_init())) {
        libcurl_context_free(context);
        return NULL;
    }
    curl_multi_setopt(context->multi, CURLMOPT_SOCKETFUNCTION, set_interest);
    curl_multi_setopt(context->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(context->multi, CURLMOPT_TIMERDATA, context);
    return context;
}

void libcurl_context_free(CurlContext *context) {
    if (!context)
        return;
    curl_multi_cleanup(context->multi);
    LIST_EACH (link, &context->groups)
        free_group(OWNER_OF(link, Group, link));
    timer_cancel(&context->timer);
    free(context);
}

static curl_socket_t hand_over(void *context, curlsocktype purpose, struct curl_sockaddr *address) {
    CurlSession *session = context;
    if (session->has_descriptor)
        return CURL_SOCKET_BAD;
    session->has_descriptor = true;
    return session->socket->fd;
}

static int say_connected(void *context, curl_socket_t fd, curlsocktype purpose) {
    return CURL_SOCKOPT_ALREADY_CONNECTED;
}

static bool set_pem(CURL *handle, CURLoption option, Text pem) {
    struct curl_blob blob = {(void *)pem.at, pem.size, CURL_BLOB_COPY};
    return !pem.size || curl_easy_setopt(handle, option, &blob) == CURLE_OK;
}

/* libcurl wants an address for the name, though it never connects. This saves it the look-up. */
static bool set_address(CurlSession *session, const Endpoint *endpoint) {
    if (endpoint->address.size)
        return true;
    Buffer entry = {0};
    buffer_format(&entry, "%s:%d:127.0.0.1", endpoint->next_host.at, endpoint->next_port);
    const char *string = buffer_string(&entry);
    session->address = *string ? curl_slist_append(NULL, string) : NULL;
    buffer_free(&entry);
    return session->address &&
           curl_easy_setopt(session->handle, CURLOPT_RESOLVE, session->address) == CURLE_OK;
}

static bool set_options(CurlSession *session, const UpstreamConfig *upstream,
                        const Endpoint *endpoint) {
    CURL *handle = session->handle;
    curl_easy_setopt(handle, CURLOPT_PRIVATE, session);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, session->fault);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(handle, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, hand_over);
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETDATA, session);
    curl_easy_setopt(handle, CURLOPT_SOCKOPTFUNCTION, say_connected);
    curl_easy_setopt(handle, CURLOPT_SHARE, session->group->share);
    /* Without a CA folder, libcurl parses the CA file once and not for each connection. */
    curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    /* The environment's http_proxy and no_proxy must not divert an API's traffic. */
    const char *proxy = upstream->proxy.size ? upstream->proxy.at : "";
    return curl_easy_setopt(handle, CURLOPT_URL, endpoint->root.at) == CURLE_OK &&
           curl_easy_setopt(handle, CURLOPT_PROXY, proxy) == CURLE_OK &&
           curl_easy_setopt(handle, CURLOPT_NOPROXY, "") == CURLE_OK &&
           (!upstream->ca_file.size ||
            curl_easy_setopt(handle, CURLOPT_CAINFO, upstream->ca_file.at) == CURLE_OK) &&
           set_pem(handle, CURLOPT_SSLCERT_BLOB, upstream->certificate_pem) &&
           set_pem(handle, CURLOPT_SSLKEY_BLOB, upstream->key_pem) &&
           set_address(session, endpoint);
}

static void free_session(CurlSession *session) {
    curl_easy_cleanup(session->handle);
    curl_slist_free_all(session->address);
    session->group->size--;
    free(session);
}

CurlSession *libcurl_start(CurlContext *context, Socket *socket, const UpstreamConfig *upstream,
                           const Endpoint *endpoint, OnHandshake on_handshake, void *owner) {
    Group *group = group_with_room(context);
    CurlSession *session = group ? malloc(sizeof *session) : NULL;
    if (!session)
        return NULL;
    group->size++;
    *session = (CurlSession){.context = context,
                             .group = group,
                             .handle = curl_easy_init(),
                             .socket = socket,
                             .input = CURLE_AGAIN,
                             .on_handshake = on_handshake,
                             .owner = owner};
    if (session->handle && set_options(session, upstream, endpoint) &&
        curl_multi_add_handle(context->multi, session->handle) == CURLM_OK)
        return session;
    free_session(session);
    return NULL;
}

void libcurl_shake(CurlSession *session) {
    act(session->context, session->socket->fd);
}

/* TLS must be offered a refused write again at the same address, so `unsent` never moves. */
SendResult libcurl_flush(CurlSession *session) {
    Buffer *unsent = &session->socket->unsent;
    while (session->sent < unsent->size) {
        size_t size = 0;
        CURLcode result = curl_easy_send(session->handle, unsent->at + session->sent,
                                         unsent->size - session->sent, &size);
        if (result != CURLE_OK)
            return result == CURLE_AGAIN ? SEND_BLOCKED : SEND_BROKEN;
        session->sent += size;
    }
    session->sent = 0;
    buffer_free(unsent);
    return SEND_WHOLE;
}

SendResult libcurl_send(CurlSession *session, const Sending *sending, size_t *body_sent) {
    Buffer *unsent = &session->socket->unsent;
    Text piece = text_first(sending->body, SENT_AT_ONCE);
    *body_sent = piece.size;
    buffer_reserve(unsent, sending->before.size + piece.size + sending->after.size);
    buffer_add(unsent, sending->before);
    buffer_add(unsent, piece);
    if (piece.size == sending->body.size)
        buffer_add(unsent, sending->after);
    return unsent->failed ? SEND_NO_MEMORY : libcurl_flush(session);
}

/* Left alone, OpenSSL takes two system calls for each record, and holds its buffers while idle. */
static void tune_tls(CurlSession *session) {
    const struct curl_tlssessioninfo *info = NULL;
    if (curl_easy_getinfo(session->handle, CURLINFO_TLS_SSL_PTR, &info) != CURLE_OK || !info ||
        info->backend != CURLSSLBACKEND_OPENSSL || !(session->tls = info->internals))
        return;
    SSL_set_read_ahead(session->tls, 1);
    SSL_set_default_read_buffer_len(session->tls, READ_AT_ONCE);
    SSL_set_mode(session->tls, SSL_MODE_RELEASE_BUFFERS);
    /* Python's servers close without an alert, which only some versions of libcurl forgive. A body
     * with a length or chunks still shows whether it was cut. */
    SSL_set_options(session->tls, SSL_OP_IGNORE_UNEXPECTED_EOF);
}

/* libcurl gives one TLS record at a time. An end that follows data is kept for the next call. */
ssize_t libcurl_receive(CurlSession *session, char *bytes, size_t room, bool *may_hold_more) {
    size_t total = 0;
    if (!session->tls)
        tune_tls(session);
    for (size_t size = 1; size && total < room && session->input == CURLE_AGAIN; total += size) {
        /* Whatever else the socket holds, it will announce. */
        if (total && session->tls && !SSL_has_pending(session->tls))
            break;
        size = 0;
        CURLcode result = curl_easy_recv(session->handle, bytes + total, room - total, &size);
        if (!size)
            session->input = result;
    }
    *may_hold_more = total == room || (total && session->input != CURLE_AGAIN);
    if (total || session->input == CURLE_OK)
        return (ssize_t)total;
    errno = session->input == CURLE_AGAIN ? EAGAIN : EPROTO;
    return -1;
}

const char *libcurl_fault(const CurlSession *session) {
    return *session->fault ? session->fault : "the connection broke";
}

void libcurl_end(CurlSession *session) {
    curl_easy_setopt(session->handle, CURLOPT_PRIVATE, NULL);
    curl_multi_remove_handle(session->context->multi, session->handle);
    if (!session->has_descriptor)
        close(session->socket->fd);
    free_session(session);
}
