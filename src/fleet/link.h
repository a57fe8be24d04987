/* One connection to a Redis server, on the fleet's thread: hiredis's reader over a socket, since
 * its own asynchronous interface has no deadlines, no TLS, and blocks on DNS. The commands of one
 * turn of the loop go out in one write, and a link that is idle sends PING.
 *
 * A link never reconnects. No callback comes within a call on it, except link_close. */
#pragma once

#include "fleet/command.h"
#include "fleet/socket.h"

/* The reply is NULL if the link failed first, and lasts only for the call. */
typedef void (*OnReply)(void *owner, const redisReply *reply);

/* A command awaiting its reply. It lives in its owner, which must outlast the reply. */
typedef struct {
    List link;
    OnReply on_reply; /* may be NULL */
    void *owner;
    Time sent_at; /* 0 until the end of the turn */
    uint64_t moved_before;
} Pending;

typedef enum {
    LINK_COMMANDS, /* to a master, with our scripts loaded */
    LINK_MESSAGES, /* for subscriptions */
    LINK_BODIES,   /* to a master; it may be slow, as long as it moves */
    LINK_GUIDE,    /* to ask a Sentinel or a Cluster node where things are */
} LinkRole;

typedef struct {
    void (*on_ready)(void *owner); /* may be NULL */
    /* The owner must close the link. */
    void (*on_down)(void *owner, const char *cause);
    /* A NULL `message.at` means that the subscription has ended. */
    void (*on_message)(void *owner, Text channel, Text message);
} LinkEvents;

typedef struct Link Link;

/* NULL without memory. */
Link *link_open(const LinkContext *context, LinkRole role, const Destination *destination,
                const LinkEvents *events, void *owner);
bool link_is_ready(const Link *link);
/* With no `pending`, the command must be one that has no reply of its own. False if too much is
 * queued. */
bool link_send(Link *link, const Command *command, Pending *pending);
/* The same, for words separated by spaces and then perhaps one more of any bytes. */
bool link_send_words(Link *link, const char *words, const Text *last, Pending *pending);
void link_load_scripts(Link *link);
/* Fails every pending command. Accepts NULL, and may be called from the link's own callbacks. */
void link_close(Link *link);
