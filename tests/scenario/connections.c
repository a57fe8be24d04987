/* The way to an origin: pooled connections, names, certificates and outbound proxies. */
#include "test.h"

#include "base/address.h"
#include "harness/ways.h"
#include "origin/habits.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>

#define UPSTREAM "[upstream default]\n"

/* One connection stays with one worker, and so with one pool. */
static Message again(Wire *client, const char *line, const char *body) {
    send_request(client, line, "", body);
    return wire_read(client);
}

static void run_at_once(const Instance *corral, int count) {
    int before = origin_count();
    origin_hold(HOLD_HEAD);
    Herd herd = herd_send(ALONE((Instance *)corral), count, "/", "");
    AWAIT(origin_count() == before + count);
    Message *answers = herd_finish(herd);
    for (int i = 0; i < count; i++)
        assert_status(answers[i], 200);
}

static atomic_int boots;

/* After a reboot, a connection looks alive until something is sent on it. */
static bool reset_if_from_before_the_boot(Exchange *exchange, Reply *reply) {
    static _Thread_local int boot = -1;
    if (boot < 0)
        boot = boots;
    if (boot != boots)
        wire_reset(exchange->wire);
    return boot == boots;
}

TEST_EACH(after_a_reboot_the_retry_takes_a_new_connection, WAYS) {
    origin_answers(.script = reset_if_from_before_the_boot);
    Instance *corral = instance_over(which, "bypass = on");
    run_at_once(corral, 40);
    boots++;
    Wire *client = wire_open(corral->port);
    assert_body(again(client, "PUT /", "kept"), "42:kept");
    assert_body(again(client, "POST /", "once"), "43:once");
    for (int i = 0; i < 40; i++)
        assert_status(get(corral, "/"), 200);
    ck_assert_int_le(origin_count(), 84);
}

TEST_EACH(keep_alive_goes_on_beside_hundreds_of_open_connections, WAYS) {
    Instance *corral = instance_over(which, "bypass = on\n" UPSTREAM "connect_timeout = 30s");
    origin_hold(HOLD_HEAD);
    Herd herd = herd_send(ALONE(corral), 600, "/", "");
    AWAIT(origin_count() == herd.count);
    origin_hold(HOLD_NOTHING);
    Wire *client = wire_open(corral->port);
    for (int i = 0; i < 20; i++)
        assert_status(again(client, "GET /", NULL), 200);
    ck_assert_int_eq(origin_connections(), herd.count + 1);
    herd_finish(herd);
}

/* An origin that the test plays itself. */
typedef struct {
    int listener;
    Wire *client, *origin;
} Stage;

static void answer_on_new_connection(Stage *stage, const char *response) {
    send_request(stage->client, "GET /", "", NULL);
    stage->origin = origin_accept(stage->listener);
    wire_read(stage->origin);
    wire_write(stage->origin, text_of(response));
}

static Stage stage_with(bool is_secure, const char *response) {
    int port = reserve_port();
    Stage stage = {listen_on(port)};
    stage.client = wire_open(instance_over_with(is_secure, .conf = "bypass = on",
                                                .upstream = format("http://127.0.0.1:%d", port))
                                 ->port);
    answer_on_new_connection(&stage, response);
    return stage;
}

/* Left alone, corral would keep it for longer than this waits. */
static void assert_corral_closes(Wire *origin) {
    ck_assert_int_eq(poll(&(struct pollfd){origin->fd, POLLIN}, 1, PATIENCE / MILLISECOND), 1);
    ck_assert_uint_eq(wire_take(origin, 1).size, 0);
    wire_close(origin);
}

#define OK "HTTP/1.1 200 OK\r\n"
#define HI "Content-Length: 2\r\n\r\nhi"

static const char *const last_responses[] = {
    OK "Keep-Alive: max=5, timeout=1\r\n" HI,
    OK "Connection: close\r\n" HI,
    "HTTP/1.0 200 OK\r\n" HI,
    OK HI OK "Content-Length: 5\r\n\r\nstray",
    OK "Content-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
};

TEST_EACH(a_connection_is_kept_only_as_long_as_is_safe, COUNT(last_responses) * WAYS) {
    Stage stage = stage_with(which % WAYS, last_responses[which / WAYS]);
    assert_body(wire_read(stage.client), "hi");
    assert_corral_closes(stage.origin);
}

TEST_EACH(stray_bytes_close_an_idle_connection_and_answer_nobody, WAYS) {
    Stage stage = stage_with(which, OK HI);
    assert_body(wire_read(stage.client), "hi");
    wire_send(stage.origin, OK "Content-Length: 5\r\n\r\nstray");
    assert_corral_closes(stage.origin);
    answer_on_new_connection(&stage, OK HI);
    assert_body(wire_finish(stage.client), "hi");
    wire_close(stage.origin);
}

TEST_EACH(an_idle_limit_that_the_origin_does_not_state_is_learnt, WAYS) {
    Stage stage = stage_with(which, OK HI);
    assert_body(wire_read(stage.client), "hi");
    usleep(1500 * 1000); /* the origin's idle limit */
    shutdown(stage.origin->fd, SHUT_WR);
    assert_corral_closes(stage.origin);
    answer_on_new_connection(&stage, OK HI);
    assert_corral_closes(stage.origin);
}

TEST_EACH(a_bare_close_ends_a_body_only_if_nothing_else_would, 2 * WAYS) {
    Stage stage =
        stage_with(which % WAYS, which / WAYS ? OK "Content-Length: 3\r\n\r\nhi" : OK "\r\nhi");
    shutdown(stage.origin->fd, SHUT_WR);
    Message answer = wire_finish(stage.client);
    ck_assert_int_eq(answer.status == 200 && answer.is_whole, which < WAYS);
    wire_close(stage.origin);
}

/* It comes so late that the next request is already on its way. */
static bool send_forbidden_body_late(Exchange *exchange, Reply *reply) {
    const char *body = OK "Content-Length: 5\r\n\r\nstray";
    if (exchange->number > 1)
        return true;
    wire_send(exchange->wire, "HTTP/1.1 %s\r\nContent-Length: %zu\r\n\r\n",
              *exchange->request.head == 'H' ? "200 OK" : "304 Not Modified", strlen(body));
    wire_take(exchange->wire, 1);
    wire_write(exchange->wire, text_of(body));
    return false;
}

TEST_EACH(a_body_after_the_answer_to_a_head_or_after_a_304_answers_nobody, 2 * WAYS) {
    origin_answers(.script = send_forbidden_body_late);
    Wire *client = begin(instance_over(which % WAYS, "bypass = on"),
                         which / WAYS ? "GET /" : "HEAD /", "", NULL);
    assert_status(wire_read_head(client), which / WAYS ? 304 : 200);
    assert_body(again(client, "POST /", "x"), "2:x");
}

TEST_EACH(an_origin_that_answers_head_as_it_should_keeps_its_connections, WAYS) {
    Wire *client = wire_open(instance_over(which, "bypass = on")->port);
    AWAIT((usleep(100 * 1000), send_request(client, "HEAD /", "", NULL),
           wire_read_head(client).status == 200 && origin_connections() < origin_count()));
}

TEST_EACH(what_is_left_of_a_response_does_not_fail_the_next_request, WAYS) {
    Stage stage = stage_with(which, OK HI);
    assert_body(wire_read(stage.client), "hi");
    send_request(stage.client, "POST /", "", "x");
    wire_read(stage.origin);
    wire_send(stage.origin, "\r\n" OK HI);
    assert_body(wire_read(stage.client), "hi");
    send_request(stage.client, "GET /", "", NULL);
    wire_read(stage.origin);
    wire_send(stage.origin, " and more");
    assert_corral_closes(stage.origin);
    origin_serve(stage.listener);
    assert_body(wire_finish(stage.client), "1:");
}

/* As tinyproxy does, but so late that the next request always crosses the close. */
static bool close_without_saying(Exchange *exchange, Reply *reply) {
    wire_send(exchange->wire, OK HI);
    wire_take(exchange->wire, 1);
    return false;
}

TEST_EACH(an_origin_that_closes_without_saying_so_gets_new_connections, WAYS) {
    origin_answers(.script = close_without_saying);
    Wire *client = wire_open(instance_over(which, "bypass = on")->port);
    Time began = clock_now();
    assert_body(again(client, "GET /", NULL), "hi");
    assert_body(again(client, "GET /", NULL), "hi");
    Message write = again(client, "POST /", "x");
    /* After a longer pause, the close would rightly be taken for an idle limit. */
    ck_assert(write.status == 200 || clock_now() - began >= SETTLING_TIME);
}

TEST_EACH(trailers_that_could_pass_for_a_head_are_dropped_both_ways, WAYS) {
    const char *body = "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nX-Real-IP: 1\r\nX-Sum: "
                       "7\r\nSet-Cookie: a=1\r\n\r\n";
    origin_answers(.raw = format(OK "%s", body));
    Wire *client = wire_open(instance_over(which, "")->port);
    wire_send(client, "POST / HTTP/1.1\r\nHost: a\r\n%s", body);
    ck_assert_str_eq(wire_finish(client).trailers, "X-Sum: 7\r\n\r\n");
    ck_assert_str_eq(origin_saw().trailers, "X-Sum: 7\r\n\r\n");
}

/* Names */

static bool say_address(Exchange *exchange, Reply *reply) {
    Address own = {.size = sizeof own.storage};
    getsockname(exchange->wire->fd, (struct sockaddr *)&own.storage, &own.size);
    reply->body = string_of(ip_print(address_ip(&own), scratch(IP_TEXT_SIZE)));
    return true;
}

static void point_name_at(const char *addresses) {
    write_file("next.addresses", addresses);
    ck_assert_int_eq(rename("next.addresses", "origin.test.addresses"), 0);
}

/* The origin is at 127.0.0.2 and 127.0.0.3. `listeners` gets their sockets. */
static Wire *client_by_name(bool is_secure, const char *addresses, int listeners[2]) {
    int port = reserve_port();
    for (int i = 0; i < 2; i++)
        origin_serve(listeners[i] = listen_at(2 + i, port));
    origin_answers(.script = say_address);
    point_name_at(addresses);
    return wire_open(instance_over_with(is_secure, .conf = "bypass = on",
                                        .prelude = fake_resolver(),
                                        .upstream = format("http://origin.test:%d", port))
                         ->port);
}

TEST_EACH(a_name_is_looked_up_at_once_when_its_address_refuses, WAYS) {
    int listeners[2];
    Wire *client = client_by_name(which, "127.0.0.2", listeners);
    origin_answers(.script = say_address, .headers = "Connection: close\r\n");
    assert_body(again(client, "POST /", "x"), "127.0.0.2");
    shutdown(listeners[0], SHUT_RDWR);
    point_name_at("127.0.0.3");
    assert_body(again(client, "POST /", "x"), "127.0.0.3");
}

TEST_EACH(a_name_that_moves_is_followed_though_its_old_address_answers, WAYS) {
    Wire *client = client_by_name(which, "127.0.0.2", (int[2]){0});
    assert_body(again(client, "GET /", NULL), "127.0.0.2");
    point_name_at("127.0.0.3");
    AWAIT(usleep(50000) == 0 && strcmp(again(client, "GET /", NULL).body, "127.0.0.3") == 0);
    assert_body(again(client, "GET /", NULL), "127.0.0.3");
}

TEST_EACH(each_address_of_a_name_is_a_copy_of_the_api, WAYS) {
    Wire *client = client_by_name(which, "127.0.0.4 127.0.0.2 127.0.0.3", (int[2]){0});
    int at_second = 0;
    for (int i = 0; i < 10; i++) {
        Message answer = again(client, "POST /", "x");
        assert_status(answer, 200);
        at_second += strcmp(answer.body, "127.0.0.2") == 0;
    }
    ck_assert(at_second >= 3 && at_second <= 7);
}

TEST(localhost_needs_no_resolver) {
    assert_status(get(instance_with(.prelude = fake_resolver(),
                                    .upstream = format("http://localhost:%d", origin_port())),
                      "/"),
                  200);
}

/* Certificates */

TEST(a_reload_stops_trusting_a_removed_ca) {
    Instance *corral = instance_over(true, "bypass = on");
    Wire *client = wire_open(corral->port);
    assert_status(again(client, "GET /", NULL), 200);
    const char *trusted = read_file("origin.test.pem");
    make_certificate("other.test");
    write_file("origin.test.pem", read_file("other.test.pem"));
    instance_reload(corral, corral->conf);
    assert_status(again(client, "GET /", NULL), 502);
    write_file("origin.test.pem", trusted);
    instance_reload(corral, corral->conf);
    assert_status(again(client, "GET /", NULL), 200);
}

TEST(the_origin_may_ask_for_a_client_certificate) {
    make_certificate("corral.test");
    Instance *without = instance_over(true, "");
    origin_demand_certificate("corral.test.pem");
    assert_status(get(without, "/"), 502);
    assert_body(
        get(instance_over(true, UPSTREAM
                          "client_certificate = corral.test.pem\nclient_key = corral.test.key"),
            "/"),
        "1:");
}

TEST(a_way_that_cannot_work_is_refused_by_the_check) {
    static const char *const mistakes[][2] = {
        {"ca_file = a.key", "holds no PEM certificate"},
        {"ca_file = empty.pem", "holds no PEM certificate"},
        {"ca_file = missing.pem", "cannot read"},
        {"client_certificate = a.pem", "set client_key"},
        {"client_certificate = a.pem\nclient_key = b.key",
         "no unencrypted key for the certificate"},
        {"client_key = a.key", "needs a client_certificate"},
        {"proxy = socks5://127.0.0.1:1", "proxy must be"},
        {"proxy = http://127.0.0.1", "proxy must be"},
    };
    make_certificate("a");
    make_certificate("b");
    write_file("empty.pem", "");
    for (size_t i = 0; i < COUNT(mistakes); i++) {
        write_file("bad.conf", format(UPSTREAM "url = https://127.0.0.1:1\n%s\n", mistakes[i][0]));
        Run check = run("%s -t -c bad.conf", binary_path());
        ck_assert_int_ne(check.status, 0);
        assert_has(check.output, mistakes[i][1]);
    }
}

/* Outbound proxies */

#define PROXY_FIELD "Proxy-Authorization: Basic dXNlcjpwQHNz\r\n"

static Instance *start_behind_proxy(bool is_secure, int port) {
    return instance_over_with(
        is_secure, .upstream = "http://origin.test:8443/v2",
        .prelude = format("%s no_proxy='*'", fake_resolver()),
        .conf = format(UPSTREAM "proxy = http://user:p%%40ss@127.0.0.1:%d", port));
}

TEST(a_plain_request_is_handed_to_the_proxy) {
    assert_body(ask(start_behind_proxy(false, origin_port()), "POST /a?b", "", "x"), "1:x");
    assert_has(origin_saw().head, "POST http://origin.test:8443/v2/a?b HTTP/1.1\r\n" PROXY_FIELD
                                  "Host: origin.test:8443\r\n");
}

TEST_EACH(https_and_websockets_go_through_a_tunnel_of_the_proxy, WAYS) {
    int port = reserve_port();
    int listener = listen_on(port);
    Wire *client = begin(start_behind_proxy(which, port), "GET /a",
                         which ? "" : "Connection: Upgrade\r\nUpgrade: websocket\r\n", NULL);
    Wire *proxy = origin_accept(listener);
    const char *head = wire_read_head(proxy).head;
    assert_has(head, "CONNECT origin.test:8443 ");
    assert_has(head, PROXY_FIELD);
    wire_send(proxy, "HTTP/1.1 200 Connected\r\n\r\n");
    origin_take_over(proxy);
    assert_body(wire_finish(client), "1:");
    assert_has(origin_saw().head, "GET /v2/a HTTP/1.1\r\n");
    assert_lacks(origin_saw().head, "Proxy-");
}
