/* Wake-ups. An instance subscribes to a lease's channel only while it waits on that lease, so a
 * miss that nobody else shares costs no message, and no node of a Cluster carries them all. */
#include "fleet/claim_state.h"

#include <stdlib.h>

typedef struct Channel {
    TableNode node;
    List link, claims;
    bool is_confirmed;
} Channel;

static Channel *find_channel(Fleet *fleet, Text key) {
    TableNode *node = table_find(&fleet->channels, digest_of(key));
    return node ? OWNER_OF(node, Channel, node) : NULL;
}

static Channel *add_channel(Fleet *fleet, Text key) {
    Channel *channel = calloc(1, sizeof *channel);
    if (channel) {
        channel->node.key = digest_of(key);
        list_init(&channel->claims);
        table_add(&fleet->channels, &channel->node);
        list_append(&fleet->channel_list, &channel->link);
    }
    return channel;
}

static void remove_channel(Fleet *fleet, Channel *channel) {
    table_remove(&fleet->channels, &channel->node);
    list_remove(&channel->link);
    free(channel);
}

bool channel_join(Claim *claim) {
    BUFFER_ON_STACK(key, 256);
    lease_add_key(&key, claim, "lease", claim->order.key);
    Channel *channel = find_channel(claim->fleet, buffer_text(&key));
    if (!channel)
        channel = add_channel(claim->fleet, buffer_text(&key));
    if ((claim->channel = channel))
        list_append(&channel->claims, &claim->channel_link);
    if (channel && !channel->is_confirmed)
        redis_subscribe(&claim->call, buffer_text(&key));
    buffer_free(&key);
    return channel && channel->is_confirmed;
}

void channel_confirm(Claim *claim) {
    if (claim->channel)
        claim->channel->is_confirmed = true;
}

void channel_leave(Claim *claim) {
    Channel *channel = claim->channel;
    claim->channel = NULL;
    list_remove(&claim->channel_link);
    if (!channel || !list_is_empty(&channel->claims))
        return;
    BUFFER_ON_STACK(key, 256);
    lease_add_key(&key, claim, "lease", claim->order.key);
    redis_unsubscribe(&claim->fleet->redis, buffer_text(&key));
    buffer_free(&key);
    remove_channel(claim->fleet, channel);
}

/* Claims whose subscription has ended subscribe again if their next look still finds a holder. */
static void wake_claims(Fleet *fleet, Channel *channel, bool has_ended) {
    LIST_EACH (link, &channel->claims) {
        Claim *claim = OWNER_OF(link, Claim, channel_link);
        claim->is_due = true;
        task_post(&claim->task);
        if (has_ended) {
            claim->channel = NULL;
            list_remove(link);
        }
    }
    if (has_ended)
        remove_channel(fleet, channel);
}

void claims_on_message(Fleet *fleet, Text key, bool has_ended) {
    Channel *channel = find_channel(fleet, key);
    /* An end that comes before the confirmation is that of an earlier subscription. */
    if (channel && (!has_ended || channel->is_confirmed))
        wake_claims(fleet, channel, has_ended);
    else if (!channel && !has_ended)
        redis_unsubscribe(&fleet->redis, key);
}

void claims_on_change(Fleet *fleet) {
    LIST_EACH (link, &fleet->channel_list)
        wake_claims(fleet, OWNER_OF(link, Channel, link), true);
}
