#include "origin/transfer.h"

#include "base/machine.h"
#include "origin/dial.h"
#include "origin/response.h"

#include <assert.h>
#include <stdlib.h>

/* The request's half of the exchange. The response's half is the reader's state. */
typedef enum {
    REQUEST_DIALLING,
    REQUEST_AWAITING_UPGRADE, /* no byte of a client's may go before the 101 */
    REQUEST_IN_BODY,
    REQUEST_WRITTEN,
    REQUEST_GIVEN_UP, /* the origin has refused it, or stopped reading */
    REQUEST_STARVED,  /* of memory */
} RequestState;

struct Transfer {
    const TransferEvents *events;
    Action on_connected;
    void *owner;
    const Outgoing *outgoing;
    OriginConnection *connection;
    RequestState request;
    size_t chunk_left;
    int64_t body_sent;
    ResponseReader response;
    TransferProgress progress;
    bool is_paused;
    Alarm silence;
    Dial dial;
};

static void move(Transfer *transfer, RequestState state) {
    enum { CUT = STATE(REQUEST_GIVEN_UP) | STATE(REQUEST_STARVED) };
    static const unsigned legal[] = {
        [REQUEST_DIALLING] = STATE(REQUEST_AWAITING_UPGRADE) | STATE(REQUEST_IN_BODY),
        [REQUEST_AWAITING_UPGRADE] = STATE(REQUEST_IN_BODY) | CUT,
        [REQUEST_IN_BODY] = STATE(REQUEST_WRITTEN) | CUT,
        [REQUEST_WRITTEN] = CUT,
        [REQUEST_GIVEN_UP] = 0,
        [REQUEST_STARVED] = 0,
    };
    MACHINE_MOVE(transfer->request, state, legal);
}

static Channel *channel_of(const Transfer *transfer) {
    return &transfer->connection->channel;
}

static bool has_head(const Transfer *transfer) {
    return transfer->response.status >= 200 || transfer->response.status == 101;
}

static void note_progress(Transfer *transfer) {
    const UpstreamConfig *upstream = transfer->outgoing->upstream;
    if (transfer->request == REQUEST_STARVED)
        alarm_set_soon(&transfer->silence);
    else
        alarm_set(&transfer->silence,
                  clock_now() +
                      (has_head(transfer) ? upstream->idle_timeout : upstream->first_byte_timeout));
}

/* Ending */

static void end(Transfer *transfer, Reason failure, const char *cause) {
    alarm_cancel(&transfer->silence);
    Ending ending = {failure, cause, failure ? TEXT("") : buffer_text(&transfer->response.trailers),
                     transfer->progress.was_sent};
    transfer->events->on_end(transfer->owner, &ending);
}

static void learn_from_failed_reuse(const Transfer *transfer, Reason failure) {
    const OriginConnection *connection = transfer->connection;
    Pool *pool = connection->pool;
    if (response_is_stray(&transfer->response))
        habits_note_stray_bytes(&pool->habits, connection->omission);
    else if (failure != REASON_ORIGIN_TIMEOUT)
        habits_note_close(&pool->habits, transfer->dial.started_at - connection->idle_since,
                          clock_now());
    pool_close_idle(pool);
}

/* Once the whole response has come, nothing that befalls the rest of the upload undoes it. */
static void fail(Transfer *transfer, Reason failure, const char *cause) {
    Pool *pool = transfer->dial.pool;
    const TransferProgress *progress = &transfer->progress;
    if (progress->was_reused && !progress->was_answered)
        learn_from_failed_reuse(transfer, failure);
    if (!progress->was_answered && (!progress->was_reused || failure == REASON_ORIGIN_TIMEOUT))
        pool_avoid(pool, transfer->connection->peer, clock_now());
    end(transfer, transfer->response.state == RESPONSE_ENDED ? REASON_NONE : failure, cause);
}

static bool has_sent_all(const Transfer *transfer) {
    return transfer->request == REQUEST_WRITTEN && channel_of(transfer)->state == CHANNEL_OPEN;
}

/* An origin that has accepted a request early may still be reading its body. */
static void end_if_whole(Transfer *transfer) {
    const ResponseReader *response = &transfer->response;
    if (response->state != RESPONSE_ENDED)
        return;
    if (response->keeps_alive && has_sent_all(transfer)) {
        pool_keep(transfer->connection, response, clock_now());
        transfer->connection = NULL;
    } else if (response->keeps_alive && transfer->request <= REQUEST_WRITTEN &&
               channel_of(transfer)->state != CHANNEL_MUTE) {
        return;
    }
    end(transfer, REASON_NONE, NULL);
}

static void on_silence(void *owner) {
    Transfer *transfer = owner;
    bool awaits_upload =
        transfer->request == REQUEST_IN_BODY && channel_of(transfer)->state == CHANNEL_OPEN;
    if (transfer->request == REQUEST_STARVED)
        end(transfer, REASON_NO_MEMORY, "out of memory");
    else if (transfer->response.state == RESPONSE_ENDED)
        fail(transfer, REASON_ORIGIN_TIMEOUT, NULL);
    /* Time spent waiting for our own client is not the origin's. */
    else if (transfer->is_paused || (awaits_upload && !has_head(transfer)))
        note_progress(transfer);
    else
        fail(transfer, REASON_ORIGIN_TIMEOUT,
             has_head(transfer) ? "its body stalled for idle_timeout"
                                : "no answer within first_byte_timeout");
}

/* Sending */

/* A body that is all here stays, so that it can be sent again. */
static void take_from_upload(Transfer *transfer, size_t size) {
    Upload *upload = transfer->outgoing->upload;
    upload->taken += size;
    if (!size || upload->taken < upload->bytes.size)
        return;
    if (!upload->has_ended) {
        upload->has_started = true;
        upload->taken = upload->bytes.size = 0;
    }
    transfer->events->on_upload_taken(transfer->owner);
}

/* Frames the next piece of the body, or its end, after whatever `before` holds. */
static Sending frame_piece(Transfer *transfer, Buffer *before) {
    const Outgoing *outgoing = transfer->outgoing;
    const Upload *upload = outgoing->upload;
    Sending sending = {.body = text_after(buffer_text(&upload->bytes), upload->taken)};
    bool is_chunked = outgoing->body_size == LENGTH_UNKNOWN && !outgoing->is_tunnel;
    if (is_chunked && sending.body.size) {
        if (!transfer->chunk_left)
            buffer_format(before, "%zx\r\n", transfer->chunk_left = sending.body.size);
        sending.body.size = transfer->chunk_left;
        sending.after = TEXT("\r\n");
    } else if (!sending.body.size && !outgoing->is_tunnel &&
               (upload->has_ended || transfer->body_sent == outgoing->body_size)) {
        if (is_chunked)
            outgoing_add_last_chunk(before, upload);
        move(transfer, REQUEST_WRITTEN);
    }
    return sending;
}

/* False if there was nothing to send. */
static bool send_piece(Transfer *transfer, Buffer *before) {
    Sending sending =
        transfer->request == REQUEST_IN_BODY ? frame_piece(transfer, before) : (Sending){0};
    sending.before = buffer_text(before);
    if (!sending.before.size && !sending.body.size && !before->failed)
        return false;
    size_t sent = 0;
    SendResult result =
        before->failed ? SEND_NO_MEMORY : channel_send(channel_of(transfer), &sending, &sent);
    buffer_clear(before);
    transfer->progress.was_sent |= result != SEND_BROKEN || channel_of(transfer)->session;
    if (result == SEND_BROKEN || result == SEND_NO_MEMORY) {
        move(transfer, result == SEND_BROKEN ? REQUEST_GIVEN_UP : REQUEST_STARVED);
    } else {
        transfer->chunk_left -= MIN(transfer->chunk_left, sent);
        transfer->body_sent += (int64_t)sent;
        take_from_upload(transfer, sent);
    }
    note_progress(transfer);
    return true;
}

/* The head, and a body that is at hand, go in one write. */
static void send_request(Transfer *transfer, bool with_head) {
    BUFFER_ON_STACK(before, 2048);
    if (with_head)
        outgoing_add_head(&before, transfer->outgoing, transfer->dial.endpoint);
    while (channel_of(transfer)->state == CHANNEL_OPEN && send_piece(transfer, &before))
        continue;
    buffer_free(&before);
}

/* Receiving */

static void take_head(Transfer *transfer, Fields *fields) {
    ResponseReader *response = &transfer->response;
    if (transfer->progress.was_reused)
        habits_note_reuse(&transfer->dial.pool->habits);
    if (response->status == 101 && transfer->request == REQUEST_AWAITING_UPGRADE)
        move(transfer, REQUEST_IN_BODY);
    else if (transfer->request <= REQUEST_WRITTEN && !has_sent_all(transfer) &&
             (response->status >= 300 || transfer->outgoing->is_tunnel))
        move(transfer, REQUEST_GIVEN_UP);
    transfer->events->on_head(transfer->owner, response->status, fields, response->length);
}

/* Moves a chunk's data up to that of the chunks before it, over the framing in between. */
static Text join(Text body, Text data) {
    if (!body.size)
        return data;
    memmove((char *)body.at + body.size, data.at, data.size);
    return (Text){body.at, body.size + data.size};
}

/* The input is the transport's own. All the chunks in it make one event, and so one write. */
static void take_input(Transfer *transfer, Text input) {
    ResponseReader *response = &transfer->response;
    FIELDS_ON_STACK(fields);
    Text body = TEXT("");
    Text data;
    for (ResponsePart part; (part = response_read(response, &input, &fields, &data));) {
        if (part == RESPONSE_DATA)
            body = join(body, data);
        else if (part == RESPONSE_HEAD)
            take_head(transfer, &fields);
        else if (response->status != 100) /* We answer Expect ourselves. */
            transfer->events->on_interim(transfer->owner, response->status, &fields);
    }
    if (body.size)
        transfer->events->on_body(transfer->owner, body);
    transfer->progress.was_answered = !response_is_stray(response) &&
                                      (response->status || response->held.size || response->fault);
    /* Bytes after the end would be taken for the start of the next response. */
    if (input.size) {
        response->keeps_alive = false;
        habits_note_stray_bytes(&transfer->dial.pool->habits, response->omission);
    }
    if (has_head(transfer) && response->state != RESPONSE_ENDED)
        note_progress(transfer);
}

static void on_ready(void *owner, bool is_readable) {
    Transfer *transfer = owner;
    ResponseReader *response = &transfer->response;
    char *input = transfer->dial.pool->transport->input;
    const char *fault = NULL;
    ssize_t size = is_readable
                       ? channel_receive(channel_of(transfer), input, TRANSPORT_READ_SIZE, &fault)
                       : -1;
    if (size > 0)
        take_input(transfer, (Text){input, (size_t)size});
    else if (size == 0)
        response_take_close(response);
    if (fault || response->state == RESPONSE_BROKEN) {
        fail(transfer, REASON_BAD_RESPONSE, fault ? fault : response->fault);
        return;
    }
    if (transfer->request == REQUEST_IN_BODY)
        send_request(transfer, false);
    end_if_whole(transfer);
}

/* Starting */

static void on_dialled(void *owner, const DialResult *result) {
    static const ChannelEvents events = {.on_ready = on_ready};
    Transfer *transfer = owner;
    transfer->progress.has_other_address = pool_has_several(transfer->dial.pool);
    if (!(transfer->connection = result->connection)) {
        end(transfer, result->failure, result->cause);
        return;
    }
    transfer->progress.was_reused = result->is_reused;
    if (!result->is_reused && transfer->on_connected)
        transfer->on_connected(transfer->owner);
    channel_of(transfer)->events = &events;
    channel_of(transfer)->owner = transfer;
    if (transfer->is_paused)
        channel_set_reading(channel_of(transfer), false);
    move(transfer, transfer->outgoing->is_tunnel ? REQUEST_AWAITING_UPGRADE : REQUEST_IN_BODY);
    send_request(transfer, true);
}

Transfer *transfer_new(Transport *transport, const Endpoint *endpoint, const Outgoing *outgoing,
                       const TransferEvents *events, Action on_connected, void *owner) {
    Transfer *transfer = malloc(sizeof *transfer);
    Pool *pool = transfer ? pool_hold(transport, endpoint) : NULL;
    if (!pool) {
        free(transfer);
        return NULL;
    }
    *transfer = (Transfer){.events = events,
                           .on_connected = on_connected,
                           .owner = owner,
                           .outgoing = outgoing,
                           .response = {.is_for_head = text_equal(outgoing->method, TEXT("HEAD")),
                                        .may_upgrade = outgoing->is_tunnel},
                           .dial = {pool, endpoint, outgoing, on_dialled, transfer}};
    alarm_init(&transfer->silence, &transport->alarms, on_silence, transfer);
    return transfer;
}

void transfer_start(Transfer *transfer, Time now) {
    assert(!transfer->outgoing->upload->has_started);
    transfer->outgoing->upload->taken = 0;
    dial_start(&transfer->dial, now);
}

void transfer_push(Transfer *transfer) {
    if (transfer->request != REQUEST_IN_BODY)
        return;
    send_request(transfer, false);
    if (transfer->response.state == RESPONSE_ENDED)
        socket_wake(&channel_of(transfer)->socket);
}

void transfer_pause(Transfer *transfer, bool is_paused) {
    if (transfer->is_paused == is_paused)
        return;
    transfer->is_paused = is_paused;
    if (!transfer->connection)
        return;
    channel_set_reading(channel_of(transfer), !is_paused);
    note_progress(transfer);
}

TransferProgress transfer_progress(const Transfer *transfer) {
    return transfer->progress;
}

void transfer_free(Transfer *transfer) {
    if (!transfer)
        return;
    alarm_cancel(&transfer->silence);
    dial_stop(&transfer->dial);
    if (transfer->connection)
        pool_close(transfer->connection);
    pool_release(transfer->dial.pool);
    response_free(&transfer->response);
    free(transfer);
}
