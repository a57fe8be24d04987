/* Writes responses to clients, with client->report as their Cache-Status. */
#pragma once

#include "http/conditional.h"
#include "proxy/client.h"

/* Answers from a complete entry, and finishes the client. It may wait for the entry's encoded body
 * first.
 */
void deliver_entry(Client *client, Entry *entry, Time now);

/* A response of our own. Both finish the client. */
void deliver_error(Client *client, int status, Reason reason, Time retry_after);
void deliver_own(Client *client, int status, Text block, Text body);

/* A response that is still arriving, or is for one client only. */
typedef struct {
    const Entry *entry;
    Text extra_block;
    int64_t length;   /* or LENGTH_UNKNOWN */
    Slice start;      /* the body so far */
    bool is_complete; /* and nothing follows the body */
    bool is_as_sent;  /* the origin has already judged the request's conditions */
    bool is_cached;   /* so it has an age and a lifetime */
} Delivery;

/* Sends the head and what there is of the body. Returns the bytes of the body that are still to be
 * sent; a size of 0 means that the response is whole. It does not finish the client. */
Selection deliver_head(Client *client, const Delivery *delivery, Time now);
