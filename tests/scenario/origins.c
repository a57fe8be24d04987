/* Origins that misbehave, and the ways to reach one. */
#include "test.h"

#include "harness/instance.h"

#define OK "HTTP/1.1 200 OK\r\n" CACHEABLE

static const char *const broken[] = {
    "",
    "garbage\r\n\r\n",
    "HTTP/1.1 200 OK\r\nCache-",
    "HTTP/1.1 99 Low\r\n\r\n",
    "HTTP/1.1 101 Switching Protocols\r\nUpgrade: h2c\r\n\r\n",
    OK "Content-Length: 2\r\nContent-Length: 3\r\n\r\nabc",
    OK "Content-Length: -1\r\n\r\nabc",
    OK "Content-Length: 9\r\n\r\nabc",
    OK "Transfer-Encoding: gzip\r\n\r\nabc",
    OK "Transfer-Encoding: chunked\r\n\r\nzz\r\n",
    OK "Transfer-Encoding : chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
    OK "Transfer-Encoding:\r\n chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
    OK "Bad Name: 1\r\nContent-Length: 0\r\n\r\n",
    OK "A: 1\rB: 2\r\nContent-Length: 0\r\n\r\n",
};

TEST(a_broken_response_never_looks_whole_and_is_never_stored) {
    Instance *corral = instance_start("[upstream default]\nbreaker_failures = 0");
    for (size_t i = 0; i < COUNT(broken); i++) {
        origin_answers(.raw = broken[i]);
        Message answer = get(corral, format("/%zu", i));
        ck_assert_msg(answer.status == 502 || !answer.is_whole, "%s came through", broken[i]);
    }
    ck_assert_int_eq(metric(corral, "cache_entries"), 0);
}

TEST(an_odd_but_clear_response_is_reframed) {
    Instance *corral = instance_start("");
    origin_answers(.raw = OK
                   "Content-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n");
    assert_body(get(corral, "/both"), "hi");
    origin_answers(.raw = OK "Content-Length: 2\r\n\r\nhi and more");
    assert_body(get(corral, "/long"), "hi");
    origin_answers(.raw = "HTTP/1.0 200 OK\nA: 1\n 2\n\nhi");
    assert_has(get(corral, "/old").head, "\r\nA: 1 2\r\n");
}

static bool send_endless_head(Exchange *exchange, Reply *reply) {
    bool is_interim = strcmp(exchange->target, "/interim") == 0;
    Text part = is_interim ? TEXT("HTTP/1.1 100 Continue\r\n\r\n") : TEXT("X-More: and more\r\n");
    wire_write(exchange->wire, is_interim ? TEXT("") : TEXT(OK));
    while (wire_write(exchange->wire, part))
        continue;
    return false;
}

TEST(an_endless_head_is_refused) {
    origin_answers(.script = send_endless_head);
    Instance *corral = instance_start("");
    assert_status(get(corral, "/"), 502);
    assert_status(get(corral, "/interim"), 502);
}

TEST(an_endless_body_ends_with_its_last_client) {
    origin_answers(.headers = CACHEABLE, .size = SIZE_MAX / 2, .is_chunked = true);
    Instance *corral = instance_start("[cache]\nmax_object = 1MB");
    Wire *wire = begin_get(corral, "/");
    for (size_t size = 0; size < 4 << 20;)
        size += wire_take(wire, SIZE_MAX).size;
    wire_reset(wire);
    AWAIT(metric(corral, "cache_used_bytes") == 0);
}

TEST_EACH(a_dead_pooled_connection_repeats_a_get_once_and_a_post_never, 2) {
    Instance *corral = instance_start("");
    Wire *wire = begin_get(corral, "/first");
    wire_read(wire);
    origin_answers(.raw = "");
    send_request(wire, which ? "POST /" : "GET /", "", NULL);
    assert_status(wire_finish(wire), 502);
    assert_fetches(which ? 2 : 3);
}

TEST_EACH(a_stall_on_a_pooled_connection_times_out, 2) {
    origin_answers(.size = 100);
    Instance *corral =
        instance_start("[upstream default]\nfirst_byte_timeout = 1s\nidle_timeout = 1s");
    Wire *wire = begin_get(corral, "/first");
    wire_read(wire);
    origin_hold(which ? HOLD_BODY : HOLD_HEAD);
    send_request(wire, "POST /", "", "once");
    Message answer = wire_finish(wire);
    ck_assert(which ? !answer.is_whole : answer.status == 504);
    assert_fetches(2);
    ck_assert_int_eq(origin_connections(), 1);
}

TEST(an_origin_that_refuses_connections_is_a_502_with_the_cause_in_the_log) {
    Instance *corral = instance_with(.upstream = format("http://127.0.0.1:%d", reserve_port()));
    Message answer = get(corral, "/");
    assert_status(answer, 502);
    assert_cache_status(answer, "origin-unreachable");
    assert_has(instance_log(corral), "onnect");
}

/* The preloaded resolver answers for these names itself, so no query leaves the machine. */
TEST_EACH(a_name_that_fails_or_hangs_holds_up_nobody_else, 2) {
    origin_answers(.headers = CACHEABLE);
    ck_assert_int_eq(
        run("cc -shared -fPIC -D_GNU_SOURCE -o resolver.so %s/tests/tools/resolver.c", project)
            .status,
        0);
    Instance *corral =
        instance_with(.prelude = "export LD_PRELOAD=./resolver.so "
                                 "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0",
                      .conf = format(
                          "[upstream lost]\nurl = http://%s.invalid\nconnect_timeout = 500ms\n"
                          "[route /lost/]\nupstream = lost",
                          which ? "hangs" : "fails"));
    Wire *wire = begin_get(corral, "/lost/");
    assert_cache_status(wire_read(wire), "origin-unreachable");
    send_request(wire, "GET /", "", NULL);
    assert_body(wire_finish(wire), "1:");
}

/* Another corral puts TLS and HTTP/2 in front of the origin. Returns its port. */
static int start_https_origin(void) {
    make_certificate("api.test");
    int port = reserve_port();
    instance_start(format("bypass = on\n[server]\nlisten_tls = %d\ntls_certificate = api.test.pem\n"
                          "tls_key = api.test.key",
                          port));
    return port;
}

static Instance *start_on_https(const char *conf) {
    return instance_with(.upstream = format("https://127.0.0.1:%d", start_https_origin()),
                         .conf = format("%s\n[upstream default]\nca_file = api.test.pem", conf));
}

TEST(https_is_verified_and_may_be_http2) {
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
    assert_has(origin_saw().head, "Via: 2 corral");
    assert_body(ask(trusting, "POST /", "", "hi"), "2:hi");
    origin_answers(.size = 20 << 20);
    assert_pattern(get(trusting, "/long"), 20 << 20);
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

TEST(slow_readers_of_an_http2_origin_take_no_memory_and_finish) {
    origin_answers(.size = 40 << 20);
    Instance *corral = start_on_https("bypass = on\n[cache]\nmemory = 16MB");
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

TEST(a_long_head_gets_an_answer_from_an_http2_origin) {
    Instance *corral = start_on_https("");
    const char *line = format("X-Long: %s\r\n", repeated("x", 250));
    assert_status(get(corral, "/"), 200);
    assert_status(get_with(corral, "/", repeated(line, 245)), 200);
}

/* libcurl's handles are pooled, and keep some of their state from one request to the next. */
TEST_EACH(every_shape_of_request_may_follow_every_other, 2) {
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
    Wire *wire = wire_open((which ? start_on_https("") : instance_start(""))->port);
    for (size_t i = 0; i < 2 * COUNT(shapes) * COUNT(shapes); i++) {
        size_t pick = (i % 2 ? i / 2 : i / 2 / COUNT(shapes)) % COUNT(shapes);
        wire_send(wire, "%s / HTTP/1.1\r\nHost: a\r\n%s", shapes[pick].line, shapes[pick].rest);
        assert_status(*shapes[pick].line == 'H' ? wire_read_head(wire) : wire_read(wire), 200);
        assert_has(origin_saw().head, format("%s / ", shapes[pick].line));
        ck_assert_str_eq(origin_saw().body, shapes[pick].body);
        if (strstr(shapes[pick].rest, "X-Sum"))
            assert_has(origin_saw().trailers, "X-Sum: 7");
    }
}

TEST(trailers_survive_a_pause_at_the_end_of_a_body) {
    Instance *corral = instance_start("");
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
