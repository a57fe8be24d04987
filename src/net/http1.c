/* Requests on a connection are served one at a time. One that arrives whole and is answered at once
 * never leaves the server's read buffer. */
#include "net/http1.h"

#include "http/date.h"
#include "net/http2.h"
#include "net/parser.h"

#include <stdio.h>
#include <stdlib.h>

typedef enum { IN_HEAD, IN_SIZED_BODY, IN_CHUNKED_BODY, IN_TUNNEL, IN_DONE, IN_BROKEN } Input;
typedef enum { OUT_IDLE, OUT_AWAITED, OUT_BODY, OUT_ENDED } Output;

typedef struct {
    Stream stream;
    Connection *connection;
    Parser parser;
    Buffer pending;  /* received, and not yet acted on */
    Buffer trailers; /* the request's, or the end of the response */
    int64_t body_left;
    size_t searched; /* how much of `pending` is known not to end a head */
    Input input;
    Output output;
    Version version;
    bool is_head, keeps_alive, is_chunked, ends_by_closing;
    bool may_send_more; /* the client asked to keep the connection, whatever we then decided */
    bool is_paused, is_consuming, has_served, has_probed;
} Http1;

static Http1 *codec_of(Stream *stream) {
    return OWNER_OF(stream, Http1, stream);
}

static void expect_within(Http1 *http, Time timeout) {
    http->connection->deadline = timeout == NEVER ? NEVER : clock_now() + timeout;
}

static const ServerConfig *config_of(const Http1 *http) {
    return http->connection->server->config;
}

static bool is_in_body(const Http1 *http) {
    return http->input == IN_SIZED_BODY || http->input == IN_CHUNKED_BODY;
}

/* Sending */

static void add_status_line(Http1 *http, Buffer *head, int status) {
    buffer_add(head, text_after(TEXT("HTTP/1.1 "), http->has_probed));
    buffer_add_number(head, status);
    buffer_add_char(head, ' ');
    buffer_add(head, status_phrase(status));
    buffer_add(head, TEXT("\r\n"));
    http->has_probed = false;
}

static void end_exchange(Http1 *http) {
    Connection *connection = http->connection;
    bool has_read_all = http->input == IN_DONE;
    http->output = OUT_IDLE;
    http->input = IN_HEAD;
    http->is_paused = false;
    if (!http->keeps_alive || !has_read_all) {
        http->input = IN_BROKEN;
        connection_close(connection, !has_read_all || http->may_send_more);
        return;
    }
    /* A client that was not told of the drain may already be sending its next request. */
    expect_within(http, connection->server->is_draining ? SECOND : config_of(http)->idle_timeout);
    if (!http->is_consuming &&
        (http->pending.size || connection->input_ended || !connection->is_reading))
        connection_wake(connection);
}

static void write_out(Http1 *http, Text before, Slice slice) {
    Text after = http->is_chunked && slice.text.size ? TEXT("\r\n") : TEXT("");
    slice.text =
        text_after(slice.text, connection_send(http->connection, before, slice.text, after));
    if (!slice_keep(&slice))
        connection_abort(http->connection, true);
    slice_release(&http->stream.unsent);
    http->stream.unsent = slice;
}

static void write_piece(Http1 *http, Buffer *before, Slice slice) {
    if (http->is_chunked && slice.text.size)
        buffer_format(before, "%zx\r\n", slice.text.size);
    if (before->failed)
        connection_abort(http->connection, true);
    write_out(http, buffer_text(before), slice);
    buffer_free(before);
}

static void end_if_sent(Http1 *http) {
    if (http->output != OUT_ENDED || stream_is_busy(&http->stream))
        return;
    if (http->is_chunked)
        connection_send(http->connection, buffer_text(&http->trailers), TEXT(""), TEXT(""));
    buffer_free(&http->trailers);
    end_exchange(http);
}

static void inform(Stream *stream, int status, Text block) {
    Http1 *http = codec_of(stream);
    if (http->version == HTTP_1_0 || http->output != OUT_AWAITED)
        return;
    BUFFER_ON_STACK(head, 512);
    add_status_line(http, &head, status);
    buffer_add(&head, block);
    buffer_add(&head, TEXT("\r\n"));
    write_piece(http, &head, (Slice){0});
}

static void add_framing(Http1 *http, Buffer *head, const Response *response) {
    bool has_body = status_has_body(response->status);
    bool is_open_ended = has_body && !http->is_head && response->length == LENGTH_UNKNOWN;
    http->is_chunked = is_open_ended && http->version == HTTP_1_1;
    http->ends_by_closing = is_open_ended && !http->is_chunked;
    if (http->ends_by_closing || http->connection->server->is_draining ||
        (http->input != IN_DONE && (response->is_whole || response->status >= 300)))
        http->keeps_alive = false;
    if (has_body && response->length != LENGTH_UNKNOWN)
        block_add_number(head, TEXT("Content-Length"), response->length);
    if (http->is_chunked)
        buffer_add(head, TEXT("Transfer-Encoding: chunked\r\n"));
    if (response->status == 101)
        buffer_add(head, TEXT("Connection: Upgrade\r\nUpgrade: websocket\r\n"));
    else if (!http->keeps_alive)
        buffer_add(head, TEXT("Connection: close\r\n"));
    else if (http->version == HTTP_1_0)
        buffer_add(head, TEXT("Connection: keep-alive\r\n"));
}

static void finish(Stream *stream, Text trailers) {
    Http1 *http = codec_of(stream);
    http->output = OUT_ENDED;
    if (is_in_body(http))
        http->input = IN_BROKEN;
    if (http->is_chunked) {
        buffer_clear(&http->trailers);
        buffer_format(&http->trailers, "0\r\n%.*s\r\n", TEXT_ARGS(trailers));
        if (http->trailers.failed)
            connection_abort(http->connection, true);
    }
    end_if_sent(http);
}

static void respond(Stream *stream, const Response *response) {
    Http1 *http = codec_of(stream);
    BUFFER_ON_STACK(head, 2048);
    add_status_line(http, &head, response->status);
    buffer_add(&head, response->block);
    add_framing(http, &head, response);
    buffer_add(&head, TEXT("\r\n"));
    http->output = OUT_BODY;
    http->connection->closes_next = response->is_whole && !http->keeps_alive;
    if (response->status == 101) {
        http->input = IN_TUNNEL;
        connection_wake(http->connection);
    }
    bool has_body =
        !http->is_head && (status_has_body(response->status) || response->status == 101);
    write_piece(http, &head, has_body ? response->body : (Slice){0});
    if (response->is_whole)
        finish(stream, TEXT(""));
}

static void send_more(Stream *stream, Slice slice) {
    BUFFER_ON_STACK(before, 32);
    write_piece(codec_of(stream), &before, slice);
}

static void abort_stream(Stream *stream) {
    Http1 *http = codec_of(stream);
    connection_abort(http->connection, http->ends_by_closing);
}

static void pause_body(Stream *stream, bool paused) {
    Http1 *http = codec_of(stream);
    if (http->is_paused && !paused)
        connection_wake(http->connection);
    http->is_paused = paused;
}

static const StreamMethods methods = {inform, respond, send_more, finish, abort_stream, pause_body};

/* Receiving */

/* Even a request that cannot be read goes to the handler, which counts, logs and answers it. */
static void dispatch(Http1 *http, Request *request) {
    Server *server = http->connection->server;
    bool awaits_continue = is_in_body(http) && fields_have(&request->fields, FIELD_EXPECT);
    request->began = clock_now();
    request->peer = http->connection->peer;
    request->secure = http->connection->tls != NULL;
    http->version = request->version;
    http->is_head = request_is(request, "HEAD");
    http->is_chunked = http->ends_by_closing = false;
    http->output = OUT_AWAITED;
    http->has_served = true;
    http->connection->deadline = NEVER;
    server->handler(server->context, &http->stream, request);
    if (awaits_continue)
        inform(&http->stream, 100, TEXT(""));
}

static void refuse(Http1 *http, int status) {
    Request request = {
        .method = TEXT(""), .target = TEXT(""), .version = HTTP_1_1, .fault = status};
    http->input = IN_BROKEN;
    http->keeps_alive = false;
    dispatch(http, &request);
}

/* llhttp refuses the raw UTF-8 that real clients put in a target. Returns how much it grew. */
static size_t escape_target(Text *data, Buffer *escaped) {
    Text rest = text_first(*data, HEAD_SIZE_MAX);
    Text line = text_cut(&rest, '\n');
    if (text_is_ascii(line))
        return 0;
    buffer_add_ascii(escaped, line);
    size_t growth = escaped->size - line.size;
    buffer_add(escaped, text_after(text_first(*data, HEAD_SIZE_MAX), line.size));
    *data = escaped->failed ? TEXT("?") : buffer_text(escaped);
    return growth;
}

/* Parsing a head again for each byte that trickles in would take quadratic time. */
static bool may_hold_head(Http1 *http, Text data) {
    Text fresh = text_after(data, http->searched - MIN(http->searched, 2));
    return !http->searched || data.size >= HEAD_SIZE_MAX ||
           memmem(fresh.at, fresh.size, "\n\r\n", 3) || memmem(fresh.at, fresh.size, "\n\n", 2);
}

static void start_request(Http1 *http, Head *head, Text *data) {
    Request *request = &head->request;
    http->keeps_alive = http->may_send_more = head->keeps_alive;
    http->body_left = request->body_size;
    if (request->body_size == LENGTH_UNKNOWN) {
        http->input = IN_CHUNKED_BODY;
    } else if ((size_t)request->body_size > data->size) {
        http->input = IN_SIZED_BODY;
    } else {
        http->input = IN_DONE;
        request->body = text_first(*data, (size_t)request->body_size);
        *data = text_after(*data, request->body.size);
    }
    dispatch(http, request);
}

static bool read_head(Http1 *http, Text *data) {
    while (!http->searched && text_starts(*data, TEXT("\r\n")))
        *data = text_after(*data, 2);
    if (!data->size)
        return false;
    FIELDS_ON_STACK(fields);
    Head head = {.request.fields = fields};
    Buffer escaped = {0};
    Text text = *data;
    size_t growth = 0;
    ParseResult result = PARSE_INCOMPLETE;
    if (may_hold_head(http, text)) {
        growth = escape_target(&text, &escaped);
        result = parser_read_head(&http->parser, text, &head);
    }
    if (result == PARSE_INCOMPLETE && !http->searched && http->has_served)
        expect_within(http, config_of(http)->header_timeout);
    http->searched = result == PARSE_INCOMPLETE ? data->size : 0;
    if (result == PARSE_DONE) {
        *data = text_after(*data, head.size - growth);
        start_request(http, &head, data);
    } else if (result == PARSE_FAILED) {
        refuse(http, head.request.fault);
    }
    buffer_free(&escaped);
    return result == PARSE_DONE;
}

static void pass_body(void *codec, Text data) {
    Stream *stream = &((Http1 *)codec)->stream;
    if (stream->events)
        stream->events->on_body(stream->owner, data);
}

static void end_body(Http1 *http) {
    if (!is_in_body(http))
        return;
    Buffer trailers = http->trailers;
    http->trailers = (Buffer){0};
    http->input = IN_DONE;
    http->connection->deadline = NEVER;
    if (http->stream.events)
        http->stream.events->on_body_end(http->stream.owner, buffer_text(&trailers));
    buffer_free(&trailers);
}

static void break_body(Http1 *http, int status) {
    bool may_answer = http->output == OUT_AWAITED;
    stream_report_closed(&http->stream);
    if (may_answer)
        refuse(http, status);
    else
        connection_abort(http->connection, true);
}

static void read_body(Http1 *http, Text *data) {
    if (http->input == IN_CHUNKED_BODY) {
        ParseResult result =
            parser_read_chunks(&http->parser, data, &(ChunkSink){pass_body, http, &http->trailers});
        if (result == PARSE_DONE)
            end_body(http);
        else if (result == PARSE_FAILED && is_in_body(http))
            break_body(http, 400);
        return;
    }
    Text piece = http->input == IN_TUNNEL ? *data : text_first(*data, (size_t)http->body_left);
    *data = text_after(*data, piece.size);
    http->body_left -= (int64_t)piece.size;
    pass_body(http, piece);
    if (!http->body_left)
        end_body(http);
}

/* Returns what cannot be acted on yet. */
static Text consume(Http1 *http, Text data) {
    Connection *connection = http->connection;
    http->is_consuming = true;
    while (data.size && !connection->is_closed && http->input != IN_DONE &&
           http->input != IN_BROKEN) {
        if (http->input != IN_HEAD)
            read_body(http, &data);
        else if (connection->is_blocked || !read_head(http, &data))
            break;
    }
    http->is_consuming = false;
    return http->input == IN_BROKEN ? TEXT("") : data;
}

/* A client that has stopped sending may still be listening. Every response starts with an "H", so
 * that goes early: a client that has gone answers it with a reset. */
static void handle_ended_input(Http1 *http) {
    Connection *connection = http->connection;
    if (http->input == IN_HEAD && !connection->is_blocked) {
        connection_close(connection, false);
    } else if (is_in_body(http) || http->input == IN_TUNNEL) {
        connection_abort(connection, false);
    } else if (http->output == OUT_AWAITED && !http->has_probed) {
        connection_send(connection, TEXT("H"), TEXT(""), TEXT(""));
        http->has_probed = true;
        connection_check_reset(connection);
    }
}

static void settle(Http1 *http) {
    Connection *connection = http->connection;
    if (http->pending.failed)
        connection_abort(connection, true);
    if (is_in_body(http))
        expect_within(http, http->is_paused ? NEVER : config_of(http)->stall_timeout);
    connection_set_reading(connection, !http->is_paused && http->pending.size < HEAD_SIZE_MAX);
    if (connection->input_ended)
        handle_ended_input(http);
}

static void consume_pending(Http1 *http) {
    buffer_drop(&http->pending,
                http->pending.size - consume(http, buffer_text(&http->pending)).size);
}

static void free_codec(void *codec) {
    Http1 *http = codec;
    stream_report_closed(&http->stream);
    slice_release(&http->stream.unsent);
    buffer_free(&http->pending);
    buffer_free(&http->trailers);
    free(http);
}

static void on_data(void *codec, Text data) {
    Http1 *http = codec;
    bool has_pending = http->pending.size > 0;
    if (has_pending) {
        buffer_add(&http->pending, data);
        data = buffer_text(&http->pending);
    }
    if (!http->has_served && text_starts(data, TEXT("PRI "))) {
        if (http2_start(http->connection, data))
            free_codec(http);
        else
            connection_abort(http->connection, true);
        return;
    }
    if (!has_pending)
        buffer_add(&http->pending, consume(http, data));
    else if (!http->pending.failed)
        consume_pending(http);
    settle(http);
}

static void on_writable(void *codec) {
    Http1 *http = codec;
    Stream *stream = &http->stream;
    if (stream_is_busy(stream)) {
        write_out(http, TEXT(""), stream->unsent);
        if (!stream_is_busy(stream) && stream->events)
            stream->events->on_sent(stream->owner);
        end_if_sent(http);
    }
    consume_pending(http);
    settle(http);
}

static void on_input_ended(void *codec) {
    Http1 *http = codec;
    if (http->output == OUT_BODY && !http->pending.size)
        connection_abort(http->connection, http->ends_by_closing);
    else
        settle(http);
}

static void on_deadline(void *codec, Time now) {
    Http1 *http = codec;
    if (is_in_body(http))
        break_body(http, 408);
    else if (http->searched)
        refuse(http, 408);
    else
        connection_close(http->connection, false);
}

static void on_drain(void *codec) {
    Http1 *http = codec;
    if (http->output == OUT_IDLE && !http->pending.size)
        connection_close(http->connection, false);
}

static const CodecEvents events = {on_data,     on_writable, on_input_ended,
                                   on_deadline, on_drain,    free_codec};

bool http1_start(Connection *connection) {
    Http1 *http = malloc(sizeof *http);
    if (!http)
        return false;
    *http = (Http1){.stream.methods = &methods, .connection = connection};
    connection->events = &events;
    connection->codec = http;
    expect_within(http, config_of(http)->header_timeout);
    return true;
}
