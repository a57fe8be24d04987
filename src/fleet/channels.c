#include "fleet/channels.h"

#include <stdlib.h>

/* It is subscribing while its call is busy. */
typedef struct Channel {
    TableNode node;
    Channels *channels;
    List link, listeners;
    RedisCall call;
    Text key;
    char key_text[];
} Channel;

bool channels_init(Channels *channels, Redis *redis) {
    channels->redis = redis;
    list_init(&channels->list);
    return table_init(&channels->table);
}

static Channel *find_channel(Channels *channels, Text key) {
    TableNode *node = table_find(&channels->table, digest_of(key));
    return node ? OWNER_OF(node, Channel, node) : NULL;
}

static void remove_channel(Channel *channel) {
    table_remove(&channel->channels->table, &channel->node);
    list_remove(&channel->link);
    free(channel);
}

static void remove_if_unused(Channel *channel) {
    if (channel->call.is_busy || !list_is_empty(&channel->listeners))
        return;
    redis_unsubscribe(channel->channels->redis, channel->key);
    remove_channel(channel);
}

static void wake_listeners(Channel *channel) {
    LIST_EACH (link, &channel->listeners) {
        const Listener *listener = OWNER_OF(link, Listener, link);
        listener->on_wake(listener->owner);
    }
}

/* If it failed, the listeners' own timers are left to wake them. */
static void on_subscribed(void *channel, const redisReply *reply) {
    wake_listeners(channel);
    remove_if_unused(channel);
}

static Channel *subscribe(Channels *channels, Text key) {
    Channel *channel = calloc(1, sizeof *channel + key.size);
    if (!channel)
        return NULL;
    channel->node.key = digest_of(key);
    channel->channels = channels;
    channel->key = text_place(&(char *){channel->key_text}, key);
    list_init(&channel->listeners);
    table_add(&channels->table, &channel->node);
    list_append(&channels->list, &channel->link);
    redis_call_init(&channel->call, channels->redis, on_subscribed, channel);
    redis_subscribe(&channel->call, key);
    return channel;
}

void channel_join(Channels *channels, Listener *listener, Text key) {
    Channel *channel = find_channel(channels, key);
    listener->channel = channel ? channel : subscribe(channels, key);
    if (!listener->channel)
        return;
    list_append(&listener->channel->listeners, &listener->link);
    if (!listener->channel->call.is_busy)
        listener->on_wake(listener->owner);
}

void channel_leave(Listener *listener) {
    Channel *channel = listener->channel;
    listener->channel = NULL;
    list_remove(&listener->link);
    if (channel)
        remove_if_unused(channel);
}

/* An end that comes while it is subscribing is that of an earlier subscription. */
static void end(Channel *channel) {
    if (channel->call.is_busy)
        return;
    wake_listeners(channel);
    for (List *link; (link = list_take(&channel->listeners));)
        OWNER_OF(link, Listener, link)->channel = NULL;
    remove_channel(channel);
}

void channels_hear(Channels *channels, Text key, bool has_ended) {
    Channel *channel = find_channel(channels, key);
    if (channel)
        (has_ended ? end : wake_listeners)(channel);
    else if (!has_ended)
        redis_unsubscribe(channels->redis, key);
}

void channels_end_all(Channels *channels) {
    LIST_EACH (link, &channels->list)
        end(OWNER_OF(link, Channel, link));
}
