/* One connection to a Redis server, on the fleet's thread: hiredis's reader over a bufferevent,
 * since its own asynchronous interface has no deadlines, no TLS, and blocks on DNS.
 *
 * A link never reconnects. No callback comes within a call on it, except link_close. */
#pragma once

#include "base/loop.h"
#include "config/config.h"

#include <event2/dns.h>
#include <hiredis/hiredis.h>
#include <openssl/ssl.h>

/* The reply is NULL if the link failed first, and lasts only for the call. */
typedef void (*OnReply)(void *owner, const redisReply *reply);

/* A command awaiting its reply. It lives in its owner, which must outlast the reply. */
typedef struct {
    List link;
    OnReply on_reply;
    void *owner;
    Time sent_at;
    uint64_t moved_before;
} Pending;

typedef struct {
    Loop *loop;
    const RedisConfig *config;
    struct evdns_base *dns;
    SSL_CTX *tls; /* NULL for none */
} LinkContext;

typedef enum {
    LINK_COMMANDS, /* to a master, with our scripts loaded */
    LINK_MESSAGES, /* for subscriptions */
    LINK_GUIDE,    /* to ask a Sentinel or a Cluster node where things are */
} LinkRole;

typedef struct {
    void (*on_ready)(void *owner);
    /* The owner must close the link. */
    void (*on_down)(void *owner, const char *cause);
    /* A NULL `message.at` means that the subscription has ended. */
    void (*on_message)(void *owner, Text channel, Text message);
} LinkEvents;

typedef struct Link Link;

/* Odd attempts try a name's IPv6 address. NULL without memory. */
Link *link_open(const LinkContext *context, LinkRole role, Text address, unsigned attempt,
                const LinkEvents *events, void *owner);
bool link_is_ready(const Link *link);
/* `command` is in Redis's protocol. With no `pending`, it must be one that has no reply of its own.
 * False if too much is queued. */
bool link_send(Link *link, Text command, Pending *pending);
/* The same, for words separated by spaces and then perhaps one more of any bytes. */
bool link_send_words(Link *link, const char *words, const Text *last, Pending *pending);
void link_load_scripts(Link *link);
/* Fails every pending command. Accepts NULL, and may be called from the link's own callbacks. */
void link_close(Link *link);

/* Replaces the buffer's content with the command. */
void command_format(Buffer *command, const Text *arguments, size_t count);

/* These accept NULL, and give nothing for a reply of another type. */
Text reply_text(const redisReply *reply);
int64_t reply_number(const redisReply *reply);
const redisReply *reply_item(const redisReply *reply, size_t index);
bool reply_is_error(const redisReply *reply, const char *prefix);
