#include "fleet/link.h"

#include "base/metrics.h"
#include "fleet/scripts.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    QUEUED_SIZE_MAX = 64 << 20,
    REPLY_SIZE_MAX = 288 << 20,
    CHUNK_SIZE = 256 << 10,
    ARGUMENTS_MAX = 32,
    GREETINGS_MAX = 3 + SCRIPT_COUNT,
    /* A large entry gets this much longer than the timeout. */
    BYTES_PER_MICROSECOND = 20,
};

struct Link {
    const LinkContext *context;
    const LinkEvents *events;
    void *owner;
    LinkRole role;
    struct bufferevent *socket;
    redisReader *reader;
    List pending;
    Timer timer;
    uint64_t moved, reply_size;
    Pending greetings[GREETINGS_MAX], reloads[SCRIPT_COUNT];
    size_t greeting_count, greetings_left;
    bool is_ready, is_closed, is_reading;
};

Text reply_text(const redisReply *reply) {
    return reply && reply->str ? (Text){reply->str, reply->len} : TEXT("");
}

int64_t reply_number(const redisReply *reply) {
    return reply && reply->type == REDIS_REPLY_INTEGER ? reply->integer : 0;
}

const redisReply *reply_item(const redisReply *reply, size_t index) {
    return reply && reply->type == REDIS_REPLY_ARRAY && index < reply->elements
               ? reply->element[index]
               : NULL;
}

bool reply_is_error(const redisReply *reply, const char *prefix) {
    return reply && reply->type == REDIS_REPLY_ERROR &&
           text_starts(reply_text(reply), text_of(prefix));
}

void command_format(Buffer *command, const Text *arguments, size_t count) {
    const char *starts[ARGUMENTS_MAX];
    size_t sizes[ARGUMENTS_MAX];
    for (size_t i = 0; i < count; i++) {
        starts[i] = arguments[i].size ? arguments[i].at : "";
        sizes[i] = arguments[i].size;
    }
    char *bytes = NULL;
    long long size = redisFormatCommandArgv(&bytes, (int)count, starts, sizes);
    buffer_free(command);
    /* hiredis allocates with malloc, so the buffer can adopt its bytes. */
    *command = size > 0 ? (Buffer){.at = bytes, .size = (size_t)size, .room = (size_t)size}
                        : (Buffer){.failed = true};
}

static void fail(Link *link, const char *cause) {
    if (!link->is_closed)
        link->events->on_down(link->owner, cause);
}

static Time deadline_of(const Link *link, const Pending *pending) {
    Time timeout = link->context->config->timeout;
    /* A greeting also waits for DNS, the connection and TLS. */
    return pending->sent_at + (link->is_ready ? timeout : 4 * timeout) +
           (Time)(link->moved - pending->moved_before) / BYTES_PER_MICROSECOND;
}

static void on_timer(void *owner) {
    Link *link = owner;
    if (list_is_empty(&link->pending))
        return;
    Time left = deadline_of(link, OWNER_OF(link->pending.next, Pending, link)) - clock_now();
    if (left > 0)
        timer_set(&link->timer, left);
    else
        fail(link, "timed out");
}

bool link_send(Link *link, Text command, Pending *pending) {
    struct evbuffer *output = bufferevent_get_output(link->socket);
    if (!command.size || evbuffer_get_length(output) > QUEUED_SIZE_MAX ||
        evbuffer_add(output, command.at, command.size) != 0)
        return false;
    metric_add(METRIC_REDIS_COMMANDS, 1);
    if (pending) {
        pending->sent_at = clock_now();
        pending->moved_before = link->moved;
        list_append(&link->pending, &pending->link);
        if (!timer_is_set(&link->timer))
            timer_set(&link->timer, link->context->config->timeout);
    }
    return true;
}

static bool send_arguments(Link *link, const Text *arguments, size_t count, Pending *pending) {
    Buffer command = {0};
    command_format(&command, arguments, count);
    bool is_sent = link_send(link, buffer_text(&command), pending);
    buffer_free(&command);
    return is_sent;
}

bool link_send_words(Link *link, const char *words, const Text *last, Pending *pending) {
    Text arguments[ARGUMENTS_MAX];
    size_t count = 0;
    for (Text rest = text_of(words); rest.size;)
        arguments[count++] = text_cut(&rest, ' ');
    if (last)
        arguments[count++] = *last;
    return send_arguments(link, arguments, count, pending);
}

static void ignore_reply(void *owner, const redisReply *reply) {
}

void link_load_scripts(Link *link) {
    for (Script script = 0; script < SCRIPT_COUNT; script++) {
        if (list_is_linked(&link->reloads[script].link))
            continue;
        Text source = script_source(script);
        link->reloads[script] = (Pending){.on_reply = ignore_reply};
        link_send_words(link, "SCRIPT LOAD", &source, &link->reloads[script]);
    }
}

/* Whether this is a reply to HELLO that names another role than master. */
static bool is_from_replica(const redisReply *reply) {
    for (size_t i = 0; reply_item(reply, i); i += 2)
        if (text_equal(reply_text(reply_item(reply, i)), TEXT("role")))
            return !text_equal(reply_text(reply_item(reply, i + 1)), TEXT("master"));
    return false;
}

static void on_greeting(void *owner, const redisReply *reply) {
    Link *link = owner;
    if (!reply)
        return;
    if (reply->type == REDIS_REPLY_ERROR) {
        fail(link, reply->str);
    } else if (is_from_replica(reply)) {
        fail(link, "the server is no longer the master");
    } else if (--link->greetings_left == 0) {
        link->is_ready = true;
        link->events->on_ready(link->owner);
    }
}

static Pending *next_greeting(Link *link) {
    link->greetings_left++;
    link->greetings[link->greeting_count] = (Pending){.on_reply = on_greeting, .owner = link};
    return &link->greetings[link->greeting_count++];
}

static bool log_in(Link *link) {
    const RedisConfig *config = link->context->config;
    if (link->role == LINK_GUIDE && config->mode == REDIS_SENTINEL)
        return !config->sentinel_password.size ||
               link_send_words(link, "AUTH", &config->sentinel_password, next_greeting(link));
    if (config->user.size)
        return send_arguments(link, (Text[]){TEXT("AUTH"), config->user, config->password}, 3,
                              next_greeting(link));
    return !config->password.size ||
           link_send_words(link, "AUTH", &config->password, next_greeting(link));
}

static bool greet(Link *link) {
    const RedisConfig *config = link->context->config;
    bool is_sent = log_in(link);
    if (link->role != LINK_COMMANDS)
        return is_sent && link_send_words(link, "PING", NULL, next_greeting(link));
    char select[32];
    snprintf(select, sizeof select, "SELECT %lld", (long long)config->database);
    if (config->database)
        is_sent &= link_send_words(link, select, NULL, next_greeting(link));
    /* ROLE would say it too, but the usual ACL forbids that as dangerous. */
    if (config->mode == REDIS_SENTINEL)
        is_sent &= link_send_words(link, "HELLO 2", NULL, next_greeting(link));
    for (Script script = 0; script < SCRIPT_COUNT; script++) {
        Text source = script_source(script);
        is_sent &= link_send_words(link, "SCRIPT LOAD", &source, next_greeting(link));
    }
    return is_sent;
}

static void dispatch(Link *link, const redisReply *reply) {
    Text kind = link->role == LINK_MESSAGES ? reply_text(reply_item(reply, 0)) : TEXT("");
    if (text_ends(kind, TEXT("message")) || text_ends(kind, TEXT("unsubscribe"))) {
        Text message =
            text_ends(kind, TEXT("message")) ? reply_text(reply_item(reply, 2)) : (Text){0};
        link->events->on_message(link->owner, reply_text(reply_item(reply, 1)), message);
        return;
    }
    List *first = list_take(&link->pending);
    if (first) {
        const Pending *pending = OWNER_OF(first, Pending, link);
        pending->on_reply(pending->owner, reply);
    }
}

static void read_replies(Link *link) {
    while (!link->is_closed) {
        void *reply = NULL;
        if (redisReaderGetReply(link->reader, &reply) != REDIS_OK)
            fail(link, "the server does not speak Redis's protocol");
        if (!reply)
            return;
        link->reply_size = 0;
        dispatch(link, reply);
        freeReplyObject(reply);
    }
}

static void link_free(Link *link) {
    if (link->reader)
        redisReaderFree(link->reader);
    free(link);
}

static void on_readable(struct bufferevent *socket, void *context) {
    Link *link = context;
    struct evbuffer *input = bufferevent_get_input(socket);
    size_t size = evbuffer_get_length(input);
    const char *bytes = (const char *)evbuffer_pullup(input, -1);
    bool is_fed = bytes && redisReaderFeed(link->reader, bytes, size) == REDIS_OK;
    evbuffer_drain(input, size);
    link->moved += size;
    link->reply_size += size;
    link->is_reading = true;
    if (!is_fed || link->reply_size > REPLY_SIZE_MAX)
        fail(link, "a reply is too large");
    read_replies(link);
    link->is_reading = false;
    if (link->is_closed)
        link_free(link);
}

static void on_written(struct evbuffer *output, const struct evbuffer_cb_info *change, void *link) {
    ((Link *)link)->moved += change->n_deleted;
}

static const char *cause_of(const Link *link, short what) {
    int dns_error = bufferevent_socket_get_dns_error(link->socket);
    SSL *ssl = link->context->tls ? bufferevent_openssl_get_ssl(link->socket) : NULL;
    if (dns_error)
        return evutil_gai_strerror(dns_error);
    if (ssl && SSL_get_verify_result(ssl) != X509_V_OK)
        return X509_verify_cert_error_string(SSL_get_verify_result(ssl));
    return what & BEV_EVENT_EOF || !EVUTIL_SOCKET_ERROR() ? "the connection was closed"
                                                          : strerror(EVUTIL_SOCKET_ERROR());
}

static void on_event(struct bufferevent *socket, short what, void *context) {
    if (what & BEV_EVENT_CONNECTED)
        setsockopt(bufferevent_getfd(socket), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    else
        fail(context, cause_of(context, what));
}

static struct bufferevent *socket_new(const LinkContext *context, const char *host) {
    struct event_base *events = loop_events(context->loop);
    int options = BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS;
    if (!context->tls)
        return bufferevent_socket_new(events, -1, options);
    SSL *ssl = SSL_new(context->tls);
    bool is_named =
        ssl && (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) ||
                (SSL_set1_host(ssl, host) && SSL_set_tlsext_host_name(ssl, (char *)host)));
    ERR_clear_error();
    if (is_named)
        return bufferevent_openssl_socket_new(events, -1, ssl, BUFFEREVENT_SSL_CONNECTING, options);
    SSL_free(ssl);
    return NULL;
}

static bool connect_to(Link *link, Text address, unsigned attempt) {
    Text host = TEXT("");
    int port = 0;
    char name[256];
    host_split(address, &host, &port);
    snprintf(name, sizeof name, "%.*s", TEXT_ARGS(host));
    if (!(link->socket = socket_new(link->context, name)))
        return false;
    bufferevent_setcb(link->socket, on_readable, NULL, on_event, link);
    bufferevent_set_max_single_read(link->socket, CHUNK_SIZE);
    bufferevent_set_max_single_write(link->socket, CHUNK_SIZE);
    evbuffer_add_cb(bufferevent_get_output(link->socket), on_written, link);
    bufferevent_enable(link->socket, EV_READ | EV_WRITE);
    Address literal;
    Ip ip;
    if ((text_starts(address, TEXT("unix:")) || ip_parse(host, &ip)) &&
        address_parse(address, &literal)) {
        if (bufferevent_socket_connect(link->socket, (struct sockaddr *)&literal.storage,
                                       (int)literal.size) != 0)
            bufferevent_trigger_event(link->socket, BEV_EVENT_ERROR, BEV_TRIG_DEFER_CALLBACKS);
        return true;
    }
    return bufferevent_socket_connect_hostname(link->socket, link->context->dns,
                                               attempt % 2 ? AF_UNSPEC : AF_INET, name, port) == 0;
}

Link *link_open(const LinkContext *context, LinkRole role, Text address, unsigned attempt,
                const LinkEvents *events, void *owner) {
    Link *link = calloc(1, sizeof *link);
    if (!link)
        return NULL;
    *link = (Link){.context = context,
                   .events = events,
                   .owner = owner,
                   .role = role,
                   .reader = redisReaderCreate()};
    list_init(&link->pending);
    timer_init(&link->timer, context->loop, on_timer, link);
    if (link->reader && connect_to(link, address, attempt) && greet(link))
        return link;
    link_close(link);
    return NULL;
}

bool link_is_ready(const Link *link) {
    return link && link->is_ready;
}

void link_close(Link *link) {
    if (!link)
        return;
    link->is_closed = true;
    timer_cancel(&link->timer);
    if (link->socket) {
        evbuffer_remove_cb(bufferevent_get_output(link->socket), on_written, link);
        bufferevent_free(link->socket);
    }
    for (List *first; (first = list_take(&link->pending));) {
        const Pending *pending = OWNER_OF(first, Pending, link);
        pending->on_reply(pending->owner, NULL);
    }
    if (!link->is_reading)
        link_free(link);
}
