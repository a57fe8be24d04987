/* A client's bytes, through a real connection and either codec, and on to routes and keys. The
 * first byte says how they are split into reads. */
#include "fuzz/common.h"

#include "cache/key.h"
#include "net/http1.h"
#include "route/mapping.h"

#include <unistd.h>

static void answer(Stream *stream) {
    stream_respond(stream,
                   &(Response){.status = 200, .length = LENGTH_UNKNOWN, .body.text = TEXT("hi")});
    stream_finish(stream, TEXT("A: b\r\n"));
}

static void on_body(void *stream, Text data) {
}

static void on_body_end(void *stream, Text trailers) {
    assert(block_is_valid(trailers));
    answer(stream);
}

static void ignore(void *stream) {
}

static void check_ask(Request *http) {
    CacheRequest request;
    Buffer scratch = {0};
    Buffer out = {0};
    cache_request_read(&request, fuzz_config(), http, &scratch);
    cache_request_make_key(&request);
    cache_request_variant_key(&request, TEXT("accept-language,cookie,x-a"));
    cache_request_examine(&request);
    CacheRequest *refresh = cache_request_for_refresh(&request);
    cache_request_make_key(refresh);
    assert(key_equal(refresh->key, request.key));
    cache_request_release(refresh);
    FIELDS_EACH (field, &request.http.fields)
        block_add(&out, field->name, field->value);
    assert(block_is_valid(buffer_text(&out)));
    buffer_clear(&out);
    cache_request_add_url(&request, &out);
    mapping_add_origin_target(&out, request.route, request.target);
    assert(!text_has_control(buffer_text(&out)) && !text_has(buffer_text(&out), ' '));
    buffer_free(&scratch);
    buffer_free(&out);
}

static void handle(void *context, Stream *stream, Request *request) {
    static const StreamEvents events = {on_body, on_body_end, ignore, ignore};
    if (!request->fault)
        check_ask(request);
    if (request->fault || request_has_whole_body(request))
        answer(stream);
    else
        stream_attach(stream, &events, stream);
}

void fuzz(Text input) {
    static atomic_size_t count;
    static Server server = {.handler = handle, .connection_count = &count};
    if (!server.loop) {
        server.loop = loop_new();
        server_start(&server);
        server_configure(&server, &fuzz_config()->server, NULL, 1);
    }
    size_t step = text_take_binary(&input, 1);
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends);
    connection_open(&server, ends[0], in6addr_any, false, http1_start);
    while (input.size && count) {
        Text piece = text_first(input, step < 128 ? MAX(step + 1, input.size / 32) : SIZE_MAX);
        input = text_after(input, piece.size);
        send(ends[1], piece.at, piece.size, MSG_NOSIGNAL);
        event_base_loop(loop_events(server.loop), EVLOOP_NONBLOCK | EVLOOP_ONCE);
    }
    server_close_all(&server);
    close(ends[1]);
}
