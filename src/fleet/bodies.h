/* Large bodies on their way to and from Redis, on the fleet's thread.
 *
 * They travel in pieces, on a link of their own, so Redis never spends long on one command and no
 * lease or purge waits behind them. Only a few pieces are under way at once, and shipments take
 * turns, so the copies stay small and a large body does not hold up a smaller one. */
#pragma once

#include "base/blob.h"
#include "fleet/redis.h"

enum {
    SMALL_BODY_SIZE_MAX = 64 << 10, /* up to this, a body goes with its entry */
    PIECE_SIZE = 128 << 10,         /* part of the stored format */
};

typedef struct Bodies Bodies;

typedef enum {
    WRITE_LIST,  /* after the first item, which must be there already */
    READ_LIST,   /* likewise */
    READ_STRING, /* from `offset` */
} ShipmentKind;

/* It lives in its owner, who sets the first group of members and zeroes the rest. */
typedef struct {
    ShipmentKind kind;
    Buffer key; /* freed at the end */
    Blob *body; /* the owner's, until the end */
    size_t offset;
    uint32_t checksum; /* goes on over each piece; see record_checksum_more */
    Action on_end;
    void *owner;

    Bodies *bodies;
    List link;
    size_t pieces_sent, pieces_done;
} Shipment;

/* NULL without memory. */
Bodies *bodies_new(Redis *redis);
/* True while Redis is so far behind with our bodies that no more should be written. */
bool bodies_are_backed_up(const Bodies *bodies);

/* `on_end` never comes within the call. */
void shipment_start(Shipment *shipment, Bodies *bodies);
bool shipment_is_busy(const Shipment *shipment);
bool shipment_is_whole(const Shipment *shipment);
/* Ends it without `on_end`, if it is busy. */
void shipment_cancel(Shipment *shipment);
