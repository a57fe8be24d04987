/* After a 101, a normal libcurl transfer only reads. So for a WebSocket libcurl just connects, and
 * the handshake is written and read here. No client byte goes out before the 101. */
#include "origin/transfer_state.h"

#include <stdlib.h>

enum { READS_PER_TURN = 16, PIECE_SIZE = 16384 };

typedef struct Tunnel {
    Transfer *transfer;
    Buffer unsent, line;
    struct event readable, writable;
    Task wake;
} Tunnel;

static void add_handshake(Buffer *out, const Transfer *transfer) {
    const Outgoing *outgoing = transfer->outgoing;
    buffer_format(out, "GET %.*s%.*s HTTP/1.1\r\n", TEXT_ARGS(transfer->endpoint->path),
                  TEXT_ARGS(outgoing->target));
    if (!block_get(outgoing->block, TEXT("host")).size)
        block_add(out, TEXT("Host"), transfer->endpoint->authority);
    buffer_add(out, outgoing->block);
    buffer_add(out, TEXT("Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"));
}

static bool is_upgraded(const Transfer *transfer) {
    return transfer->head.is_final && transfer->head.status == 101;
}

/* TLS must be offered a refused write again at the same address, and the upload's buffer moves. */
static void take_next_piece(Tunnel *tunnel) {
    Text piece = text_first(transfer_peek_upload(tunnel->transfer), PIECE_SIZE);
    if (tunnel->unsent.size || !piece.size || !is_upgraded(tunnel->transfer))
        return;
    buffer_add(&tunnel->unsent, piece);
    transfer_consume_upload(tunnel->transfer, piece.size);
}

static bool send_pending(Tunnel *tunnel) {
    Buffer *unsent = &tunnel->unsent;
    for (take_next_piece(tunnel); unsent->size && !unsent->failed; take_next_piece(tunnel)) {
        size_t sent = 0;
        CURLcode result = curl_easy_send(tunnel->transfer->handle, unsent->at, unsent->size, &sent);
        if (result != CURLE_OK)
            return result == CURLE_AGAIN && event_add(&tunnel->writable, NULL) == 0;
        buffer_drop(unsent, sent);
    }
    return !unsent->failed;
}

static bool take_bytes(Tunnel *tunnel, Text data) {
    Transfer *transfer = tunnel->transfer;
    while (data.size && !transfer->head.is_final) {
        bool ends_line = text_has(data, '\n');
        buffer_add(&tunnel->line, text_cut(&data, '\n'));
        if (!ends_line)
            return tunnel->line.size < HEAD_SIZE_MAX;
        if (tunnel->line.failed || !transfer_take_line(transfer, buffer_text(&tunnel->line)))
            return false;
        buffer_clear(&tunnel->line);
    }
    if (transfer->length != LENGTH_UNKNOWN)
        data = text_first(data, (size_t)(transfer->length - transfer->received));
    return !data.size || transfer_take_body(transfer, data);
}

typedef enum { FLOW_GOES_ON, FLOW_ENDED, FLOW_BROKEN } Flow;

static Flow receive(Tunnel *tunnel) {
    Transfer *transfer = tunnel->transfer;
    for (int i = 0; i < READS_PER_TURN && !transfer->is_paused; i++) {
        char bytes[PIECE_SIZE];
        size_t size = 0;
        CURLcode result = curl_easy_recv(transfer->handle, bytes, sizeof bytes, &size);
        if (result == CURLE_AGAIN)
            return event_add(&tunnel->readable, NULL) == 0 ? FLOW_GOES_ON : FLOW_BROKEN;
        if (result == CURLE_OK && !size && is_upgraded(transfer))
            return FLOW_ENDED;
        if (result != CURLE_OK || !size || !take_bytes(tunnel, (Text){bytes, size}))
            return FLOW_BROKEN;
        if (transfer->head.is_final && transfer->received == transfer->length)
            return FLOW_ENDED;
    }
    /* TLS may hold bytes that the socket will not announce. */
    if (!transfer->is_paused)
        task_post(&tunnel->wake);
    return FLOW_GOES_ON;
}

static void pump(void *owner) {
    Tunnel *tunnel = owner;
    Transfer *transfer = tunnel->transfer;
    Flow flow = receive(tunnel);
    if (flow == FLOW_ENDED)
        transfer_end(transfer, REASON_NONE, NULL);
    else if (flow == FLOW_BROKEN || !send_pending(tunnel))
        transfer_end(transfer, REASON_BAD_RESPONSE,
                     transfer->fault ? transfer->fault : "its WebSocket broke");
}

static void on_ready(evutil_socket_t fd, short what, void *tunnel) {
    pump(tunnel);
}

bool tunnel_open(Transfer *transfer) {
    curl_socket_t fd = CURL_SOCKET_BAD;
    curl_easy_getinfo(transfer->handle, CURLINFO_ACTIVESOCKET, &fd);
    Tunnel *tunnel = fd == CURL_SOCKET_BAD ? NULL : calloc(1, sizeof *tunnel);
    if (!tunnel)
        return false;
    Loop *loop = transport_loop(transfer->transport);
    transfer->tunnel = tunnel;
    transfer->sends = 1;
    tunnel->transfer = transfer;
    event_assign(&tunnel->readable, loop_events(loop), fd, EV_READ, on_ready, tunnel);
    event_assign(&tunnel->writable, loop_events(loop), fd, EV_WRITE, on_ready, tunnel);
    task_init(&tunnel->wake, loop, pump, tunnel);
    add_handshake(&tunnel->unsent, transfer);
    tunnel_wake(tunnel);
    return !tunnel->unsent.failed;
}

void tunnel_wake(Tunnel *tunnel) {
    task_post(&tunnel->wake);
}

void tunnel_free(Tunnel *tunnel) {
    if (!tunnel)
        return;
    event_del(&tunnel->readable);
    event_del(&tunnel->writable);
    task_cancel(&tunnel->wake);
    buffer_free(&tunnel->unsent);
    buffer_free(&tunnel->line);
    free(tunnel);
}
