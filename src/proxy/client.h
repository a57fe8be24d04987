/* One client request, on its worker's thread. It lives on the stack unless it has to wait, so that
 * a hit allocates nothing. Every request ends in one call of client_finish. */
#pragma once

#include "proxy/proxy.h"

typedef struct Client {
    Worker *worker;
    Stream *stream;
    const CacheRequest *request;
    struct Wait *wait; /* its home on the heap, once it has one */
    uint64_t tick;     /* the purges that had happened when it arrived */
    uint64_t id;
    Report report;
    Time waited, upstream_time;
    int64_t bytes;
    int status;
    int rounds; /* flights that it has waited on */
} Client;

/* Counts and logs the request. The client and its stream are gone after this. */
void client_finish(Client *client, Ender ender);
/* The client's own X-Request-Id if it is fit for a log, or else one of ours. */
void client_add_id(Client *client, Buffer *out);
