/* One client's trouble is not another's. */
#include "test.h"

#include "harness/instance.h"

#include <sys/socket.h>

static bool refuse_the_bot(Exchange *exchange, Reply *reply) {
    if (*header(exchange->request, "X-Who"))
        *reply = (Reply){.status = 429, .headers = "Retry-After: 60\r\n"};
    return true;
}

TEST(one_clients_429_is_not_the_next_ones) {
    origin_answers(.headers = CACHEABLE, .script = refuse_the_bot);
    Instance **fleet = fleet_of(2, "");
    for (int i = 0; i < 3; i++)
        assert_status(get_with(fleet[0], "/", "X-Who: bot\r\n"), 429);
    Message *answers = herd_finish(herd_gather(fleet, 20, "/", ""));
    for (int i = 0; i < 20; i++)
        assert_body(answers[i], "4:");
}

TEST_EACH(a_user_does_not_wait_long_behind_anothers_private_page, 2) {
    origin_answers(.headers = "Cache-Control: private\r\n");
    Instance **fleet = fleet_of(2, "");
    Herd slow = herd_gather(ALONE(fleet[0]), 1, "/inbox", "Cookie: ann\r\n");
    origin_hold(HOLD_NOTHING);
    assert_body(get_with(fleet[which], "/inbox", "Cookie: bob\r\n"), "2:bob");
    assert_body(herd_finish(slow)[0], "1:ann");
}

TEST(users_wait_as_long_as_it_takes_for_a_url_known_to_be_public) {
    origin_answers(.headers = "Cache-Control: public, max-age=600\r\n", .body = "all");
    Instance *corral = instance_start("");
    get(corral, "/");
    purge_everywhere(corral, NULL, "{\"urls\": [\"/\"]}");
    origin_answers(.headers = "Cache-Control: public, max-age=600\r\n", .body = "all",
                   .delay = 2500 * MILLISECOND);
    assert_body(herd_finish(herd_send(ALONE(corral), 10, "/", "Cookie: %d\r\n"))[9], "all");
    assert_fetches(2);
}

TEST(a_lone_long_poll_outlasts_wait_timeout) {
    origin_answers(.delay = 600 * MILLISECOND);
    assert_body(get(instance_start("wait_timeout = 100ms"), "/"), "1:");
}

/* The kernel must not take the whole body off corral's hands. */
static Wire *begin_stalled(const Instance *corral, const char *target) {
    Wire *wire = wire_open(corral->port);
    setsockopt(wire->fd, SOL_SOCKET, SO_RCVBUF, &(int){65536}, sizeof(int));
    send_request(wire, format("GET %s", target), "", NULL);
    return wire;
}

/* With memory to spare its bytes are held, and without it they are fetched again. */
TEST_EACH(a_stalled_reader_of_a_stream_holds_up_nobody_and_loses_nothing, 4) {
    enum { SIZE = 30 << 20 };
    bool is_short = which / 2;
    origin_answers(.headers = CACHEABLE, .size = SIZE, .is_chunked = which % 2);
    Instance *corral = instance_start(is_short ? "[cache]\nmemory = 16MB\nmax_object = 1MB" : "");
    origin_hold(HOLD_HEAD);
    Wire *stalled = begin_stalled(corral, "/");
    AWAIT(origin_count() == 1);
    assert_pattern(herd_finish(herd_gather(ALONE(corral), 1, "/", ""))[0], SIZE);
    assert_pattern(wire_finish(stalled), SIZE);
    assert_fetches(1 + is_short);
}

TEST(a_reader_that_fell_behind_never_gets_two_versions_joined) {
    origin_answers(.headers = CACHEABLE, .size = 30 << 20, .is_chunked = true);
    Instance *corral = instance_start("[cache]\nmemory = 16MB\nmax_object = 1MB");
    origin_hold(HOLD_HEAD);
    Wire *stalled = begin_stalled(corral, "/");
    AWAIT(origin_count() == 1);
    Herd quick = herd_gather(ALONE(corral), 1, "/", "");
    origin_answers(.headers = CACHEABLE, .body = repeated("another ", 4 << 20), .is_chunked = true);
    herd_finish(quick);
    Message answer = wire_finish(stalled);
    /* One that had not been sent a byte may have the second version whole. */
    ck_assert(answer.is_whole ? strncmp(answer.body, "another ", 8) == 0 : answer.is_pattern);
}

TEST(each_herd_on_a_body_over_max_object_shares_one_fetch) {
    origin_answers(.headers = CACHEABLE, .size = 70000);
    Instance *corral = instance_start("[cache]\nmax_object = 64KB");
    for (int herds = 1; herds <= 3; herds++) {
        Message *answers = herd_finish(herd_gather(ALONE(corral), 30, "/", ""));
        for (int i = 0; i < 30; i++)
            assert_pattern(answers[i], 70000);
        assert_fetches(herds);
    }
}

TEST_EACH(stalled_downloads_do_not_stop_small_entries_from_being_stored, 2) {
    Instance *corral = instance_start("[cache]\nmemory = 64MB");
    Wire *readers[20];
    origin_answers(.headers = CACHEABLE, .size = 8 << 20);
    for (size_t i = 0; i < COUNT(readers); i++) {
        assert_status(wire_read_head(readers[i] = begin_stalled(corral, format("/%zu", i))), 200);
        if (which)
            purge_everywhere(corral, NULL, "{\"all\": true}");
    }
    origin_answers(.headers = CACHEABLE, .size = 20000);
    for (int i = 0; i < 50; i++) {
        assert_cache_status(get(corral, format("/hot/%d", i)), "stored");
        assert_cache_status(get(corral, format("/hot/%d", i)), "hit");
    }
    ck_assert_int_le(metric(corral, "cache_used_bytes"), 72 << 20);
    for (size_t i = 0; i < COUNT(readers); i++)
        wire_reset(readers[i]);
}

static void assert_small_entries_are_stored(const Instance *corral) {
    for (int i = 0; i < 10; i++) {
        origin_answers(.headers = CACHEABLE, .size = 100000, .is_chunked = i % 2);
        get(corral, format("/hot/%d", i));
        assert_cache_status(get(corral, format("/hot/%d", i)), "hit");
    }
}

TEST(hits_that_stall_may_pin_all_memory_and_small_entries_are_still_stored) {
    Instance *corral = instance_start("[cache]\nmemory = 32MB");
    origin_answers(.headers = CACHEABLE, .size = 7 << 20);
    Wire *readers[8];
    for (size_t i = 0; i < COUNT(readers); i++) {
        get(corral, format("/%zu", i));
        assert_status(wire_read_head(readers[i] = begin_stalled(corral, format("/%zu", i))), 200);
    }
    assert_small_entries_are_stored(corral);
    for (size_t i = 0; i < COUNT(readers); i++)
        wire_reset(readers[i]);
}

TEST(a_crowd_of_stalled_streams_does_not_keep_small_entries_out) {
    Instance *corral = instance_start("[cache]\nmemory = 1MB");
    origin_answers(.headers = CACHEABLE, .size = 20 << 20, .is_chunked = true);
    Wire *readers[60];
    for (size_t i = 0; i < COUNT(readers); i++)
        assert_status(wire_read_head(readers[i] = begin_stalled(corral, format("/%zu", i))), 200);
    origin_answers(.headers = CACHEABLE, .size = 20000);
    get(corral, "/hot");
    assert_cache_status(get(corral, "/hot"), "hit");
    for (size_t i = 0; i < COUNT(readers); i++)
        wire_reset(readers[i]);
}

TEST(stalled_plain_readers_cannot_each_pin_a_decoded_body) {
    Instance *corral = instance_start("[cache]\nmemory = 32MB");
    origin_answers(.headers = CACHEABLE, .body = repeated("a", 7 << 20), .is_gzip = true);
    Wire *readers[12];
    for (size_t i = 0; i < COUNT(readers); i++)
        get_with(corral, format("/%zu", i), "Accept-Encoding: gzip\r\n");
    for (size_t i = 0; i < COUNT(readers); i++)
        assert_status(wire_read_head(readers[i] = begin_stalled(corral, format("/%zu", i))), 200);
    ck_assert_int_le(metric(corral, "cache_used_bytes"), 44 << 20);
    assert_small_entries_are_stored(corral);
    for (size_t i = 0; i < COUNT(readers); i++)
        wire_reset(readers[i]);
}

/* Each was kept up to max_object, and its reader has long since had that part. */
TEST(long_downloads_do_not_stop_large_entries_from_being_stored) {
    Instance *corral = instance_start("[cache]\nmemory = 32MB\nmax_object = 4MB");
    origin_answers(.headers = CACHEABLE, .size = 100 << 20, .is_chunked = true);
    Wire *readers[4];
    for (size_t i = 0; i < COUNT(readers); i++) {
        readers[i] = begin_stalled(corral, format("/%zu", i));
        for (size_t taken = 0, size; taken < 6 << 20; taken += size)
            ck_assert(size = wire_take(readers[i], 1 << 20).size);
    }
    origin_answers(.headers = CACHEABLE, .size = 4 << 20);
    get(corral, "/large");
    assert_cache_status(get(corral, "/large"), "hit");
    for (size_t i = 0; i < COUNT(readers); i++)
        wire_reset(readers[i]);
}

/* The head comes late, so that the time for joining outlasts the fill's first tick. */
TEST(a_stream_whose_reader_has_stalled_is_not_handed_out_when_it_is_old) {
    origin_answers(.headers = "Cache-Control: max-age=1\r\n", .size = 20 << 20,
                   .delay = 300 * MILLISECOND);
    Instance *corral = instance_start("");
    Wire *stalled = begin_stalled(corral, "/");
    assert_status(wire_read_head(stalled), 200);
    Time stale_at = clock_now() + 3 * SECOND;
    AWAIT(clock_now() > stale_at);
    assert_pattern(get(corral, "/"), 20 << 20);
    assert_fetches(2);
    wire_reset(stalled);
}

TEST(compression_that_cannot_keep_up_is_skipped) {
    char *noise = scratch((1 << 20) + 1);
    for (size_t i = 0; i < 1 << 20; i++)
        noise[i] = (char)('a' + random_below(26));
    origin_answers(.headers = CACHEABLE "Content-Type: text/plain\r\n", .body = noise);
    Instance *corral = instance_start("[cache]\nmemory = 16MB");
    for (int i = 0; i < 60; i++) {
        assert_cache_status(get_with(corral, format("/%d", i), "Accept-Encoding: gzip\r\n"),
                            "stored");
        assert_cache_status(get_with(corral, format("/%d", i), "Accept-Encoding: gzip\r\n"), "hit");
    }
}

/* The socket holds the first body's pages while their place is given to others. */
TEST(a_large_body_on_its_way_is_untouched_by_those_that_replace_it) {
    enum { SIZE = 150000 };
    origin_answers(.headers = CACHEABLE, .size = SIZE);
    Instance *corral = instance_start("[cache]\nmemory = 1MB");
    get(corral, "/");
    Wire *slow = begin_stalled(corral, "/");
    Message answer = wire_read_head(slow);
    assert_cache_status(answer, "hit");
    purge_everywhere(corral, NULL, "{\"all\": true}");
    origin_answers(.headers = CACHEABLE, .body = repeated("x", SIZE));
    for (int i = 0; i < 30; i++)
        get(corral, format("/%d", i));
    wire_read_body(slow, &answer);
    assert_pattern(answer, SIZE);
}
