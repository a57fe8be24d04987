/* The HTTP/1 front end. */
#include "test.h"

#include "harness/ways.h"

#include <sys/socket.h>

#define HOST "Host: a\r\n"
#define CHUNKED "POST / HTTP/1.1\r\n" HOST "Transfer-Encoding: chunked\r\n\r\n"

static void assert_closed(Wire *wire) {
    ck_assert_int_eq((int)wire_take(wire, 1).size, 0);
    wire_close(wire);
}

TEST(pipelined_requests_are_answered_in_order) {
    origin_answers(.headers = CACHEABLE);
    Wire *wire = wire_open(instance_start("")->port);
    wire_send(wire, "GET /a HTTP/1.1\r\n" HOST "\r\nGET /a HTTP/1.1\r\n" HOST "\r\n"
                    "POST /b HTTP/1.1\r\n" HOST "Content-Length: 2\r\n\r\nhi" CHUNKED
                    "2\r\nho\r\n0\r\n\r\n"
                    "HEAD /a HTTP/1.1\r\n" HOST "\r\nGET /c HTTP/1.1\r\n" HOST
                    "Connection: close\r\n\r\n");
    assert_body(wire_read(wire), "1:");
    assert_body(wire_read(wire), "1:");
    assert_body(wire_read(wire), "2:hi");
    assert_body(wire_read(wire), "3:ho");
    ck_assert_str_eq(header(wire_read_head(wire), "Content-Length"), "2");
    assert_body(wire_read(wire), "4:");
    assert_closed(wire);
}

TEST(a_request_may_come_a_byte_at_a_time) {
    Wire *wire = wire_open(instance_start("")->port);
    for (const char *next = CHUNKED "3;x=y\r\nabc\r\n1\r\nd\r\n0\r\nX-Sum: 7\r\n\r\n"; *next;
         next++) {
        wire_write(wire, (Text){next, 1});
        usleep(500);
    }
    assert_body(wire_finish(wire), "1:abcd");
    assert_has(origin_saw().trailers, "X-Sum: 7");
}

TEST(http_1_0_is_framed_by_length_or_by_closing) {
    Wire *wire = wire_open(instance_start("")->port);
    wire_send(wire, "GET /a HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
    assert_has(wire_read(wire).head, "Connection: keep-alive");
    origin_answers(.size = 100000, .is_chunked = true);
    wire_send(wire, "GET /b HTTP/1.0\r\n\r\n");
    Message answer = wire_finish(wire);
    assert_lacks(answer.head, "chunked");
    assert_pattern(answer, 100000);
}

TEST(expect_gets_a_continue) {
    Wire *wire =
        begin(instance_start(""), "PUT /", "Expect: 100-continue\r\nContent-Length: 2\r\n", NULL);
    assert_status(wire_read(wire), 100);
    wire_send(wire, "hi");
    assert_body(wire_finish(wire), "1:hi");
    assert_lacks(origin_saw().head, "Expect");
}

TEST(the_origin_gets_the_request_as_sent_and_nothing_more) {
    origin_answers(.headers = "Connection: X-Hop\r\nX-Hop: 1\r\nKeep-Alive: timeout=5\r\n");
    Instance *corral = instance_with(.prelude = "export http_proxy=http://127.0.0.1:1");
    Message answer = ask(corral, "PROPFIND /a/./b//%7e?x=%zz&y",
                         "Connection: X-Hop\r\nX-Hop: 1\r\nTE: trailers\r\nX-Empty:\r\n", NULL);
    assert_lacks(answer.head, "X-Hop");
    assert_lacks(answer.head, "Keep-Alive");
    ck_assert_str_eq(
        origin_saw().head,
        format("PROPFIND /a/./b//%%7e?x=%%zz&y HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nX-Empty:\r\n"
               "X-Forwarded-For: 127.0.0.1\r\nVia: 1.1 corral\r\n\r\n",
               origin_port()));
    ask(corral, "POST /", "", NULL);
    ck_assert_str_eq(header(origin_saw(), "Content-Length"), "0");
    assert_lacks(origin_saw().head, "Content-Type");
}

TEST(raw_utf8_in_a_target_is_its_escaped_form) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("");
    get(corral, "/caf\xc3\xa9");
    assert_has(origin_saw().head, "GET /caf%C3%A9 ");
    assert_body(get(corral, "/caf%C3%A9"), "1:");
}

static const char *const malformed[] = {
    "GET / HTTP/1.1\r\n\r\n",
    "GET / HTTP/1.1\r\n" HOST HOST "\r\n",
    "GET / HTTP/1.1\r\nHost: a/b\r\n\r\n",
    "GET /#a HTTP/1.1\r\n" HOST "\r\n",
    "GET /\r\n\r\n",
    "GET / HTTP/2.0\r\n" HOST "\r\n",
    "GET / RTSP/1.0\r\n" HOST "\r\n",
    "GET a HTTP/1.1\r\n" HOST "\r\n",
    "GET / HTTP/1.1\n" HOST "\r\n",
    "GET / HTTP/1.1\r\n" HOST "A: 1\nB: 2\r\n\r\n",
    "GET / HTTP/1.1\r\n" HOST "A: 1\rB: 2\r\n\r\n",
    "GET / HTTP/1.1\r\n" HOST "A: 1\r\n 2\r\n\r\n",
    "GET / HTTP/1.1\r\n" HOST "A:\r\n 2\r\n\r\n",
    "GET / HTTP/1.1\r\n" HOST "A : 1\r\n\r\n",
    "GET / HTTP/1.1\r\n" HOST ": 1\r\n\r\n",
    "POST / HTTP/1.1\r\n" HOST "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "POST / HTTP/1.1\r\n" HOST "Content-Length: +1\r\n\r\na",
    "POST / HTTP/1.1\r\n" HOST "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "POST / HTTP/1.1\r\n" HOST "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
    "POST / HTTP/1.1\r\n" HOST "Transfer-Encoding:\r\n\r\n",
    "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    CHUNKED "zz\r\n",
    CHUNKED "1\r\nabc\r\n0\r\n\r\n",
    "\x16\x03\x01\x02\x01\x01",
};

TEST(a_malformed_request_gets_400_and_never_reaches_the_origin) {
    Instance *corral = instance_start("");
    for (size_t i = 0; i < COUNT(malformed); i++) {
        Wire *wire = wire_open(corral->port);
        wire_write(wire, text_of(malformed[i]));
        int status = wire_read(wire).status;
        ck_assert_msg(status == 400, "%d for %s", status, malformed[i]);
        assert_closed(wire);
    }
    ck_assert_int_eq(origin_connections(), 0);
}

TEST(a_half_closed_client_still_gets_its_answer) {
    Instance *corral = instance_start("");
    Herd herd = herd_gather(ALONE(corral), 1, "/", "");
    shutdown(herd.wires[0]->fd, SHUT_WR);
    assert_body(herd_finish(herd)[0], "1:");
}

TEST(a_half_closed_client_gets_all_of_a_long_body) {
    origin_answers(.headers = CACHEABLE, .size = 12 << 20);
    Instance *corral = instance_start("");
    origin_hold(HOLD_HEAD);
    for (int i = 0; i < 2; i++) {
        Wire *wire = begin_get(corral, "/");
        shutdown(wire->fd, SHUT_WR);
        origin_release();
        assert_pattern(wire_finish(wire), 12 << 20);
    }
}

TEST_EACH(long_bodies_stream_both_ways_in_constant_memory, 2 * WAYS) {
    bool is_secure = which / 2;
    which %= 2;
    size_t size = IS_SANITIZED || is_secure ? 32 << 20 : 256 << 20;
    origin_answers(.headers = CACHEABLE, .size = size, .is_chunked = which);
    Instance *corral = instance_over(is_secure, "[cache]\nmax_object = 1MB");
    int64_t before = instance_memory(corral, "VmHWM");
    assert_pattern(get(corral, "/"), size);

    origin_answers(.body = "taken");
    Wire *wire = begin(
        corral, "PUT /",
        which ? "Transfer-Encoding: chunked\r\n" : format("Content-Length: %zu\r\n", size), NULL);
    wire_send_pattern(wire, 0, size, which);
    wire_send(wire, "%s", which ? "0\r\n\r\n" : "");
    assert_body(wire_finish(wire), "taken");
    assert_pattern(origin_saw(), size);
    ck_assert(IS_SANITIZED || instance_memory(corral, "VmHWM") - before < 8 << 20);
}

TEST(an_event_stream_is_passed_on_as_it_comes_and_is_not_shared) {
    origin_answers(.headers = "Content-Type: text/event-stream\r\n",
                   .body = "data: 1\n\ndata: 2\n\n", .is_chunked = true);
    Instance *corral = instance_start("ttl = 1m\n[upstream default]\nmax_concurrent = 1");
    origin_hold(HOLD_BODY);
    for (int i = 1; i <= 3; i++) {
        Wire *wire = begin_get(corral, "/");
        assert_cache_status(wire_read_head(wire), "detail=stream");
        assert_has(string_of(wire_take(wire, 100)), "data: 1");
        assert_fetches(i);
    }
}

TEST(interim_responses_and_trailers_are_passed_on_and_not_stored) {
    origin_answers(.raw =
                       "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\n" CACHEABLE
                       "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nX-Sum: 7\r\n\r\n");
    Wire *wire = begin_get(instance_start(""), "/");
    assert_has(wire_read(wire).head, "103 Early Hints\r\nLink: </a>");
    assert_has(wire_read(wire).trailers, "X-Sum: 7");
    send_request(wire, "GET /", "", NULL);
    Message hit = wire_finish(wire);
    assert_body(hit, "hi");
    assert_lacks(hit.head, "Link");
    assert_fetches(1);
}

static bool echo_socket(Exchange *exchange, Reply *reply) {
    wire_send(exchange->wire, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                              "Connection: Upgrade\r\nSec-WebSocket-Accept: yes\r\n\r\n>");
    for (Text bytes; (bytes = wire_take(exchange->wire, SIZE_MAX)).size && bytes.at[0] != '.';)
        wire_write(exchange->wire, bytes);
    return false;
}

TEST(a_pipelined_request_does_not_cut_a_response_that_ends_by_closing) {
    origin_answers(.size = 500000, .is_chunked = true);
    Instance *corral = instance_start("");
    Wire *wire = wire_open(corral->port);
    const char *request = "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n";
    wire_send(wire, "%s", request);
    AWAIT(metric(corral, "requests_total") == 1);
    wire_send(wire, "%s", request);
    assert_pattern(wire_finish(wire), 500000);
}

TEST_EACH(a_websocket_is_a_tunnel_both_ways, WAYS) {
    const char *upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: k\r\n";
    origin_answers(.script = echo_socket);
    Instance *corral = instance_over(which, "");
    Wire *wire = begin(corral, "GET /", upgrade, NULL);
    assert_has(wire_read_head(wire).head, "Sec-WebSocket-Accept: yes");
    ck_assert_str_eq(string_of(wire_take(wire, 100)), ">");
    for (int i = 0; i < 10; i++) {
        wire_send(wire, "%d", i);
        ck_assert_str_eq(string_of(wire_take(wire, 100)), format("%d", i));
    }
    wire_send(wire, ".");
    assert_closed(wire);

    origin_answers(.status = 403);
    assert_status(get_with(corral, "/", upgrade), 403);
}
