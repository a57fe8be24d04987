#include "origin/transfer_state.h"

#include <stdlib.h>

void transfer_end(Transfer *transfer, Reason failure, const char *cause) {
    timer_cancel(&transfer->timer);
    Ending ending = {failure, cause, failure ? TEXT("") : buffer_text(&transfer->head.block),
                     transfer->sends > 0};
    transfer->events->on_end(transfer->owner, &ending);
}

/* The timer is moved only when the deadline comes closer; otherwise it catches up when it fires. */
void transfer_note_progress(Transfer *transfer) {
    const UpstreamConfig *upstream = transfer->outgoing->upstream;
    Time timeout = transfer->head.is_final ? upstream->idle_timeout : upstream->first_byte_timeout;
    Time deadline = clock_now() + timeout;
    if (deadline < transfer->deadline)
        timer_set(&transfer->timer, timeout);
    transfer->deadline = deadline;
}

/* libcurl gives up an upload that is refused, but does not finish while that is still paused. */
static bool has_refused_upload(const Transfer *transfer) {
    return transfer->awaits_upload && transfer->head.is_final && transfer->head.status >= 300;
}

static void on_timer(void *owner) {
    Transfer *transfer = owner;
    if (has_refused_upload(transfer))
        transfer_push(transfer);
    /* Time spent waiting for our own client is not the origin's. */
    if (transfer->is_paused || (transfer->awaits_upload && !transfer->head.is_final))
        transfer_note_progress(transfer);
    Time left = transfer->deadline - clock_now();
    if (transfer->fault)
        transfer_end(transfer, REASON_BAD_RESPONSE, transfer->fault);
    else if (left > 0)
        timer_set(&transfer->timer, left);
    else if (transfer->head.is_final)
        transfer_end(transfer, REASON_ORIGIN_TIMEOUT, "its body stalled for idle_timeout");
    else
        transfer_end(transfer, REASON_ORIGIN_TIMEOUT, "no answer within first_byte_timeout");
}

static bool fail(Transfer *transfer, const char *fault) {
    transfer->fault = fault;
    return false;
}

static bool report_head(Transfer *transfer, Fields *fields) {
    int status = transfer->head.status;
    int64_t length;
    if (status == 101 && !transfer->outgoing->is_tunnel)
        return fail(transfer, "it switched protocols unasked");
    if (!response_find_length(fields, &length))
        return fail(transfer, "its Content-Length or Transfer-Encoding is ambiguous");
    /* The body of a refused handshake is passed on only if its length is stated. */
    if (transfer->outgoing->is_tunnel)
        length = status == 101 ? LENGTH_UNKNOWN : MAX(length, 0);
    bool is_empty = (!status_has_body(status) && status != 101) ||
                    text_equal(transfer->outgoing->method, TEXT("HEAD"));
    transfer->length = is_empty ? 0 : length;
    transfer_note_progress(transfer);
    if (has_refused_upload(transfer))
        timer_set(&transfer->timer, 0);
    transfer->events->on_head(transfer->owner, status, fields,
                              status_has_body(status) ? length : transfer->length);
    return true;
}

bool transfer_take_line(Transfer *transfer, Text line) {
    LineResult result = response_head_take_line(&transfer->head, line);
    if (result == LINE_TAKEN)
        return true;
    FIELDS_ON_STACK(fields);
    if (result == LINE_BAD || !fields_add_block(&fields, buffer_text(&transfer->head.block)))
        return fail(transfer, "its head is malformed, or over 64 KB or 256 fields");
    /* We answer Expect ourselves. */
    if (result == LINE_ENDS_INTERIM && transfer->head.status != 100)
        transfer->events->on_interim(transfer->owner, transfer->head.status, &fields);
    bool is_taken = result == LINE_ENDS_INTERIM || report_head(transfer, &fields);
    buffer_clear(&transfer->head.block);
    return is_taken;
}

bool transfer_take_body(Transfer *transfer, Text data) {
    transfer->received += (int64_t)data.size;
    if (!transfer->head.is_final ||
        (transfer->length != LENGTH_UNKNOWN && transfer->received > transfer->length))
        return fail(transfer, "its body is longer than it said");
    transfer_note_progress(transfer);
    transfer->events->on_body(transfer->owner, data);
    return true;
}

Text transfer_peek_upload(const Transfer *transfer) {
    const Upload *upload = transfer->outgoing->upload;
    return text_after(buffer_text(&upload->bytes), upload->taken);
}

void transfer_consume_upload(Transfer *transfer, size_t size) {
    Upload *upload = transfer->outgoing->upload;
    upload->has_started = true;
    upload->taken += size;
    transfer_note_progress(transfer);
    if (upload->taken < upload->bytes.size)
        return;
    upload->taken = upload->bytes.size = 0;
    transfer->events->on_upload_taken(transfer->owner);
}

/* Lines that came during a pause are handed over all at once. */
static size_t on_header(char *bytes, size_t one, size_t size, void *transfer) {
    for (Text rest = {bytes, size}; rest.size;) {
        const char *end = memchr(rest.at, '\n', rest.size);
        Text line = text_first(rest, end ? (size_t)(end - rest.at) + 1 : rest.size);
        if (!transfer_take_line(transfer, line))
            return CURL_WRITEFUNC_ERROR;
        rest = text_after(rest, line.size);
    }
    return size;
}

/* A pause takes effect from here. After curl_easy_pause alone, some versions of libcurl spin. What
 * it held is always taken whole, since it reads more at each resumption and would pile that up. */
static size_t on_body(char *bytes, size_t one, size_t size, void *context) {
    Transfer *transfer = context;
    if (size && transfer->is_paused && !transfer->is_resuming) {
        transfer->is_held_by_curl = transfer->was_paused = true;
        return CURL_WRITEFUNC_PAUSE;
    }
    return !size || transfer_take_body(transfer, (Text){bytes, size}) ? size : CURL_WRITEFUNC_ERROR;
}

static size_t read_upload(char *bytes, size_t one, size_t room, void *context) {
    Transfer *transfer = context;
    /* Each turn that libcurl gets for sending, it also reads more of a paused response. */
    Text piece = text_first(transfer_peek_upload(transfer), transfer->is_held_by_curl ? 0 : room);
    if (piece.size) {
        transfer_consume_upload(transfer, text_place(&bytes, piece).size);
        return piece.size;
    }
    transfer->awaits_upload = transfer->is_held_by_curl || !transfer->outgoing->upload->has_ended;
    return transfer->awaits_upload ? CURL_READFUNC_PAUSE : 0;
}

static int list_trailers(struct curl_slist **list, void *context) {
    Text rest = buffer_text(&((Transfer *)context)->outgoing->upload->trailers);
    Buffer line = {0};
    for (Text name, value; block_next(&rest, &name, &value); buffer_clear(&line)) {
        buffer_format(&line, "%.*s: %.*s", TEXT_ARGS(name), TEXT_ARGS(value));
        struct curl_slist *longer =
            value.size ? curl_slist_append(*list, buffer_string(&line)) : NULL;
        if (longer)
            *list = longer;
    }
    buffer_free(&line);
    return CURL_TRAILERFUNC_OK;
}

/* libcurl silently sends a request again, whatever its method, if a reused connection dies. */
static int before_sending(void *context, char *remote_ip, char *local_ip, int remote_port,
                          int local_port) {
    Transfer *transfer = context;
    const Outgoing *outgoing = transfer->outgoing;
    int allowed = method_is_idempotent(outgoing->method) && !outgoing->upload->has_started ? 2 : 1;
    if (transfer->sends++ >= allowed) {
        fail(transfer, "it closed the connection without an answer");
        return CURL_PREREQFUNC_ABORT;
    }
    if (transfer->sends == 1)
        transfer_note_progress(transfer);
    return CURL_PREREQFUNC_OK;
}

static void on_done(void *owner, CURLcode result) {
    Transfer *transfer = owner;
    transfer->has_run_its_course = result == CURLE_OK && transfer->sends == 1;
    const char *cause = transfer->fault    ? transfer->fault
                        : *transfer->error ? transfer->error
                                           : curl_easy_strerror(result);
    if (result == CURLE_OUT_OF_MEMORY)
        transfer_end(transfer, REASON_NO_MEMORY, cause);
    else if (result != CURLE_OK)
        transfer_end(transfer, transfer->sends ? REASON_BAD_RESPONSE : REASON_UNREACHABLE, cause);
    else if (transfer->outgoing->is_tunnel && !tunnel_open(transfer))
        transfer_end(transfer, REASON_NO_MEMORY, "out of memory");
    else if (transfer->outgoing->is_tunnel)
        transfer_note_progress(transfer);
    else if (!transfer->head.is_final ||
             (transfer->length != LENGTH_UNKNOWN && transfer->received != transfer->length))
        transfer_end(transfer, REASON_BAD_RESPONSE, "its response was cut short");
    else
        transfer_end(transfer, REASON_NONE, NULL);
}

static void set_callbacks(Transfer *transfer, bool is_new) {
    CURL *handle = transfer->handle;
    if (is_new) {
        curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
        curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
        curl_easy_setopt(handle, CURLOPT_READFUNCTION, read_upload);
        curl_easy_setopt(handle, CURLOPT_TRAILERFUNCTION, list_trailers);
        curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, before_sending);
    }
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_READDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_TRAILERDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_PRIVATE, &transfer->completion);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer->error);
}

Transfer *transfer_start(Transport *transport, const Endpoint *endpoint, const Outgoing *outgoing,
                         const TransferEvents *events, void *owner) {
    Transfer *transfer = malloc(sizeof *transfer);
    if (!transfer)
        return NULL;
    *transfer = (Transfer){.transport = transport,
                           .endpoint = endpoint,
                           .outgoing = outgoing,
                           .events = events,
                           .owner = owner,
                           .completion = {on_done, transfer},
                           .deadline = NEVER};
    timer_init(&transfer->timer, transport_loop(transport), on_timer, transfer);
    bool is_new;
    transfer->handle = transport_take_handle(transport, &is_new);
    if (transfer->handle)
        set_callbacks(transfer, is_new);
    if (transfer->handle && transfer_set_options(transfer) &&
        transport_run(transport, transfer->handle))
        return transfer;
    transfer_free(transfer);
    return NULL;
}

static void apply_pauses(Transfer *transfer) {
    if (transfer->tunnel) {
        tunnel_wake(transfer->tunnel);
        return;
    }
    transfer->was_paused = true;
    transfer->is_held_by_curl &= transfer->is_paused;
    transfer->awaits_upload &= transfer->is_held_by_curl;
    int pauses = (transfer->is_held_by_curl ? CURLPAUSE_RECV : 0) |
                 (transfer->awaits_upload ? CURLPAUSE_SEND : 0);
    transfer->is_resuming = true;
    CURLcode result = curl_easy_pause(transfer->handle, pauses);
    transfer->is_resuming = false;
    /* A failure here is reported nowhere else, so the timer ends the transfer. */
    if (result != CURLE_OK && transfer->fault)
        timer_set(&transfer->timer, 0);
}

void transfer_push(Transfer *transfer) {
    if ((transfer->awaits_upload && !transfer->is_held_by_curl) || transfer->tunnel) {
        transfer_note_progress(transfer);
        apply_pauses(transfer);
    }
}

void transfer_pause(Transfer *transfer, bool is_paused) {
    if (transfer->is_paused != is_paused) {
        transfer->is_paused = is_paused;
        transfer_note_progress(transfer);
        if (transfer->is_held_by_curl || transfer->tunnel)
            apply_pauses(transfer);
    }
}

int transfer_sends(const Transfer *transfer) {
    return transfer->sends;
}

static size_t discard(char *bytes, size_t one, size_t size, void *context) {
    return size;
}

void transfer_free(Transfer *transfer) {
    if (!transfer)
        return;
    timer_cancel(&transfer->timer);
    tunnel_free(transfer->tunnel);
    /* Only a plain, whole exchange leaves a handle clean. A pause leaves bytes of this response,
     * which it hands over as it stops; a retry, a wish to rewind; and a chunked upload, state that
     * makes the next one write outside its buffer. */
    bool is_reusable = transfer->has_run_its_course && !transfer->was_paused &&
                       !transfer->awaits_upload && !transfer->outgoing->is_tunnel &&
                       transfer->outgoing->body_size != LENGTH_UNKNOWN;
    if (transfer->handle && !is_reusable) {
        curl_easy_setopt(transfer->handle, CURLOPT_WRITEFUNCTION, discard);
        curl_easy_setopt(transfer->handle, CURLOPT_HEADERFUNCTION, discard);
    }
    if (transfer->handle)
        transport_return_handle(transfer->transport, transfer->handle, is_reusable);
    free(transfer->header_list);
    buffer_free(&transfer->strings);
    buffer_free(&transfer->head.block);
    free(transfer);
}
