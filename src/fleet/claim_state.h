/* What claim.c, lease.c and channels.c share. */
#pragma once

#include "fleet/claim.h"
#include "fleet/parts.h"

enum { GENERATION_SIZE = 32, ID_SIZE = 16 };

typedef enum { STEP_LOOK, STEP_SUBSCRIBE, STEP_RENEW, STEP_MOVE, STEP_SETTLE } Step;

typedef struct {
    bool look, settle, is_released;
    Entry *move_to;
    Settlement settlement;
} Orders;

struct Claim {
    /* Shared with the flight's thread. */
    pthread_mutex_t lock;
    Orders orders;
    Answer answer;
    Task *wake;
    _Atomic Time in_date_until;
    atomic_bool has_waited, is_lost;

    /* The fleet's own. */
    Fleet *fleet;
    ClaimOrder order;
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
void claim_proceed(void *claim);

/* lease.c: the calls of lease.lua. */
void lease_add_key(Buffer *out, const Claim *claim, const char *kind, Key key);
void lease_send_look(Claim *claim);
void lease_send_renewal(Claim *claim);
void lease_send_move(Claim *claim, const Entry *entry);
void lease_send_settlement(Claim *claim, const Settlement *settlement);
/* Reads the reply to a look that found an entry or a note. An unreadable entry gives ANSWER_NONE.
 */
Answer lease_read_entry(Claim *claim, const redisReply *reply);
Answer lease_read_note(const redisReply *reply);

/* channels.c. Joining is true if the channel is already subscribed to; if not, it subscribes with
 * the claim's call, and channel_confirm must follow. */
bool channel_join(Claim *claim);
void channel_confirm(Claim *claim);
void channel_leave(Claim *claim);
