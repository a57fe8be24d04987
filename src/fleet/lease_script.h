/* The keys, commands and replies of lease.lua. Nothing here sends anything. */
#pragma once

#include "fleet/bodies.h"
#include "fleet/lease.h"
#include "persist/record.h"

/* A word that Redis gave us, to be given back. */
typedef struct {
    char at[2 * HEX_SIZE];
    uint8_t size;
} Echo;

/* What the script is told about one lease. */
typedef struct {
    const Redis *redis;
    LeaseOrder order;
    Purge url;
    uint64_t token;
    Position position; /* ours, at the last look */
    Echo generation;
    Echo entry_id;    /* the entry to look past, or the one that our fetch replaces */
    Echo handover_id; /* the hand-over to look past; empty until we have waited */
} Claim;

/* The order's URL must outlast it. */
Claim claim_of(const Redis *redis, const LeaseOrder *order);
/* `kind` is "entry", "handover" or "lease". */
void claim_add_key(Buffer *out, const Claim *claim, const char *kind);
void claim_add_upload_key(Buffer *out, const Claim *claim);

/* Each of these fills an empty command, for batch_send. */
void claim_look(Claim *claim, Command *command, Position position);
void claim_renew(const Claim *claim, Command *command);
/* The claim must have the entry's key already. */
void claim_move(const Claim *claim, Command *command, const Entry *entry, Key old_key,
                bool is_lost);
void claim_start_upload(const Claim *claim, Command *command);
/* `upload` is the shipment that took the entry's body, or NULL if the body goes with it. */
void claim_settle(const Claim *claim, Command *command, const Settlement *settlement,
                  const Shipment *upload);

typedef enum {
    FOUND_ANSWER,
    FOUND_HOLDER,
    FOUND_OUTLINE, /* an answer, but for its entry's body */
    FOUND_DAMAGE,  /* an entry that cannot be read; the next look goes past it */
} FindingKind;

typedef struct {
    FindingKind kind;
    Answer answer;
    Time lease_left;   /* of FOUND_HOLDER */
    RecordBody body;   /* of FOUND_OUTLINE; its offset is from the start of the value */
    ShipmentKind read; /* how to get that body */
} Finding;

/* Reads the reply to a look, which may be NULL. */
Finding claim_read_look(Claim *claim, const redisReply *reply);
/* Reads the reply to a renewal, a move or a settlement. True if another holder has taken over. */
bool claim_read_loss(Claim *claim, const redisReply *reply);
