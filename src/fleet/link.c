#include "fleet/link.h"

#include "base/metrics.h"
#include "fleet/scripts.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    QUEUED_SIZE_MAX = 64 << 20,
    REPLY_SIZE_MAX = 288 << 20,
    READ_SIZE = 64 << 10,
    KEPT_ROOM_MAX = 512 << 10,
    GREETINGS_MAX = 3 + SCRIPT_COUNT,
    /* A command gets this much longer than the timeout for the bytes that are ahead of it. */
    BYTES_PER_MICROSECOND = 10,
};

/* Two of these are less than a second, which is the shortest `timeout` that Redis can be given. */
static const Time idle_check_interval = 450 * MILLISECOND;
/* The node's other links tell sooner whether Redis is gone. */
static const Time body_stall_time = 5 * SECOND;

typedef enum { LINK_GREETING, LINK_READY, LINK_CLOSED } LinkPhase;

struct Link {
    LinkPhase phase;
    const RedisConfig *config;
    const LinkEvents *events;
    void *owner;
    LinkRole role;
    RedisSocket *socket;
    Buffer output;
    size_t written; /* of `output` */
    redisReader *reader;
    List pending;
    Timer timer, idle_timer;
    Time timer_due, resumed_at, moved_at;
    Time *bodies_moved_at;
    uint64_t moved, reply_size;
    Pending greetings[GREETINGS_MAX], reloads[SCRIPT_COUNT], ping;
    size_t greeting_count, greetings_left;
    unsigned holders, idle_checks;
};

static void fail(Link *link, const char *cause) {
    if (link->phase != LINK_CLOSED)
        link->events->on_down(link->owner, cause);
}

static void on_failure(void *link, const char *cause) {
    fail(link, cause);
}

static void release(Link *link) {
    if (--link->holders > 0)
        return;
    if (link->reader)
        redisReaderFree(link->reader);
    buffer_free(&link->output);
    free(link);
}

static void answer(const Pending *pending, const redisReply *reply) {
    if (pending->on_reply)
        pending->on_reply(pending->owner, reply);
}

static void note_moved(Link *link, size_t size) {
    link->moved += size;
    if (size && link->role == LINK_BODIES && !list_is_linked(&link->ping.link))
        *link->bodies_moved_at = link->moved_at = clock_now();
}

/* Sending */

static void set_timer(Link *link, Time now, Time due) {
    link->timer_due = due;
    timer_set(&link->timer, due - now);
}

/* A command's time runs from when it leaves, so that our own delays are not held against Redis. */
static void start_clocks(Link *link) {
    Time now = clock_now();
    for (List *last = link->pending.previous; last != &link->pending; last = last->previous) {
        Pending *pending = OWNER_OF(last, Pending, link);
        if (pending->sent_at)
            break;
        pending->sent_at = now;
    }
    if (!timer_is_set(&link->timer))
        set_timer(link, now, now + link->config->timeout);
}

static void on_writable(void *owner) {
    Link *link = owner;
    const char *fault = NULL;
    Text unsent = text_after(buffer_text(&link->output), link->written);
    size_t size = redis_socket_write(link->socket, unsent, &fault);
    start_clocks(link);
    note_moved(link, size);
    link->written += size;
    if (size == unsent.size && link->output.room <= KEPT_ROOM_MAX) {
        buffer_clear(&link->output);
        link->written = 0;
    } else if (link->written >= link->output.size / 2) {
        buffer_drop(&link->output, link->written);
        link->written = 0;
    }
    if (fault)
        fail(link, fault);
}

bool link_send(Link *link, const Command *command, Pending *pending) {
    if (link->output.size - link->written > QUEUED_SIZE_MAX ||
        !command_encode(command, &link->output))
        return false;
    metric_add(METRIC_REDIS_COMMANDS, 1);
    link->idle_checks = 0;
    redis_socket_wake(link->socket);
    if (pending) {
        pending->sent_at = 0;
        pending->moved_before = link->moved;
        list_append(&link->pending, &pending->link);
    }
    if (link->phase == LINK_GREETING)
        start_clocks(link);
    return true;
}

static bool send_once(Link *link, Command *command, Pending *pending) {
    bool is_sent = link_send(link, command, pending);
    buffer_free(&command->text);
    return is_sent;
}

bool link_send_words(Link *link, const char *words, const Text *last, Pending *pending) {
    Command command = {0};
    command_add_words(&command, words);
    if (last)
        command_add(&command, *last);
    return send_once(link, &command, pending);
}

void link_load_scripts(Link *link) {
    for (Script script = 0; script < SCRIPT_COUNT; script++) {
        Text source = script_source(script);
        if (!list_is_linked(&link->reloads[script].link))
            link_send_words(link, "SCRIPT LOAD", &source, &link->reloads[script]);
    }
}

static void keep_alive(void *owner) {
    Link *link = owner;
    if (++link->idle_checks >= 2 && list_is_empty(&link->pending))
        link_send_words(link, "PING", NULL, &link->ping);
    timer_set(&link->idle_timer, idle_check_interval);
}

/* Greeting */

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
        link->phase = LINK_READY;
        if (link->events->on_ready)
            link->events->on_ready(link->owner);
    }
}

static Pending *next_greeting(Link *link) {
    link->greetings_left++;
    link->greetings[link->greeting_count] = (Pending){.on_reply = on_greeting, .owner = link};
    return &link->greetings[link->greeting_count++];
}

static bool log_in(Link *link) {
    const RedisConfig *config = link->config;
    if (link->role == LINK_GUIDE && config->mode == REDIS_SENTINEL)
        return !config->sentinel_password.size ||
               link_send_words(link, "AUTH", &config->sentinel_password, next_greeting(link));
    if (!config->user.size && !config->password.size)
        return true;
    Command command = {0};
    command_add(&command, TEXT("AUTH"));
    if (config->user.size)
        command_add(&command, config->user);
    command_add(&command, config->password);
    return send_once(link, &command, next_greeting(link));
}

static bool greet(Link *link) {
    const RedisConfig *config = link->config;
    bool is_sent = log_in(link);
    char select[32];
    snprintf(select, sizeof select, "SELECT %lld", (long long)config->database);
    if (config->database && (link->role == LINK_COMMANDS || link->role == LINK_BODIES))
        is_sent &= link_send_words(link, select, NULL, next_greeting(link));
    if (link->role != LINK_COMMANDS)
        return is_sent && link_send_words(link, "PING", NULL, next_greeting(link));
    /* ROLE would say it too, but the usual ACL forbids that as dangerous. */
    if (config->mode == REDIS_SENTINEL)
        is_sent &= link_send_words(link, "HELLO 2", NULL, next_greeting(link));
    for (Script script = 0; script < SCRIPT_COUNT; script++) {
        Text source = script_source(script);
        is_sent &= link_send_words(link, "SCRIPT LOAD", &source, next_greeting(link));
    }
    return is_sent;
}

/* Receiving */

static void dispatch(Link *link, const redisReply *reply) {
    Text kind = link->role == LINK_MESSAGES ? reply_text(reply_item(reply, 0)) : TEXT("");
    if (text_ends(kind, TEXT("message")) || text_ends(kind, TEXT("unsubscribe"))) {
        Text message =
            text_ends(kind, TEXT("message")) ? reply_text(reply_item(reply, 2)) : (Text){0};
        link->events->on_message(link->owner, reply_text(reply_item(reply, 1)), message);
        return;
    }
    List *first = list_take(&link->pending);
    if (first)
        answer(OWNER_OF(first, Pending, link), reply);
}

static void read_replies(Link *link) {
    while (link->phase != LINK_CLOSED) {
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

static void receive(Link *link) {
    char bytes[READ_SIZE];
    const char *fault = NULL;
    size_t size = redis_socket_read(link->socket, bytes, sizeof bytes, &fault);
    note_moved(link, size);
    link->reply_size += size;
    if (fault)
        fail(link, fault);
    else if (link->reply_size > REPLY_SIZE_MAX ||
             redisReaderFeed(link->reader, bytes, size) != REDIS_OK)
        fail(link, "a reply is too large");
    read_replies(link);
}

static void on_readable(void *owner) {
    Link *link = owner;
    link->holders++;
    receive(link);
    release(link);
}

/* Deadlines */

static Time deadline_of(const Link *link, const Pending *pending) {
    Time timeout = link->config->timeout;
    Time start = MAX(pending->sent_at, link->resumed_at);
    if (link->role == LINK_BODIES)
        return MAX(start, link->moved_at) + timeout + body_stall_time;
    /* A greeting also waits for DNS, the connection and TLS. And large bodies, which the whole
     * fleet may be reading at once, slow both Redis and the way to it. */
    bool is_slowed = link->phase != LINK_READY || *link->bodies_moved_at > start - timeout;
    return start + (is_slowed ? 4 * timeout : timeout) +
           (Time)(link->moved - pending->moved_before) / BYTES_PER_MICROSECOND;
}

/* A timer that is very late means that we were paused, and perhaps the whole machine. Each command
 * is excused for that once. */
static void check_deadline(Link *link) {
    if (link->phase == LINK_CLOSED || list_is_empty(&link->pending))
        return;
    const Pending *oldest = OWNER_OF(link->pending.next, Pending, link);
    Time now = clock_now();
    if (!oldest->sent_at)
        return;
    if (now - link->timer_due > link->config->timeout / 4 && oldest->sent_at > link->resumed_at)
        link->resumed_at = now;
    Time deadline = deadline_of(link, oldest);
    if (now < deadline)
        set_timer(link, now, MIN(deadline, now + link->config->timeout));
    else
        fail(link, "timed out");
}

/* The reply may be there already, unread. */
static void on_timer(void *owner) {
    Link *link = owner;
    link->holders++;
    receive(link);
    check_deadline(link);
    release(link);
}

Link *link_open(const LinkContext *context, LinkRole role, const Destination *destination,
                const LinkEvents *events, void *owner) {
    static const RedisSocketEvents socket_events = {on_readable, on_writable, on_failure};
    Link *link = malloc(sizeof *link);
    if (!link)
        return NULL;
    *link = (Link){.config = context->config,
                   .events = events,
                   .owner = owner,
                   .role = role,
                   .bodies_moved_at = context->bodies_moved_at,
                   .socket = redis_socket_open(context, destination, &socket_events, link),
                   .reader = redisReaderCreate(),
                   .holders = 1};
    list_init(&link->pending);
    timer_init(&link->timer, context->loop, on_timer, link);
    timer_init(&link->idle_timer, context->loop, keep_alive, link);
    timer_set(&link->idle_timer, idle_check_interval);
    if (link->reader && link->socket && greet(link))
        return link;
    link_close(link);
    return NULL;
}

bool link_is_ready(const Link *link) {
    return link && link->phase == LINK_READY;
}

void link_close(Link *link) {
    if (!link)
        return;
    link->phase = LINK_CLOSED;
    timer_cancel(&link->timer);
    timer_cancel(&link->idle_timer);
    redis_socket_close(link->socket);
    for (List *first; (first = list_take(&link->pending));)
        answer(OWNER_OF(first, Pending, link), NULL);
    release(link);
}
