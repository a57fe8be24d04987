/* Bytes to and from an origin: TLS, reused connections, pauses, and both directions at once. */
#include "test.h"

#include "harness/ways.h"

/* Another corral puts TLS and HTTP/2 in front of the origin. Returns its port. */
static int start_https_origin(void) {
    make_certificate("api.test");
    int port = reserve_port();
    instance_start(format("bypass = on\n[server]\nlisten_tls = %d\ntls_certificate = api.test.pem\n"
                          "tls_key = api.test.key",
                          port));
    return port;
}

TEST(https_is_verified_and_is_never_http2) {
    origin_answers(.headers = CACHEABLE);
    int port = start_https_origin();
    const char *url = format("https://127.0.0.1:%d", port);
    Instance *wary = instance_with(.upstream = url);
    assert_status(get(wary, "/"), 502);
    assert_has(instance_log(wary), "certificate");
    const char *trust = "[upstream default]\nca_file = api.test.pem";
    assert_status(
        get(instance_with(.upstream = format("https://localhost:%d", port), .conf = trust), "/"),
        502);
    assert_fetches(0);

    Instance *trusting = instance_with(.upstream = url, .conf = trust);
    assert_body(get(trusting, "/a?b"), "1:");
    assert_has(origin_saw().head, "GET /a?b ");
    assert_lacks(origin_saw().head, "Via: 2 corral");
    assert_body(ask(trusting, "POST /", "", "hi"), "2:hi");
    origin_answers(.size = 20 << 20);
    assert_pattern(get(trusting, "/long"), 20 << 20);
}

/* HTTP/2 lets an origin end a cut body in a way that libcurl reports as a success. */
TEST(only_http_1_1_is_offered) {
    assert_status(get(instance_over(true, ""), "/"), 200);
    ck_assert_str_eq(origin_offered(), "\x08http/1.1");
}

TEST(an_upstream_may_be_a_unix_socket_or_have_a_path) {
    Instance *corral = instance_with(.upstream = format("http://127.0.0.1:%d/v2/", origin_port()));
    get(corral, "/a/../../b?c");
    assert_has(origin_saw().head, "GET /v2/b?c ");
    pid_t inner = spawn("inner.log", format("exec %s --listen unix:api.sock --admin off --upstream "
                                            "http://127.0.0.1:%d",
                                            binary_path(), origin_port()));
    AWAIT(strstr(read_file("inner.log"), "is ready"));
    assert_body(get(instance_with(.upstream = "unix:api.sock"), "/"), "2:");
    ck_assert_int_eq(reap(inner, SIGTERM), 0);
    ck_assert_int_ne(access("api.sock", F_OK), 0);
}

TEST_EACH(slow_readers_take_no_memory_and_finish, WAYS) {
    origin_answers(.size = 40 << 20);
    Instance *corral = instance_over(which, "bypass = on\n[cache]\nmemory = 16MB");
    Wire *readers[6];
    Message heads[COUNT(readers)];
    for (size_t i = 0; i < COUNT(readers); i++)
        heads[i] = wire_read_head(readers[i] = begin_get(corral, "/"));
    for (size_t i = 0; i < COUNT(readers); i++) {
        wire_read_body(readers[i], &heads[i]);
        assert_pattern(heads[i], 40 << 20);
    }
    ck_assert(IS_SANITIZED || instance_memory(corral, "VmHWM") < 58 << 20);
}

TEST_EACH(a_long_head_gets_an_answer, WAYS) {
    Instance *corral = instance_over(which, "");
    const char *line = format("X-Long: %s\r\n", repeated("x", 250));
    assert_status(get(corral, "/"), 200);
    assert_status(get_with(corral, "/", repeated(line, 245)), 200);
}

TEST_EACH(every_shape_of_request_may_follow_every_other, WAYS) {
    static const struct {
        const char *line, *rest, *body;
    } shapes[] = {
        {"GET", "\r\n", ""},
        {"HEAD", "\r\n", ""},
        {"DELETE", "Content-Length: 0\r\n\r\n", ""},
        {"PUT", "Content-Length: 2\r\n\r\nhi", "hi"},
        {"POST", "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n", ""},
        {"POST", "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nX-Sum: 7\r\n\r\n", "hi"},
    };
    origin_answers(.body = "");
    Wire *wire = wire_open(instance_over(which, "")->port);
    for (size_t i = 0; i < 2 * COUNT(shapes) * COUNT(shapes); i++) {
        size_t pick = (i % 2 ? i / 2 : i / 2 / COUNT(shapes)) % COUNT(shapes);
        wire_send(wire, "%s / HTTP/1.1\r\nHost: a\r\n%s", shapes[pick].line, shapes[pick].rest);
        assert_status(*shapes[pick].line == 'H' ? wire_read_head(wire) : wire_read(wire), 200);
        assert_has(origin_saw().head, format("%s / ", shapes[pick].line));
        ck_assert_str_eq(origin_saw().body, shapes[pick].body);
        if (strstr(shapes[pick].rest, "X-Sum"))
            assert_has(origin_saw().trailers, "X-Sum: 7");
    }
    ck_assert_int_eq(origin_connections(), 1);
}

TEST_EACH(trailers_survive_a_pause_at_the_end_of_a_body, WAYS) {
    Instance *corral = instance_over(which, "");
    for (size_t size = 200000; size < 1000000; size += 10007) {
        origin_answers(.raw = format(
                           "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%zx\r\n%s\r\n0\r\n"
                           "X-A: 1\r\nX-B: 2\r\n\r\n",
                           size, repeated("x", size)));
        Message answer = get(corral, "/");
        ck_assert_msg(answer.is_whole && answer.size == size, "%zu of %zu bytes came: %s",
                      answer.size, size, answer.head);
        assert_has(answer.trailers, "X-A: 1\r\nX-B: 2");
    }
}

TEST_EACH(many_small_chunks_arrive_in_order, 2 * WAYS) {
    const char *chunks = repeated("1\r\na\r\n3;x=y\r\nbcd\r\n", 20000);
    origin_answers(.raw = format("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%s0\r\n\r\n",
                                 chunks));
    Message answer = get(instance_over(which % WAYS, which / WAYS ? "bypass = on" : ""), "/");
    ck_assert(answer.is_whole && strcmp(answer.body, repeated("abcd", 20000)) == 0);
}

static bool read_socket_late(Exchange *exchange, Reply *reply) {
    wire_send(exchange->wire, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n");
    usleep(300 * 1000); /* an origin that must really be slow */
    Message frames = {.head = format("POST\r\nContent-Length: %zu\r\n", reply->size)};
    wire_read_body(exchange->wire, &frames);
    wire_send(exchange->wire, "%c", frames.is_whole && frames.is_pattern ? '+' : '-');
    return false;
}

TEST_EACH(a_websocket_survives_an_origin_that_reads_late, WAYS) {
    origin_answers(.size = 32 << 20, .script = read_socket_late);
    Wire *wire = begin(instance_over(which, ""), "GET /",
                       "Connection: Upgrade\r\nUpgrade: websocket\r\n", NULL);
    assert_status(wire_read_head(wire), 101);
    ck_assert(wire_send_pattern(wire, 0, 32 << 20, false));
    ck_assert_str_eq(string_of(wire_take(wire, 1)), "+");
}

/* An upload of which the origin, played by the test itself, has read only the head. */
typedef struct {
    Instance *corral;
    Wire *client, *origin;
} Duplex;

static Duplex begin_upload(bool is_secure, size_t size) {
    int port = reserve_port();
    int listener = listen_on(port);
    Duplex duplex = {instance_over_with(is_secure, .upstream = format("http://127.0.0.1:%d", port),
                                        .conf = "[cache]\nmemory = 4MB")};
    duplex.client = begin(duplex.corral, "POST /", format("Content-Length: %zu\r\n", size), NULL);
    wire_send_pattern(duplex.client, 0, 1, false);
    duplex.origin = origin_accept(listener);
    wire_read_head(duplex.origin);
    return duplex;
}

TEST_EACH(an_early_refusal_ends_an_upload_and_arrives_whole, WAYS) {
    Duplex duplex = begin_upload(which, 1000);
    wire_take(duplex.origin, 1);
    metric(duplex.corral, "waiting_clients"); /* by now, the upload waits for its client */
    wire_send(duplex.origin,
              "HTTP/1.1 413 Too Long\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n");
    Message answer = wire_read(duplex.client);
    ck_assert(answer.status == 413 && answer.is_whole);
}

static void *send_endless_body(void *wire) {
    wire_send(wire, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
    wire_send_pattern(wire, 0, 1 << 30, true);
    scratch_reset();
    return NULL;
}

TEST_EACH(an_upload_does_not_pull_in_a_response_that_nobody_reads, WAYS) {
    Duplex duplex = begin_upload(which, 5000);
    in_background(send_endless_body, duplex.origin);
    wire_read_head(duplex.client);
    for (size_t i = 1; i < 1500; i++) {
        wire_send_pattern(duplex.client, i, i + 1, false);
        metric(duplex.corral, "waiting_clients"); /* so that each byte comes in a turn of its own */
    }
    ck_assert(IS_SANITIZED || instance_memory(duplex.corral, "VmHWM") < 45 << 20);
    wire_reset(duplex.client);
}
