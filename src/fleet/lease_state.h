/* What claim.c, lease.c and channels.c share. */
#pragma once

#include "fleet/leases.h"

enum { GENERATION_SIZE = 32, ID_SIZE = 16 };

typedef enum { STEP_LOOK, STEP_SUBSCRIBE, STEP_RENEW, STEP_MOVE, STEP_SETTLE } Step;

typedef struct {
    bool look, settle, is_released;
    Entry *move_to;
    Settlement settlement;
} Orders;

struct Leases {
    Redis *redis;
    Store *store;
    const Position *position;
    Table channels;
    List channel_list;
};

struct Lease {
    /* Shared with the flight's thread. */
    pthread_mutex_t lock;
    Orders orders;
    Answer answer;
    Task *wake;
    _Atomic Time in_date_until;
    atomic_bool has_waited, is_lost;

    /* The fleet's own. */
    Leases *leases;
    LeaseOrder order;
    Purge url;
    Task task;
    Timer timer;
    RedisCall call;
    Step step;
    Time sent_at;
    uint64_t token, position;
    char generation[GENERATION_SIZE + 1];
    char entry_id[ID_SIZE + 1]; /* the entry to look past, or the one that our fetch replaces */
    bool holds_lease, is_waiting, is_due;
    struct Channel *channel;
    List channel_link;
    char url_text[];
};

/* claim.c: does whatever is next. It may free the claim. */
void lease_proceed(void *lease);

/* lease.c: the calls of lease.lua. */
void lease_add_key(Buffer *out, const Lease *lease, const char *kind, Key key);
void lease_send_look(Lease *lease);
void lease_send_renewal(Lease *lease);
void lease_send_move(Lease *lease, const Entry *entry);
void lease_send_settlement(Lease *lease, const Settlement *settlement);
/* Reads the reply to a look that found an entry or a marker. An unreadable entry gives ANSWER_NONE.
 */
Answer lease_read_entry(Lease *lease, const redisReply *reply);
Answer lease_read_marker(const redisReply *reply);

/* channels.c. Joining is true if the channel is already subscribed to; if not, it subscribes with
 * the claim's call, and channel_confirm must follow. */
bool channel_join(Lease *lease);
void channel_confirm(Lease *lease);
void channel_leave(Lease *lease);
