/* Origins that misbehave, and the ways to reach one. */
#include "test.h"

#include "harness/ways.h"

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
    OK "Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n",
    OK "Bad Name: 1\r\nContent-Length: 0\r\n\r\n",
    OK "A: 1\rB: 2\r\nContent-Length: 0\r\n\r\n",
};

TEST_EACH(a_broken_response_never_looks_whole_and_is_never_stored, WAYS) {
    Instance *corral = instance_over(which, "[upstream default]\nbreaker_failures = 0");
    for (size_t i = 0; i < COUNT(broken); i++) {
        origin_answers(.raw = broken[i]);
        Message answer = get(corral, format("/%zu", i));
        ck_assert_msg(answer.status == 502 || !answer.is_whole, "%s came through", broken[i]);
    }
    ck_assert_int_eq(metric(corral, "cache_entries"), 0);
}

TEST_EACH(an_odd_but_clear_response_is_reframed, WAYS) {
    Instance *corral = instance_over(which, "");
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

TEST_EACH(an_endless_head_is_refused, WAYS) {
    origin_answers(.script = send_endless_head);
    Instance *corral = instance_over(which, "");
    assert_status(get(corral, "/"), 502);
    assert_status(get(corral, "/interim"), 502);
}

TEST_EACH(an_endless_body_ends_with_its_last_client, WAYS) {
    origin_answers(.headers = CACHEABLE, .size = SIZE_MAX / 2, .is_chunked = true);
    Instance *corral = instance_over(which, "[cache]\nmax_object = 1MB");
    Wire *wire = begin_get(corral, "/");
    for (size_t size = 0; size < 4 << 20;)
        size += wire_take(wire, SIZE_MAX).size;
    wire_reset(wire);
    AWAIT(metric(corral, "cache_used_bytes") == 0);
}

TEST_EACH(a_dead_pooled_connection_repeats_a_get_once_and_a_post_never, 2 * WAYS) {
    Instance *corral = instance_over(which % WAYS, "");
    Wire *wire = begin_get(corral, "/first");
    wire_read(wire);
    origin_answers(.raw = "");
    send_request(wire, which / WAYS ? "POST /" : "GET /", "", NULL);
    assert_status(wire_finish(wire), 502);
    assert_fetches(which / WAYS ? 2 : 3);
}

TEST_EACH(a_stall_on_a_pooled_connection_times_out, 2 * WAYS) {
    origin_answers(.size = 100);
    Instance *corral = instance_over(
        which % WAYS, "[upstream default]\nfirst_byte_timeout = 1s\nidle_timeout = 1s");
    Wire *wire = begin_get(corral, "/first");
    wire_read(wire);
    origin_hold(which / WAYS ? HOLD_BODY : HOLD_HEAD);
    send_request(wire, "POST /", "", "once");
    Message answer = wire_finish(wire);
    ck_assert(which / WAYS ? !answer.is_whole : answer.status == 504);
    assert_fetches(2);
    ck_assert_int_eq(origin_connections(), 1);
}

TEST_EACH(an_origin_that_refuses_connections_is_a_502_with_the_cause_in_the_log, WAYS) {
    Instance *corral =
        instance_over_with(which, .upstream = format("http://127.0.0.1:%d", reserve_port()));
    Message answer = get(corral, "/");
    assert_status(answer, 502);
    assert_cache_status(answer, "origin-unreachable");
    assert_has(instance_log(corral), "onnect");
}

TEST_EACH(a_name_that_fails_or_hangs_holds_up_nobody_else, 2 * WAYS) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral =
        instance_with(.prelude = fake_resolver(),
                      .conf = format(
                          "[upstream lost]\nurl = %s://%s.invalid\nconnect_timeout = 500ms\n"
                          "[route /lost/]\nupstream = lost",
                          which % WAYS ? "https" : "http", which / WAYS ? "hangs" : "fails"));
    Wire *wire = begin_get(corral, "/lost/");
    assert_cache_status(wire_read(wire), "origin-unreachable");
    assert_has(instance_log(corral), "cannot resolve");
    send_request(wire, "GET /", "", NULL);
    assert_body(wire_finish(wire), "1:");
}
