/* TLS and HTTP/2, through clients that we did not write. */
#include "test.h"

#include "harness/instance.h"

#include <stdatomic.h>

#define CURL "curl -sS --noproxy '*' --max-time 30 "

static const char *tls_conf(int port) {
    return format(
        "[server]\nheader_timeout = 1h\nlisten_tls = %d\ntls_certificate = a.test.pem, b.test.pem\n"
        "tls_key = a.test.key, b.test.key",
        port);
}

static int start_with_tls(Instance **corral) {
    int port = reserve_port();
    make_certificate("a.test");
    make_certificate("b.test");
    *corral = instance_start(tls_conf(port));
    return port;
}

static char *curl_tls(int port, const char *host, const char *options) {
    return run(CURL "--cacert %s.pem --resolve %s:%d:127.0.0.1 %s https://%s:%d/", host, host, port,
               options, host, port)
        .output;
}

TEST(sni_picks_the_certificate_and_alpn_the_protocol) {
    Instance *corral;
    origin_answers(.headers = CACHEABLE);
    int port = start_with_tls(&corral);
    ck_assert_str_eq(curl_tls(port, "a.test", "-w %{http_version}"), "1:2");
    ck_assert_str_eq(curl_tls(port, "b.test", "-w %{http_version}"), "1:2");
    ck_assert_str_eq(curl_tls(port, "b.test", "--http1.1 --tls-max 1.2 -w %{http_version}"),
                     "1:1.1");
    assert_status(get(&(Instance){.port = port}, "/"), 400);
}

TEST(certificates_reload_and_sessions_resume_across_it) {
    Instance *corral;
    int port = start_with_tls(&corral);
    const char *client = format(
        "printf 'GET / HTTP/1.0\\r\\n\\r\\n' | openssl s_client -ign_eof -connect 127.0.0.1:%d",
        port);
    assert_has(run("%s -sess_out session", client).output, "New, TLSv1.3");
    make_certificate("b.test");
    instance_reload(corral, tls_conf(port));
    assert_has(run("%s -sess_in session", client).output, "Reused, TLSv1.3");
    ck_assert_str_eq(curl_tls(port, "b.test", ""), "3:");
    write_file("b.test.key", "nonsense");
    instance_reload(corral, tls_conf(port));
    assert_has(instance_log(corral), "b.test.key: not");
    ck_assert_str_eq(curl_tls(port, "b.test", ""), "4:");
}

TEST_EACH(one_name_may_have_an_ecdsa_and_an_rsa_certificate, 2) {
    int port = reserve_port();
    make_certificate("a.test");
    make_certificate("b.test");
    run("openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=a.test -addext "
        "subjectAltName=DNS:a.test,IP:127.0.0.1 -out rsa.pem -keyout rsa.key");
    instance_start(format("[server]\nlisten_tls = %d\ntls_certificate = a.test.pem, b.test.pem, "
                          "rsa.pem\ntls_key = a.test.key, b.test.key, rsa.key",
                          port));
    const char *client = format("openssl s_client </dev/null -connect 127.0.0.1:%d %s", port,
                                which ? "-tls1_2" : "-tls1_3");
    const char *rsa = "-sigalgs rsa_pss_rsae_sha256";
    /* OpenSSL 3.0 prints "RSA-PSS", and 3.5 prints "rsa_pss_rsae_sha256". */
    const char *spell = "| tr a-z_ A-Z-";
    assert_has(run("%s -servername a.test %s %s", client, rsa, spell).output,
               "SIGNATURE TYPE: RSA-PSS");
    assert_has(run("%s -noservername %s %s", client, rsa, spell).output, "SIGNATURE TYPE: RSA-PSS");
    assert_has(run("%s -servername a.test %s", client, spell).output, "SIGNATURE TYPE: ECDSA");
    assert_has(run("%s -servername b.test %s", client, rsa).output, "no peer certificate");
}

TEST_EACH(long_bodies_cross_tls_both_ways, 2) {
    Instance *corral;
    const char *version = which ? "--http2" : "--http1.1";
    int port = start_with_tls(&corral);
    origin_answers(.size = 20 << 20, .is_chunked = true);
    curl_tls(port, "a.test", format("%s -o body", version));
    origin_answers(.body = "taken");
    ck_assert_str_eq(curl_tls(port, "a.test", format("%s --data-binary @body", version)), "taken");
    assert_pattern(origin_saw(), 20 << 20);
}

TEST(fifty_streams_on_one_connection_make_one_fetch) {
    origin_answers(.headers = CACHEABLE, .size = 100000);
    Instance *corral = instance_start("");
    origin_hold(HOLD_HEAD);
    pid_t client =
        spawn("h2load.out", format("h2load -n 50 -m 50 -c 1 http://127.0.0.1:%d/", corral->port));
    AWAIT(metric(corral, "waiting_clients") == 50);
    ck_assert_int_eq(metric(corral, "client_connections "), 1);
    origin_release();
    reap(client, 0);
    assert_has(read_file("h2load.out"), "50 succeeded");
    assert_has(read_file("h2load.out"), "(5000000) data");
    assert_fetches(1);
}

TEST(http2_carries_cookies_trailers_small_windows_and_cuts) {
    Instance *corral = instance_start("");
    const char *client = format("nghttp http://127.0.0.1:%d/", corral->port);
    ck_assert_str_eq(run("%s -H 'cookie: a=1' -H 'cookie: b=2'", client).output, "1:a=1; b=2");
    origin_answers(.raw = "HTTP/1.1 200 OK\r\nTransfer-Encoding: "
                          "chunked\r\n\r\n2\r\nhi\r\n0\r\nX-Sum: 7\r\n\r\n");
    assert_has(run("%s -v", client).output, "x-sum: 7");
    origin_answers(.size = 1 << 20);
    ck_assert_str_eq(run("%s -w 10 -W 12 | wc -c", client).output, "1048576\n");
    origin_answers(.size = 1 << 20, .is_cut = true, .is_chunked = true);
    const char *cut = run("%s -vn", client).output;
    ck_assert(strstr(cut, "INTERNAL_ERROR") || strstr(cut, ":status: 502"));
    assert_has(run("%s -vn %s", client, repeated("-H 'x: 1' ", 300)).output, ":status: 431");
    assert_fetches(4);
}

static Wire *open_http2(const Instance *corral) {
    Wire *wire = wire_open(corral->port);
    wire_write(wire, TEXT("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"));
    return wire;
}

static void send_frame(Wire *wire, char type, char flags, int stream, Text payload) {
    char head[] = {0, (char)(payload.size >> 8), (char)payload.size,  type,        flags,
                   0, (char)(stream >> 16),      (char)(stream >> 8), (char)stream};
    wire_write(wire, (Text){head, sizeof head});
    wire_write(wire, payload);
}

/* GET http://a/, in HPACK. */
#define GET_ROOT TEXT("\x82\x86\x84\x01\x01\x61")

enum { DATA = 0, HEADERS = 1, GOAWAY = 7, END_STREAM = 1, WHOLE_REQUEST = 5, STREAM_CLOSED = 5 };

static uint32_t take_number(Wire *wire, size_t size) {
    uint32_t number = 0;
    while (size--) {
        Text byte = wire_take(wire, 1);
        REQUIRE(byte.size, "the connection has closed");
        number = number << 8 | (uint8_t)byte.at[0];
    }
    return number;
}

/* Skips to the next frame of this type, and returns the size of its payload. */
static size_t await_frame(Wire *wire, uint32_t type) {
    for (;;) {
        uint32_t head = take_number(wire, 4);
        take_number(wire, 5);
        if ((head & 0xff) == type)
            return head >> 8;
        take_number(wire, head >> 8);
    }
}

TEST_EACH(http2_refuses_data_or_headers_on_a_closed_stream, 2) {
    Wire *wire = open_http2(instance_start(""));
    send_frame(wire, HEADERS, WHOLE_REQUEST, 1, GET_ROOT);
    take_number(wire, await_frame(wire, DATA));
    send_frame(wire, which ? HEADERS : DATA, which ? WHOLE_REQUEST : END_STREAM, 1, GET_ROOT);
    await_frame(wire, GOAWAY);
    take_number(wire, 4);
    ck_assert_uint_eq(take_number(wire, 4), STREAM_CLOSED);
    wire_close(wire);
}

TEST(draining_http2_warns_first_and_serves_a_request_in_transit) {
    Instance *corral = instance_start("");
    Wire *wire = open_http2(corral);
    send_frame(wire, HEADERS, WHOLE_REQUEST, 1, GET_ROOT);
    take_number(wire, await_frame(wire, DATA));
    origin_hold(HOLD_HEAD);
    kill(corral->pid, SIGTERM);
    await_frame(wire, GOAWAY);
    send_frame(wire, HEADERS, WHOLE_REQUEST, 3, GET_ROOT);
    ck_assert_uint_eq(take_number(wire, 4), INT32_MAX);
    ck_assert_uint_eq(take_number(wire, 4), 0);
    await_frame(wire, GOAWAY);
    ck_assert_uint_eq(take_number(wire, 4), 3);
    ck_assert_uint_eq(take_number(wire, 4), 0);
    origin_release();
    await_frame(wire, DATA);
    ck_assert_uint_eq(take_number(wire, 1), '2');
    wire_close(wire);
    instance_await_exit(corral);
}

TEST(http2_bounds_its_streams) {
    Instance *corral = instance_start("");
    origin_hold(HOLD_HEAD);
    Wire *wire = open_http2(corral);
    for (int i = 0; i < 200; i++)
        send_frame(wire, 1, 5, 2 * i + 1, GET_ROOT);
    send_frame(wire, 6, 0, 0, TEXT("barrier!"));
    for (Text got; !(got = wire_take(wire, SIZE_MAX), memmem(got.at, got.size, "barrier!", 8));)
        ck_assert(got.size);
    ck_assert_int_eq(metric(corral, "waiting_clients"), 128);
    wire_reset(wire);
}

TEST_EACH(http2_ends_a_flood_of_resets_or_of_headers, 2) {
    Instance *corral = instance_start("");
    origin_hold(HOLD_HEAD);
    Wire *wire = open_http2(corral);
    if (which)
        send_frame(wire, 1, 1, 1, GET_ROOT);
    for (int i = 0; i < 3000 && !which; i++) {
        send_frame(wire, 1, 5, 2 * i + 1, GET_ROOT);
        send_frame(wire, 3, 0, 2 * i + 1, TEXT("\0\0\0\x08"));
    }
    for (int i = 0; i < 100 && which; i++)
        send_frame(wire, 9, 0, 1, text_of(repeated("\x90", 16000)));
    while (wire_take(wire, SIZE_MAX).size)
        continue;
    wire_close(wire);
    ck_assert_int_lt(metric(corral, "requests_total"), 1100);
}

static atomic_bool may_end;

static bool hold_back_the_end(Exchange *exchange, Reply *reply) {
    wire_send(exchange->wire, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
    wire_send_pattern(exchange->wire, 0, reply->size, true);
    AWAIT(may_end);
    wire_send(exchange->wire, "0\r\n\r\n");
    return false;
}

TEST(http2_drops_a_stream_whose_window_closes_on_its_last_byte) {
    origin_answers(.size = 65535, .script = hold_back_the_end);
    Instance *corral = instance_start("[server]\nstall_timeout = 200ms\nidle_timeout = 200ms");
    Wire *wire = open_http2(corral);
    send_frame(wire, 1, 5, 1, GET_ROOT);
    for (size_t received = 0; received < 65535;)
        received += wire_take(wire, SIZE_MAX).size;
    may_end = true;
    AWAIT(metric(corral, "client_connections ") == 0);
}

TEST(listeners_may_be_several_ipv6_and_unix) {
    int port = reserve_port();
    bool has_ipv6 = strstr(read_file("/proc/net/if_inet6"), " lo");
    write_file("many.conf",
               format("[server]\nlisten = 127.0.0.1:%d, unix:front.sock\n%s\n[admin]\nlisten = "
                      "unix:admin.sock\n"
                      "[upstream api]\nurl = http://127.0.0.1:%d",
                      port, has_ipv6 ? format("listen = [::1]:%d", port) : "", origin_port()));
    pid_t pid = spawn("many.log", format("exec %s -c many.conf", binary_path()));
    AWAIT(strstr(read_file("many.log"), "is ready"));
    assert_body(get(&(Instance){.port = port}, "/"), "1:");
    ck_assert_str_eq(run(CURL "--unix-socket front.sock http://a/").output, "2:");
    if (has_ipv6)
        ck_assert_str_eq(run(CURL "'http://[::1]:%d/'", port).output, "3:");
    ck_assert_str_eq(run("%s purge -c many.conf --all", binary_path()).output, "purged\n");
    ck_assert_int_eq(reap(pid, SIGTERM), 0);
}

TEST(a_draining_instance_leaves_its_successors_socket_alone) {
    const char *command =
        format("exec %s --listen unix:front.sock --admin off --upstream http://127.0.0.1:%d",
               binary_path(), origin_port());
    pid_t old = spawn("old.log", command);
    AWAIT(strstr(read_file("old.log"), "is ready"));
    origin_hold(HOLD_HEAD);
    pid_t client = spawn("client.out", CURL "--unix-socket front.sock http://a/");
    AWAIT(origin_count() == 1);
    kill(old, SIGTERM);
    AWAIT(strstr(read_file("old.log"), "draining"));
    pid_t successor = spawn("new.log", command);
    AWAIT(strstr(read_file("new.log"), "is ready"));
    origin_release();
    ck_assert_int_eq(reap(client, 0), 0);
    ck_assert_int_eq(reap(old, 0), 0);
    ck_assert_str_eq(run(CURL "--unix-socket front.sock http://a/").output, "2:");
    ck_assert_int_eq(reap(successor, SIGTERM), 0);
}

#define BEHIND_BALANCER "[server]\nproxy_protocol = on\ntrusted_proxies = "

static Message get_after(const Instance *corral, Text header) {
    Wire *wire = wire_open(corral->port);
    for (size_t i = 0; i < header.size; i++)
        wire_write(wire, text_first(text_after(header, i), 1));
    send_request(wire, "GET /", "X-Forwarded-For: 203.0.113.9\r\n", NULL);
    return wire_finish(wire);
}

TEST(a_trusted_balancer_names_its_client_in_a_proxy_header) {
    int port = reserve_port();
    make_certificate("a.test");
    Instance *corral = instance_start(
        format(BEHIND_BALANCER
               "127.0.0.1\nlisten_tls = %d\ntls_certificate = a.test.pem\ntls_key = a.test.key",
               port));
    assert_body(get_after(corral, TEXT("PROXY TCP4 192.0.2.1 192.0.2.2 1000 80\r\n")), "1:");
    ck_assert_str_eq(header(origin_saw(), "X-Forwarded-For"), "192.0.2.1");
    assert_body(
        get_after(corral, TEXT("\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\2\7\1\1\1\1\0\1\0\1")),
        "2:");
    ck_assert_str_eq(header(origin_saw(), "X-Forwarded-For"), "192.0.2.7");
    ck_assert_str_eq(curl_tls(port, "a.test", "--haproxy-protocol -w %{http_version}"), "3:2");
    assert_status(get(corral, "/"), 0);
    assert_has(instance_log(corral), "127.0.0.1 sent no valid PROXY header");
    assert_status(admin(corral, "/readyz", NULL), 200);
}

TEST(a_proxy_header_is_not_taken_from_a_stranger_nor_awaited_for_ever) {
    Instance *corral = instance_start(BEHIND_BALANCER "192.0.2.0/24");
    Wire *wire = wire_open(corral->port);
    wire_send(wire, "PROXY TCP4 192.0.2.1 192.0.2.2 1000 80\r\nGET / HTTP/1.0\r\n\r\n");
    ck_assert_int_ge(wire_finish(wire).status, 400);
    assert_body(get(corral, "/"), "1:");
    instance_reload(corral, BEHIND_BALANCER "127.0.0.1\nheader_timeout = 100ms");
    wire = wire_open(corral->port);
    wire_send(wire, "PROXY TCP4 ");
    assert_status(wire_finish(wire), 0);
}
