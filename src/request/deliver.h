/* Writes responses to clients, with the client's report as their Cache-Status. Whatever ends a
 * response also finishes its client. */
#pragma once

#include "http/conditional.h"
#include "request/client.h"

/* Answers from a complete entry, with `withheld` among the fields. False, with nothing sent, if the
 * entry must be decoded first. */
bool deliver_entry(Client *client, Entry *entry, Text withheld, Time now);
/* A response of our own. */
void deliver_error(Client *client, int status, Reason reason, Time retry_after);
void deliver_own(Client *client, int status, Text extra_block, Text body);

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

/* A 1xx response. The fields are changed. */
void deliver_interim(Client *client, int status, Fields *fields);
/* Sends the head and what there is of the body. Returns the bytes of the body that are still to be
 * sent; a size of 0 means that the response has ended. */
Selection deliver_head(Client *client, const Delivery *delivery, Time now);
/* More of that body. The stream must not be busy. */
void deliver_bytes(Client *client, Slice bytes);
void deliver_end(Client *client, Text trailers);
/* Ends it so that the client can tell that it was cut. */
void deliver_cut(Client *client);
