#include "wild/client.h"

#include <nghttp2/nghttp2.h>

enum { MOST_FIELDS = 20 };

typedef struct {
    const Question *question;
    Message answer;
    Buffer body;
    bool has_head, is_closed;
} Call;

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *context) {
    Message *answer = &((Call *)context)->answer;
    if (name[0] == ':') {
        answer->status = (int)strtol((const char *)value, NULL, 10);
        answer->head = format("HTTP/2 %d\r\n", answer->status);
    } else {
        answer->head = format("%s%s: %s\r\n", answer->head, name, value);
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
                   size_t size, void *context) {
    buffer_add(&((Call *)context)->body, (Text){(const char *)data, size});
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    Call *call = context;
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
        return 0;
    if (!call->has_head && call->answer.status >= 200) {
        call->has_head = true;
        usleep(call->question->patience == DAWDLES ? DAWDLING : 0);
    }
    call->answer.is_whole |= frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    return 0;
}

static int on_close(nghttp2_session *session, int32_t stream, uint32_t error, void *context) {
    ((Call *)context)->is_closed = true;
    return 0;
}

/* A body is a few bytes, which fit any frame. */
static ssize_t give_body(nghttp2_session *session, int32_t stream, uint8_t *out, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *context) {
    Text body = text_of(((Call *)context)->question->body);
    memcpy(out, body.at, body.size);
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)body.size;
}

static nghttp2_nv field_of(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

static nghttp2_session *begin_call(Call *call) {
    const Question *question = call->question;
    nghttp2_nv fields[MOST_FIELDS] = {
        field_of(":method", question->method), field_of(":scheme", "http"),
        field_of(":path", question->target), field_of(":authority", "localhost")};
    size_t count = 4;
    char *rest = format("%s", question->lines);
    for (char *line; (line = strsep(&rest, "\r\n"));) {
        const char *name = strsep(&line, ":");
        if (line)
            fields[count++] = field_of(name, line + 1);
    }
    nghttp2_session_callbacks *callbacks;
    nghttp2_session *session = NULL;
    REQUIRE(nghttp2_session_callbacks_new(&callbacks) == 0, "out of memory");
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    REQUIRE(nghttp2_session_client_new(&session, callbacks, call) == 0, "out of memory");
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_submit_settings(session, 0, NULL, 0);
    nghttp2_submit_request(
        session, NULL, fields, count,
        question->body ? &(nghttp2_data_provider){.read_callback = give_body} : NULL, NULL);
    return session;
}

static void send_frames(nghttp2_session *session, Wire *wire) {
    const uint8_t *bytes;
    for (ssize_t size; (size = nghttp2_session_mem_send(session, &bytes)) > 0;)
        wire_write(wire, (Text){(const char *)bytes, (size_t)size});
}

static bool is_leaving(const Call *call) {
    return call->question->patience == LEAVES_AT_ONCE ||
           (call->question->patience == LEAVES_AFTER_HEAD && call->has_head);
}

Message wild_ask_http2(const Question *question) {
    Call call = {question, wild_no_answer()};
    Wire *wire = wire_try(question->port);
    if (!wire)
        return call.answer;
    nghttp2_session *session = begin_call(&call);
    send_frames(session, wire);
    usleep(is_leaving(&call) ? MILLISECOND : 0);
    while (!call.is_closed && !is_leaving(&call)) {
        Text bytes = wire_take(wire, SIZE_MAX);
        if (!bytes.size || nghttp2_session_mem_recv(session, (uint8_t *)bytes.at, bytes.size) < 0)
            break;
        send_frames(session, wire);
    }
    if (!call.is_closed) {
        nghttp2_submit_rst_stream(session, 0, 1, NGHTTP2_CANCEL);
        send_frames(session, wire);
    }
    nghttp2_session_del(session);
    wire_reset(wire);
    if (!call.has_head)
        call.answer = wild_no_answer();
    call.answer.size = call.body.size;
    call.answer.body = string_of(buffer_text(&call.body));
    buffer_free(&call.body);
    return call.answer;
}
