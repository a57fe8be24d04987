#include "admin/call.h"

#include "http/date.h"
#include "http/tags.h"

#include <stdlib.h>

#define POLICY \
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; " \
    "connect-src 'self'; form-action 'none'; frame-ancestors 'none'"

static void respond(Stream *stream, int status, const char *type, Text body, bool is_whole) {
    BUFFER_ON_STACK(block, 1024);
    block_add(&block, TEXT("Content-Type"), text_of(type));
    block_add_date(&block, clock_wall());
    buffer_add(&block, TEXT("Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n"
                            "Content-Security-Policy: " POLICY "\r\n"));
    if (status == 401)
        buffer_add(&block, TEXT("WWW-Authenticate: Bearer\r\n"));
    stream_respond(stream, &(Response){.status = status,
                                       .block = buffer_text(&block),
                                       .length = is_whole ? (int64_t)body.size : LENGTH_UNKNOWN,
                                       .body.text = body,
                                       .is_whole = is_whole});
    buffer_free(&block);
}

void call_send(AdminCall *call, int status, const char *type, const Buffer *body) {
    if (call->stream && body->failed)
        respond(call->stream, 503, "text/plain", TEXT("out of memory\n"), true);
    else if (call->stream)
        respond(call->stream, status, type, buffer_text(body), true);
    buffer_free(&call->query);
    buffer_free(&call->body);
    buffer_free(&call->purges);
    cache_request_release(call->request);
    json_decref(call->json);
    free(call);
}

Stream *call_start_stream(AdminCall *call, const char *type) {
    Stream *stream = call->stream;
    respond(stream, 200, type, TEXT(""), false);
    call->stream = NULL;
    call_send(call, 0, NULL, NULL);
    return stream;
}

static int add_dumped(const char *bytes, size_t size, void *buffer) {
    buffer_add(buffer, (Text){bytes, size});
    return 0;
}

void call_send_json(AdminCall *call, int status, json_t *json) {
    Buffer body = {0};
    if (json_dump_callback(json, add_dumped, &body, JSON_COMPACT | JSON_REAL_PRECISION(10)) != 0)
        body.failed = true;
    buffer_add_char(&body, '\n');
    call_send(call, status, "application/json", &body);
    buffer_free(&body);
    json_decref(json);
}

void call_refuse(AdminCall *call, int status, const char *format, ...) {
    BUFFER_ON_STACK(cause, 256);
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(&cause, format, arguments);
    va_end(arguments);
    call_send_json(call, status, json_pack("{s:o}", "error", json_of_text(buffer_text(&cause))));
    buffer_free(&cause);
}

bool call_has_only_strings(AdminCall *call, const char *names) {
    const char *name;
    json_t *value;
    json_object_foreach(call->json, name, value) {
        if (text_like_any(text_of(name), names) && json_is_string(value))
            continue;
        call_refuse(call, 400, "\"%.40s\" must be a string, and one of these: %s", name, names);
        return false;
    }
    return true;
}

Text call_text(const AdminCall *call, const char *member) {
    return json_text(json_object_get(call->json, member));
}

static void append_tag(Text tag, void *tags) {
    json_array_append_new(tags, json_of_text(tag));
}

json_t *tags_json(const Entry *entry) {
    json_t *tags = json_array();
    tags_in_block(entry_block(entry), append_tag, tags);
    return tags;
}

json_t *seconds_json(Time time) {
    Time milliseconds = time / MILLISECOND;
    return json_real((double)milliseconds / 1000);
}

Text json_text(const json_t *string) {
    return text_of(json_string_value(string));
}

json_t *json_of_text(Text text) {
    BUFFER_ON_STACK(ascii, 256);
    buffer_add_ascii(&ascii, text);
    json_t *string = json_string(buffer_string(&ascii));
    buffer_free(&ascii);
    return string;
}
