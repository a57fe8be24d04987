#include "fleet/bodies.h"

#include "persist/record.h"

#include <stdlib.h>

enum { PIECES_AT_ONCE = 16, BACKLOG_SIZE_MAX = 64 << 20 };

typedef struct {
    RedisCall call;
    Bodies *bodies;
    Shipment *shipment; /* NULL once that has ended */
    size_t index;
} Piece;

struct Bodies {
    List turns; /* shipments with pieces still to send */
    size_t backlog_size;
    Piece pieces[PIECES_AT_ONCE];
};

static size_t piece_count(const Shipment *shipment) {
    return ((size_t)shipment->body->size + PIECE_SIZE - 1) / PIECE_SIZE;
}

static Text piece_of(const Shipment *shipment, size_t index) {
    return text_first(text_after(blob_slice(shipment->body).text, index * PIECE_SIZE), PIECE_SIZE);
}

static size_t backlog_of(const Shipment *shipment) {
    return shipment->kind == WRITE_LIST ? shipment->body->size : 0;
}

/* RPUSHX never makes a key, so a list that was evicted cannot come back without its expiry. */
static void send_piece(Piece *piece, Shipment *shipment) {
    static const char *const names[] = {
        [WRITE_LIST] = "RPUSHX", [READ_LIST] = "LINDEX", [READ_STRING] = "GETRANGE"};
    piece->shipment = shipment;
    piece->index = shipment->pieces_sent++;
    Text bytes = piece_of(shipment, piece->index);
    size_t start = shipment->offset + piece->index * PIECE_SIZE;
    Command command = {.text.failed = shipment->key.failed};
    command_add(&command, text_of(names[shipment->kind]));
    command_add(&command, buffer_text(&shipment->key));
    if (shipment->kind == WRITE_LIST) {
        command_add(&command, bytes);
    } else if (shipment->kind == READ_LIST) {
        command_add_number(&command, (int64_t)piece->index + 1);
    } else {
        command_add_number(&command, (int64_t)start);
        command_add_number(&command, (int64_t)(start + bytes.size - 1));
    }
    redis_send_piece(&piece->call, &command);
}

static void send_pieces(Bodies *bodies) {
    for (size_t i = 0; i < PIECES_AT_ONCE && !list_is_empty(&bodies->turns); i++) {
        if (bodies->pieces[i].call.is_busy)
            continue;
        Shipment *shipment = OWNER_OF(list_take(&bodies->turns), Shipment, link);
        send_piece(&bodies->pieces[i], shipment);
        if (shipment->pieces_sent < piece_count(shipment))
            list_append(&bodies->turns, &shipment->link);
    }
}

/* A redirection can put pieces out of order, which ends the shipment as any failure does. */
static bool take_piece(Shipment *shipment, size_t index, const redisReply *reply) {
    Text bytes = piece_of(shipment, index);
    bool is_write = shipment->kind == WRITE_LIST;
    if (index != shipment->pieces_done || (is_write ? reply_number(reply) != (int64_t)index + 2
                                                    : reply_text(reply).size != bytes.size))
        return false;
    if (!is_write)
        text_place(&(char *){shipment->body->bytes + index * PIECE_SIZE}, reply_text(reply));
    shipment->checksum = record_checksum_more(shipment->checksum, bytes);
    shipment->pieces_done++;
    return true;
}

static void on_reply(void *owner, const redisReply *reply) {
    Piece *piece = owner;
    Shipment *shipment = piece->shipment;
    piece->shipment = NULL;
    bool is_taken = shipment && take_piece(shipment, piece->index, reply);
    if (shipment && (!is_taken || shipment_is_whole(shipment))) {
        shipment_cancel(shipment);
        shipment->on_end(shipment->owner);
    }
    send_pieces(piece->bodies);
}

Bodies *bodies_new(Redis *redis) {
    Bodies *bodies = calloc(1, sizeof *bodies);
    if (!bodies)
        return NULL;
    list_init(&bodies->turns);
    for (size_t i = 0; i < PIECES_AT_ONCE; i++) {
        bodies->pieces[i].bodies = bodies;
        redis_call_init(&bodies->pieces[i].call, redis, on_reply, &bodies->pieces[i]);
    }
    return bodies;
}

bool bodies_are_backed_up(const Bodies *bodies) {
    return bodies->backlog_size > BACKLOG_SIZE_MAX;
}

void shipment_start(Shipment *shipment, Bodies *bodies) {
    shipment->bodies = bodies;
    bodies->backlog_size += backlog_of(shipment);
    list_append(&bodies->turns, &shipment->link);
    send_pieces(bodies);
}

bool shipment_is_busy(const Shipment *shipment) {
    return shipment->bodies != NULL;
}

bool shipment_is_whole(const Shipment *shipment) {
    return shipment->pieces_done == piece_count(shipment);
}

void shipment_cancel(Shipment *shipment) {
    Bodies *bodies = shipment->bodies;
    if (!bodies)
        return;
    for (size_t i = 0; i < PIECES_AT_ONCE; i++)
        if (bodies->pieces[i].shipment == shipment)
            bodies->pieces[i].shipment = NULL;
    bodies->backlog_size -= backlog_of(shipment);
    list_remove(&shipment->link);
    buffer_free(&shipment->key);
    shipment->bodies = NULL;
}
