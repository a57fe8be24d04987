#include "net/http2.h"

#include "net/http2_head.h"

#include <stdlib.h>

enum {
    STREAMS_MAX = 128,
    STREAM_WINDOW = 256 * 1024,
    CONNECTION_WINDOW = 1024 * 1024,
    SENT_AT_ONCE = 64 * 1024,
    QUEUED_FRAMES_MAX = 1000,
    /* Resets allowed beyond one for each stream that was served. */
    RESET_ALLOWANCE = 1000,
    FRAME_HEADER_SIZE = 9,
};

/* RFC 9113 6.8: a first GOAWAY warns the client, and a second names the last stream served. */
typedef enum { PHASE_OPEN, PHASE_WARNED, PHASE_ENDING } Phase;

typedef struct {
    Connection *connection;
    nghttp2_session *session;
    HeaderList incoming;
    List streams;
    Time idle_since, warned_at;
    size_t served, resets;
    Phase phase;
    bool is_receiving;
} Http2;

typedef struct {
    Stream stream;
    List link;
    Http2 *http;
    Buffer trailers;
    Time moved_at; /* when the client last did what was awaited of it */
    size_t unconsumed;
    int32_t id;
    bool is_head, is_paused, has_head, has_body_ended, is_finished;
} Stream2;

static Stream2 *stream_of(Stream *stream) {
    return OWNER_OF(stream, Stream2, stream);
}

static Stream2 *find_stream(const Http2 *http, int32_t id) {
    return nghttp2_session_get_stream_user_data(http->session, id);
}

/* Frames wait for the end of the turn, so that many streams share one write. */
static void after_submitting(Stream2 *stream, int result) {
    if (nghttp2_is_fatal(result))
        connection_abort(stream->http->connection, true);
    else if (!stream->http->is_receiving)
        connection_wake(stream->http->connection);
}

/* Sending */

static ssize_t measure_data(nghttp2_session *session, int32_t id, uint8_t *unused, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *context) {
    Stream2 *stream = source->ptr;
    size_t size = MIN(room, stream->stream.unsent.text.size);
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (!stream->is_finished || size < stream->stream.unsent.text.size)
        return size ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (stream->trailers.size) {
        nghttp2_nv pairs[PAIRS_MAX];
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (nghttp2_submit_trailer(session, id, pairs,
                                   pairs_add_block(pairs, 0, buffer_text(&stream->trailers))))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)size;
}

static ssize_t add_frame(nghttp2_session *session, const uint8_t *bytes, size_t size, int flags,
                         void *context) {
    Buffer *frames = &((Http2 *)context)->connection->server->frames;
    if (frames->size >= SENT_AT_ONCE)
        return NGHTTP2_ERR_WOULDBLOCK;
    buffer_add(frames, (Text){(const char *)bytes, size});
    return (ssize_t)size;
}

static int add_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                    size_t size, nghttp2_data_source *source, void *context) {
    Stream2 *stream = source->ptr;
    Slice *unsent = &stream->stream.unsent;
    if (add_frame(session, header, FRAME_HEADER_SIZE, 0, context) < 0)
        return NGHTTP2_ERR_WOULDBLOCK;
    buffer_add(&stream->http->connection->server->frames, text_first(unsent->text, size));
    unsent->text = text_after(unsent->text, size);
    stream->moved_at = 0;
    if (!unsent->text.size) {
        slice_release(unsent);
        if (stream->stream.events)
            stream->stream.events->on_sent(stream->stream.owner);
    }
    return 0;
}

static void flush(Http2 *http) {
    Connection *connection = http->connection;
    Buffer *frames = &connection->server->frames;
    for (bool has_more = true; has_more && !connection->is_blocked && !connection->is_closed;) {
        if (nghttp2_session_send(http->session) != 0 || frames->failed)
            connection_abort(connection, true);
        has_more = frames->size >= SENT_AT_ONCE;
        connection_send(connection, buffer_text(frames), TEXT(""), TEXT(""));
        buffer_clear(frames);
    }
    connection_set_reading(connection, nghttp2_session_get_outbound_queue_size(http->session) <
                                           QUEUED_FRAMES_MAX);
    if (!nghttp2_session_want_read(http->session) && !nghttp2_session_want_write(http->session))
        connection_close(connection, true);
}

static size_t add_status(nghttp2_nv *pairs, Buffer *digits, int status) {
    buffer_add_number(digits, status);
    pairs[0] = pair_of(TEXT(":status"), buffer_text(digits));
    return 1;
}

static void inform(Stream *base, int status, Text block) {
    Stream2 *stream = stream_of(base);
    nghttp2_nv pairs[PAIRS_MAX];
    BUFFER_ON_STACK(digits, 24);
    size_t count = pairs_add_block(pairs, add_status(pairs, &digits, status), block);
    after_submitting(stream, nghttp2_submit_headers(stream->http->session, 0, stream->id, NULL,
                                                    pairs, count, NULL));
}

static void abort_stream(Stream *base) {
    Stream2 *stream = stream_of(base);
    after_submitting(stream, nghttp2_submit_rst_stream(stream->http->session, 0, stream->id,
                                                       NGHTTP2_INTERNAL_ERROR));
}

static void hold_unsent(Stream2 *stream, Slice slice) {
    if (slice_keep(&slice))
        stream->stream.unsent = slice;
    else
        connection_abort(stream->http->connection, true);
}

static void pause_body(Stream *base, bool paused) {
    Stream2 *stream = stream_of(base);
    stream->is_paused = paused;
    if (paused || !stream->unconsumed)
        return;
    after_submitting(stream, nghttp2_session_consume_stream(stream->http->session, stream->id,
                                                            stream->unconsumed));
    stream->unconsumed = 0;
}

static void respond(Stream *base, const Response *response) {
    Stream2 *stream = stream_of(base);
    nghttp2_nv pairs[PAIRS_MAX];
    BUFFER_ON_STACK(digits, 24);
    BUFFER_ON_STACK(length, 24);
    size_t count = add_status(pairs, &digits, response->status);
    if (status_has_body(response->status) && response->length != LENGTH_UNKNOWN) {
        buffer_add_number(&length, response->length);
        pairs[count++] = pair_of(TEXT("content-length"), buffer_text(&length));
    }
    count = pairs_add_block(pairs, count, response->block);
    if (status_has_body(response->status) && !stream->is_head)
        hold_unsent(stream, response->body);
    stream->is_finished = response->is_whole;
    if (stream->is_finished)
        pause_body(base, false);
    nghttp2_data_provider provider = {.source.ptr = stream, .read_callback = measure_data};
    bool has_data = stream_is_busy(base) || !stream->is_finished;
    after_submitting(stream, nghttp2_submit_response(stream->http->session, stream->id, pairs,
                                                     count, has_data ? &provider : NULL));
}

static void send_more(Stream *base, Slice slice) {
    Stream2 *stream = stream_of(base);
    hold_unsent(stream, slice);
    after_submitting(stream, nghttp2_session_resume_data(stream->http->session, stream->id));
}

static void finish(Stream *base, Text trailers) {
    Stream2 *stream = stream_of(base);
    stream->is_finished = true;
    pause_body(base, false);
    buffer_add(&stream->trailers, trailers);
    after_submitting(stream, nghttp2_session_resume_data(stream->http->session, stream->id));
}

static const StreamMethods methods = {inform, respond, send_more, finish, abort_stream, pause_body};

/* Receiving */

static int on_headers_begun(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    Http2 *http = context;
    header_list_clear(&http->incoming);
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    Stream2 *stream = malloc(sizeof *stream);
    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    *stream = (Stream2){.stream.methods = &methods, .http = http, .id = frame->hd.stream_id};
    list_append(&http->streams, &stream->link);
    return nghttp2_session_set_stream_user_data(session, stream->id, stream);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *context) {
    bool fits =
        header_list_add(&((Http2 *)context)->incoming, (Text){(const char *)name, name_size},
                        (Text){(const char *)value, value_size});
    return fits ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
}

/* By default nghttp2 would drop such a header and serve the rest: perhaps without its credential.
 */
static int on_invalid_header(nghttp2_session *session, const nghttp2_frame *frame,
                             const uint8_t *name, size_t name_size, const uint8_t *value,
                             size_t value_size, uint8_t flags, void *context) {
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static void dispatch(Http2 *http, Stream2 *stream) {
    Connection *connection = http->connection;
    FIELDS_ON_STACK(fields);
    Request request = {.fields = fields,
                       .began = clock_now(),
                       .peer = connection->peer,
                       .secure = connection->tls != NULL};
    header_list_read(&http->incoming, !stream->has_body_ended, &request);
    bool awaits_continue = !stream->has_body_ended && fields_have(&request.fields, FIELD_EXPECT);
    stream->has_head = true;
    stream->is_head = request_is(&request, "HEAD");
    connection->server->handler(connection->server->context, &stream->stream, &request);
    if (awaits_continue && stream->stream.events)
        inform(&stream->stream, 100, TEXT(""));
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    Http2 *http = context;
    bool is_headers = frame->hd.type == NGHTTP2_HEADERS;
    if (frame->hd.type == NGHTTP2_RST_STREAM && ++http->resets > RESET_ALLOWANCE + http->served)
        return nghttp2_session_terminate_session(session, NGHTTP2_ENHANCE_YOUR_CALM);
    Stream2 *stream = is_headers || frame->hd.type == NGHTTP2_DATA
                          ? find_stream(http, frame->hd.stream_id)
                          : NULL;
    if (!stream)
        return 0;
    stream->has_body_ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (!stream->has_head)
        dispatch(http, stream);
    else if (stream->has_body_ended && stream->stream.events)
        stream->stream.events->on_body_end(
            stream->stream.owner, is_headers ? buffer_text(&http->incoming.block) : TEXT(""));
    return 0;
}

static int on_body(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t size, void *context) {
    Stream2 *stream = find_stream(context, id);
    /* One paused stream must not close the window of the others. */
    nghttp2_session_consume_connection(session, size);
    if (!stream)
        return 0;
    stream->moved_at = 0;
    stream->unconsumed += size;
    if (stream->stream.events)
        stream->stream.events->on_body(stream->stream.owner, (Text){(const char *)bytes, size});
    pause_body(&stream->stream, stream->is_paused);
    return 0;
}

static void free_stream(Stream2 *stream) {
    stream_report_closed(&stream->stream);
    slice_release(&stream->stream.unsent);
    buffer_free(&stream->trailers);
    list_remove(&stream->link);
    free(stream);
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t error, void *context) {
    Http2 *http = context;
    Stream2 *stream = find_stream(http, id);
    if (stream) {
        http->served += stream->is_finished && !error;
        http->idle_since = 0;
        nghttp2_session_set_stream_user_data(session, id, NULL);
        free_stream(stream);
    }
    return 0;
}

static void on_data(void *codec, Text data) {
    Http2 *http = codec;
    http->is_receiving = true;
    ssize_t result = nghttp2_session_mem_recv(http->session, (const uint8_t *)data.at, data.size);
    http->is_receiving = false;
    if (result < 0)
        connection_abort(http->connection, false);
    else
        flush(http);
}

static void on_writable(void *codec) {
    flush(codec);
}

static void on_input_ended(void *codec) {
    connection_abort(((Http2 *)codec)->connection, false);
}

static void say_goodbye(Http2 *http, Time now) {
    if (http->phase == PHASE_OPEN) {
        nghttp2_submit_shutdown_notice(http->session);
        http->phase = PHASE_WARNED;
        http->warned_at = now;
    } else if (http->phase == PHASE_WARNED && now - http->warned_at >= TRANSIT_TIME) {
        nghttp2_submit_goaway(http->session, 0,
                              nghttp2_session_get_last_proc_stream_id(http->session),
                              NGHTTP2_NO_ERROR, NULL, 0);
        http->phase = PHASE_ENDING;
    }
    flush(http);
}

/* Progress only zeroes `*since`, and the time is noted here, off the path of a hit. */
static bool has_waited(Time *since, Time now, Time timeout) {
    if (!*since)
        *since = now;
    return now - *since >= timeout;
}

static void check_stream(Stream2 *stream, Time now) {
    Connection *connection = stream->http->connection;
    const ServerConfig *config = connection->server->config;
    /* A closed window holds back even the empty frame that ends a stream. */
    bool has_unsent = stream_is_busy(&stream->stream) || stream->is_finished;
    bool awaits_client =
        (!stream->has_body_ended && !stream->is_paused) || (has_unsent && !connection->is_blocked);
    if (!awaits_client)
        stream->moved_at = 0;
    else if (!stream->has_head && has_waited(&stream->moved_at, now, config->header_timeout))
        connection_abort(connection, false);
    else if (has_waited(&stream->moved_at, now, config->stall_timeout))
        abort_stream(&stream->stream);
}

static void on_deadline(void *codec, Time now) {
    Http2 *http = codec;
    LIST_EACH (link, &http->streams)
        check_stream(OWNER_OF(link, Stream2, link), now);
    const Server *server = http->connection->server;
    if (server->is_draining || http->phase == PHASE_WARNED ||
        (list_is_empty(&http->streams) &&
         has_waited(&http->idle_since, now, server->config->idle_timeout)))
        say_goodbye(http, now);
}

static void on_drain(void *codec) {
    say_goodbye(codec, clock_now());
}

static void free_codec(void *codec) {
    Http2 *http = codec;
    nghttp2_session_del(http->session);
    LIST_EACH (link, &http->streams)
        free_stream(OWNER_OF(link, Stream2, link));
    header_list_free(&http->incoming);
    free(http);
}

static const CodecEvents events = {on_data,     on_writable, on_input_ended,
                                   on_deadline, on_drain,    free_codec};

static bool open_session(Http2 *http) {
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    bool is_open =
        nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&option) == 0;
    if (is_open) {
        nghttp2_session_callbacks_set_send_callback(callbacks, add_frame);
        nghttp2_session_callbacks_set_send_data_callback(callbacks, add_data);
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_headers_begun);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_header);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_body);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
        nghttp2_option_set_no_auto_window_update(option, 1);
        nghttp2_option_set_max_send_header_block_length(option, 4 * (size_t)HEAD_SIZE_MAX);
        is_open = nghttp2_session_server_new2(&http->session, callbacks, http, option) == 0;
    }
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_MAX},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HEAD_SIZE_MAX}};
    return is_open && nghttp2_submit_settings(http->session, 0, settings, COUNT(settings)) == 0 &&
           nghttp2_session_set_local_window_size(http->session, 0, 0, CONNECTION_WINDOW) == 0;
}

bool http2_start(Connection *connection, Text data) {
    Http2 *http = calloc(1, sizeof *http);
    if (!http)
        return false;
    http->connection = connection;
    list_init(&http->streams);
    if (!open_session(http)) {
        free_codec(http);
        return false;
    }
    connection->events = &events;
    connection->codec = http;
    /* Always due, so that each sweep looks at the streams. */
    connection->deadline = 0;
    on_data(http, data);
    return true;
}
