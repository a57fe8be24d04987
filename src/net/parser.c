#include "net/parser.h"

enum { TRAILERS_SIZE_MAX = 8192 };

typedef struct {
    Head *head;
    Text name, value;
} HeadReader;

static int refuse(llhttp_t *llhttp, int status) {
    ((HeadReader *)llhttp->data)->head->request.fault = status;
    return HPE_USER;
}

static int on_target(llhttp_t *llhttp, const char *at, size_t size) {
    HeadReader *reader = llhttp->data;
    reader->head->request.target = (Text){at, size};
    return size > TARGET_SIZE_MAX ? refuse(llhttp, 414) : 0;
}

static int on_name(llhttp_t *llhttp, const char *at, size_t size) {
    HeadReader *reader = llhttp->data;
    reader->name = (Text){at, size};
    reader->value = (Text){0};
    return size && at[-1] == '\n' && at[-2] == '\r' ? 0 : refuse(llhttp, 400);
}

/* A line break before or within a value is a folded line (RFC 9112 5.2). */
static int on_value(llhttp_t *llhttp, const char *at, size_t size) {
    HeadReader *reader = llhttp->data;
    const char *name_end = reader->name.at + reader->name.size;
    if (!reader->name.size || reader->value.at ||
        (size && at - name_end > 2 && memchr(name_end, '\n', (size_t)(at - name_end))))
        return refuse(llhttp, 400);
    reader->value = (Text){at, size};
    return 0;
}

static int on_field(llhttp_t *llhttp) {
    HeadReader *reader = llhttp->data;
    Text name = reader->name;
    reader->name = (Text){0};
    if (!name.size)
        return refuse(llhttp, 400);
    return fields_add(&reader->head->request.fields, name, text_trim(reader->value))
               ? 0
               : refuse(llhttp, 431);
}

static int on_end(llhttp_t *llhttp) {
    return HPE_PAUSED;
}

static const llhttp_settings_t head_settings = {
    .on_url = on_target,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_header_value_complete = on_field,
    .on_headers_complete = on_end,
};

static int check_line(const llhttp_t *llhttp, Text head, Request *request) {
    Text line_end = text_after(head, (size_t)(request->target.at - head.at) + request->target.size);
    request->method = text_of(llhttp_method_name((llhttp_method_t)llhttp->method));
    request->version = llhttp->http_minor ? HTTP_1_1 : HTTP_1_0;
    if (!text_starts(line_end, TEXT(" HTTP/")) || !text_ends(head, TEXT("\r\n\r\n")))
        return 400;
    return llhttp->http_major == 1 ? 0 : 400;
}

static int check_framing(const llhttp_t *llhttp, Request *request) {
    const Fields *fields = &request->fields;
    if (fields_have(fields, FIELD_TRANSFER_ENCODING)) {
        request->body_size = LENGTH_UNKNOWN;
        bool is_chunked = fields_count(fields, FIELD_TRANSFER_ENCODING) == 1 &&
                          (llhttp->flags & F_CHUNKED) &&
                          text_like(fields_get(fields, FIELD_TRANSFER_ENCODING), TEXT("chunked"));
        return is_chunked && request->version == HTTP_1_1 &&
                       !fields_have(fields, FIELD_CONTENT_LENGTH)
                   ? 0
                   : 400;
    }
    if (!fields_have(fields, FIELD_CONTENT_LENGTH))
        return 0;
    bool is_number = text_to_number(fields_get(fields, FIELD_CONTENT_LENGTH), &request->body_size);
    return is_number && request->body_size < INT64_MAX &&
                   fields_count(fields, FIELD_CONTENT_LENGTH) == 1
               ? 0
               : 400;
}

static int check_head(const llhttp_t *llhttp, Text text, Head *head) {
    Request *request = &head->request;
    const Fields *fields = &request->fields;
    int fault = check_line(llhttp, text, request);
    if (fault || (fault = check_framing(llhttp, request)))
        return fault;
    size_t hosts = fields_count(fields, FIELD_HOST);
    request->host = fields_get(fields, FIELD_HOST);
    if (hosts > 1 || (request->version == HTTP_1_1 && !request->host.size))
        return 400;
    request->wants_websocket = llhttp->upgrade && request_is(request, "GET") &&
                               !request->body_size && request->version == HTTP_1_1 &&
                               fields_have_item(fields, FIELD_UPGRADE, TEXT("websocket"));
    head->keeps_alive = llhttp_should_keep_alive(llhttp);
    return request_check(request);
}

ParseResult parser_read_head(Parser *parser, Text data, Head *head) {
    llhttp_t *llhttp = &parser->llhttp;
    HeadReader reader = {.head = head};
    Request *request = &head->request;
    data = text_first(data, HEAD_SIZE_MAX);
    llhttp_init(llhttp, HTTP_REQUEST, &head_settings);
    llhttp->data = &reader;
    llhttp_errno_t result = llhttp_execute(llhttp, data.at, data.size);
    llhttp->data = NULL;
    if (result == HPE_OK && data.size < HEAD_SIZE_MAX)
        return PARSE_INCOMPLETE;
    if (result == HPE_PAUSED) {
        head->size = (size_t)(llhttp_get_error_pos(llhttp) - data.at);
        request->fault = check_head(llhttp, text_first(data, head->size), head);
    } else if (!request->fault) {
        request->fault = result == HPE_OK ? 431 : 400;
    }
    return request->fault ? PARSE_FAILED : PARSE_DONE;
}

static int on_chunk_data(llhttp_t *llhttp, const char *at, size_t size) {
    const ChunkSink *sink = llhttp->data;
    sink->on_data(sink->context, (Text){at, size});
    return 0;
}

static int add_to_trailers(llhttp_t *llhttp, Text text) {
    Buffer *trailers = ((const ChunkSink *)llhttp->data)->trailers;
    buffer_add(trailers, text);
    return trailers->size > TRAILERS_SIZE_MAX || trailers->failed ? HPE_USER : 0;
}

static int on_trailer_text(llhttp_t *llhttp, const char *at, size_t size) {
    return add_to_trailers(llhttp, (Text){at, size});
}

static int on_trailer_name(llhttp_t *llhttp) {
    return add_to_trailers(llhttp, TEXT(": "));
}

static int on_trailer(llhttp_t *llhttp) {
    return add_to_trailers(llhttp, TEXT("\r\n"));
}

static const llhttp_settings_t chunk_settings = {
    .on_body = on_chunk_data,
    .on_header_field = on_trailer_text,
    .on_header_field_complete = on_trailer_name,
    .on_header_value = on_trailer_text,
    .on_header_value_complete = on_trailer,
    .on_message_complete = on_end,
};

ParseResult parser_read_chunks(Parser *parser, Text *data, const ChunkSink *sink) {
    llhttp_t *llhttp = &parser->llhttp;
    llhttp->settings = (void *)&chunk_settings;
    llhttp->data = (void *)sink;
    llhttp_resume(llhttp);
    llhttp_errno_t result = llhttp_execute(llhttp, data->at, data->size);
    llhttp->data = NULL;
    if (result == HPE_OK) {
        *data = TEXT("");
        return PARSE_INCOMPLETE;
    }
    if (result != HPE_PAUSED || !block_is_valid(buffer_text(sink->trailers)))
        return PARSE_FAILED;
    *data = text_after(*data, (size_t)(llhttp_get_error_pos(llhttp) - data->at));
    return PARSE_DONE;
}
