/* Wake-ups. An instance subscribes to a lease's channel only while it waits on that lease, so a
 * miss that nobody else shares costs no message, and no node of a Cluster carries them all. */
#include "fleet/lease_state.h"

#include <stdlib.h>

typedef struct Channel {
    TableNode node;
    List link, leases;
    bool is_confirmed;
} Channel;

static Channel *find_channel(Leases *leases, Text key) {
    TableNode *node = table_find(&leases->channels, digest_of(key));
    return node ? OWNER_OF(node, Channel, node) : NULL;
}

static Channel *add_channel(Leases *leases, Text key) {
    Channel *channel = calloc(1, sizeof *channel);
    if (channel) {
        channel->node.key = digest_of(key);
        list_init(&channel->leases);
        table_add(&leases->channels, &channel->node);
        list_append(&leases->channel_list, &channel->link);
    }
    return channel;
}

static void remove_channel(Leases *leases, Channel *channel) {
    table_remove(&leases->channels, &channel->node);
    list_remove(&channel->link);
    free(channel);
}

bool channel_join(Lease *lease) {
    BUFFER_ON_STACK(key, 256);
    lease_add_key(&key, lease, "lease", lease->order.key);
    Channel *channel = find_channel(lease->leases, buffer_text(&key));
    if (!channel)
        channel = add_channel(lease->leases, buffer_text(&key));
    if ((lease->channel = channel))
        list_append(&channel->leases, &lease->channel_link);
    if (channel && !channel->is_confirmed)
        redis_subscribe(&lease->call, buffer_text(&key));
    buffer_free(&key);
    return channel && channel->is_confirmed;
}

void channel_confirm(Lease *lease) {
    if (lease->channel)
        lease->channel->is_confirmed = true;
}

void channel_leave(Lease *lease) {
    Channel *channel = lease->channel;
    lease->channel = NULL;
    list_remove(&lease->channel_link);
    if (!channel || !list_is_empty(&channel->leases))
        return;
    BUFFER_ON_STACK(key, 256);
    lease_add_key(&key, lease, "lease", lease->order.key);
    redis_unsubscribe(lease->leases->redis, buffer_text(&key));
    buffer_free(&key);
    remove_channel(lease->leases, channel);
}

/* Claims whose subscription has ended subscribe again if their next look still finds a holder. */
static void wake_leases(Leases *leases, Channel *channel, bool has_ended) {
    LIST_EACH (link, &channel->leases) {
        Lease *lease = OWNER_OF(link, Lease, channel_link);
        lease->is_due = true;
        task_post(&lease->task);
        if (has_ended) {
            lease->channel = NULL;
            list_remove(link);
        }
    }
    if (has_ended)
        remove_channel(leases, channel);
}

void leases_hear(Leases *leases, Text key, bool has_ended) {
    Channel *channel = find_channel(leases, key);
    /* An end that comes before the confirmation is that of an earlier subscription. */
    if (channel && (!has_ended || channel->is_confirmed))
        wake_leases(leases, channel, has_ended);
    else if (!channel && !has_ended)
        redis_unsubscribe(leases->redis, key);
}

void leases_resubscribe(Leases *leases) {
    LIST_EACH (link, &leases->channel_list)
        wake_leases(leases, OWNER_OF(link, Channel, link), true);
}
