/* The one place where names are looked up. Each look-up has a thread of its own, so one
 * that hangs holds up no worker and no other name. All loops share a name's look-up and its answer.
 * Any thread may call these. */
#pragma once

#include "base/address.h"
#include "base/loop.h"

enum { NAME_ADDRESSES_MAX = 16 };

typedef struct {
    Address addresses[NAME_ADDRESSES_MAX];
    size_t count;
    const char *fault; /* why there are none */
} NameAnswer;

/* One loop's interest in a name. It starts zeroed. */
typedef struct {
    List link;
    struct Name *name;
    Task *on_answer;
} NameQuery;

/* False without memory. The name is kept as long as the process, since only a conf brings one. */
bool resolver_open(NameQuery *query, Text host, int port, Task *on_answer);
/* Posts the task once there is an answer that came no earlier than `since`. */
void resolver_ask(NameQuery *query, Time since);
void resolver_read(const NameQuery *query, NameAnswer *answer);
/* The task is not posted after this. */
void resolver_close(NameQuery *query);
