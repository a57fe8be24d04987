/* Turns what users and origins name into lists of purges, and sends them on their way. */
#pragma once

#include "cache/invalidation.h"
#include "proxy/client.h"

/* From any thread, with order->done ready; it never runs within the call. `list` must last until it
 * has. A list that ran out of memory purges everything. */
void purging_submit(Proxy *proxy, PurgeOrder *order, const Buffer *list);

/* True if `authorization` bears the admin token. */
bool purging_is_authorized(const Config *config, Text authorization);
/* Answers the PURGE method, and finishes the client. */
void purging_serve_method(Client *client, Text authorization);
