/* Turns what users and origins name into lists of purges, and sends them on their way. */
#pragma once

#include "proxy/client.h"

/* A path, which is purged on every host, or a whole URL. False if it is neither. */
bool purging_add_url(Buffer *list, const Config *config, Text url, bool is_soft);
bool purging_add_prefix(Buffer *list, const Config *config, Text prefix, bool is_soft);
/* What a write invalidates (RFC 9111 4.4, RFC 9875). `status` is 0 if no answer came. */
void purging_add_write(Buffer *list, const Ask *ask, int status, const Fields *response);

/* From any thread, with order->done ready; it never runs within the call. `list` must last until it
 * has. A list that ran out of memory purges everything. */
void purging_submit(Proxy *proxy, PurgeOrder *order, const Buffer *list);

/* True if `authorization` bears the admin token. */
bool purging_is_authorized(const Config *config, Text authorization);
/* Answers the PURGE method, and finishes the client. */
void purging_serve_method(Client *client, Text authorization);
