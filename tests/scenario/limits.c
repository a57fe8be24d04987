/* Each stated limit at and past its edge, and running short of everything. */
#include "test.h"

#include "harness/instance.h"

/* Sanitizers reserve far more address space than any cap would leave them. */
static Instance *start_capped(const char *conf) {
    return instance_with(.conf = conf, .prelude = IS_SANITIZED ? "" : "ulimit -d 300000");
}

TEST(a_request_is_served_up_to_each_limit_and_refused_past_it) {
    Instance *corral = start_capped("");
    size_t frame = strlen("GET / HTTP/1.1\r\nHost: localhost\r\nX: \r\n\r\n");
    for (size_t over = 0; over < 2; over++) {
        assert_status(get(corral, repeated("/", 16384 + over)), over ? 414 : 200);
        assert_status(get_with(corral, "/", repeated("X: 1\r\n", 255 + over)), over ? 431 : 200);
        assert_status(
            get_with(corral, "/", format("X: %s\r\n", repeated("a", 65536 - frame + over))),
            over ? 431 : 200);
        Wire *wire = begin(corral, "POST /", "Transfer-Encoding: chunked\r\n", NULL);
        wire_send(wire, "0\r\nX: %s\r\n\r\n", repeated("a", 8192 - 5 + over));
        assert_status(wire_finish(wire), over ? 400 : 200);
    }
    assert_status(get(corral, repeated("/", 1 << 20)), 414);
}

TEST(a_response_is_stored_up_to_each_limit_and_not_past_it) {
    Instance *corral = start_capped("[cache]\nmax_object = 100KB");
    for (size_t over = 0; over < 2; over++) {
        origin_answers(.headers = CACHEABLE, .size = 102400 + over);
        assert_cache_status(get(corral, format("/size%zu", over)), over ? "too-large" : "stored");
        origin_answers(.headers =
                           format(CACHEABLE "Surrogate-Key:%s\r\n", repeated(" a", 1024 + over)));
        assert_cache_status(get(corral, format("/tags%zu", over)),
                            over ? "too-many-tags" : "stored");
        origin_answers(.headers = format(CACHEABLE "Vary: %s\r\n", repeated("a", 1023 + over)));
        assert_cache_status(get(corral, format("/vary%zu", over)), over ? "detail=vary" : "stored");
        origin_answers(.headers = format(CACHEABLE "%s", repeated("X: 1\r\n", 254 + over)));
        assert_cache_status(get(corral, format("/fields%zu", over)),
                            over ? "bad-response" : "stored");
        origin_answers(.headers =
                           format(CACHEABLE "X: %s\r\n", repeated("a", 65000 + 1000 * over)));
        assert_cache_status(get(corral, format("/head%zu", over)),
                            over ? "bad-response" : "stored");
    }
}

TEST(a_keyed_body_is_cached_up_to_max_body) {
    Instance *corral = start_capped("ttl = 1m\nmethods = POST\nmax_body = 1KB");
    assert_cache_status(ask(corral, "POST /", "", repeated("a", 1024)), "stored");
    assert_cache_status(ask(corral, "POST /", "", repeated("a", 1025)), "request-body");
    Wire *wire = begin(corral, "POST /", "Transfer-Encoding: chunked\r\n", NULL);
    wire_send_pattern(wire, 0, 100000, true);
    wire_send(wire, "0\r\n\r\n");
    assert_cache_status(wire_finish(wire), "request-body");
    assert_pattern(origin_saw(), 100000);
}

TEST(a_purge_has_a_largest_size) {
    Instance *corral = start_capped("");
    for (size_t over = 0; over < 2; over++) {
        assert_status(admin(corral, "/purge",
                            format("{\"tags\": [%s\"a\"]}", repeated("\"a\",", 9999 + over))),
                      over ? 400 : 200);
        assert_status(admin(corral, "/purge",
                            format("{\"all\":true}%s", repeated(" ", (4 << 20) - 12 + over))),
                      over ? 413 : 200);
    }
}

TEST(variants_are_bounded_by_memory_alone) {
    origin_answers(.headers = CACHEABLE "Vary: X-Who\r\n", .size = 10000);
    Instance *corral = start_capped("[cache]\nmemory = 2MB");
    for (int i = 0; i < 1000; i++) {
        get_with(corral, "/", format("X-Who: %d\r\n", i));
        assert_cache_status(get_with(corral, "/", "X-Who: 0\r\n"), "hit");
    }
    ck_assert_int_le(metric(corral, "cache_stored_bytes"), 2 << 20);
    ck_assert_int_gt(metric(corral, "cache_evictions_total"), 700);
}

TEST(connections_past_the_limit_get_a_503) {
    Instance *corral = start_capped("[server]\nmax_connections = 5");
    Wire *wires[5];
    for (int i = 0; i < 5; i++)
        assert_status(wire_read(wires[i] = begin_get(corral, "/")), 200);
    assert_status(wire_finish(wire_open(corral->port)), 503);
    wire_close(wires[0]);
    AWAIT(get(corral, "/").status == 200);
}

TEST(slow_senders_and_idle_connections_are_timed_out) {
    Instance *corral = start_capped(
        "[server]\nheader_timeout = 500ms\nstall_timeout = 500ms\nidle_timeout = 500ms");
    Wire *silent = wire_open(corral->port);
    Wire *head = wire_open(corral->port);
    wire_send(head, "GET / HT");
    Wire *body = begin(corral, "PUT /", "Content-Length: 10\r\n", NULL);
    wire_send(body, "half");
    Wire *idle = begin_get(corral, "/");
    assert_status(wire_read(idle), 200);
    assert_status(wire_finish(head), 408);
    assert_status(wire_finish(body), 408);
    assert_status(wire_finish(silent), 0);
    assert_status(wire_finish(idle), 0);
}

TEST(a_reader_that_stalls_is_dropped) {
    origin_answers(.size = 1 << 30);
    Instance *corral = start_capped("[server]\nstall_timeout = 300ms");
    wire_read_head(begin_get(corral, "/"));
    AWAIT(metric(corral, "client_connections ") == 0);
    AWAIT(metric(corral, "cache_used_bytes") == 0);
}

TEST(a_paused_stream_takes_no_cpu) {
    origin_answers(.size = 1 << 30);
    Instance *corral = instance_start("");
    Wire *reader = begin_get(corral, "/");
    wire_read_head(reader);
    for (Time before = -SECOND; instance_cpu_time(corral) - before > 20 * MILLISECOND;) {
        before = instance_cpu_time(corral);
        REQUIRE(before < PATIENCE / 2, "it never came to rest");
        usleep(200 * 1000);
    }
    wire_reset(reader);
}

TEST(bodies_pinned_by_slow_readers_count_against_memory) {
    origin_answers(.headers = CACHEABLE, .size = 12 << 20);
    Instance *corral = start_capped("[cache]\nmemory = 64MB");
    Wire *readers[30];
    for (int i = 0; i < 30; i++) {
        assert_status(wire_read_head(readers[i] = begin_get(corral, format("/%d", i))), 200);
        ck_assert_int_le(metric(corral, "cache_used_bytes"), 77 << 20);
    }
    assert_pattern(get(corral, "/more"), 12 << 20);
    ck_assert(IS_SANITIZED || instance_memory(corral, "VmHWM") <= (74 + 40) << 20);
    for (int i = 0; i < 30; i++)
        wire_reset(readers[i]);
    AWAIT(metric(corral, "cache_used_bytes") <= 64 << 20);
}

TEST(memory_that_small_entries_leave_goes_back_to_the_system) {
    origin_answers(.headers = CACHEABLE, .size = 30000);
    Instance *corral = instance_start("[cache]\nmemory = 96MB");
    Wire *wire = wire_open(corral->port);
    for (int i = 0; i < 3300; i++) {
        if (i == 3100)
            origin_answers(.headers = CACHEABLE, .size = 1 << 20);
        /* Those that are asked for twice stay, scattered over the heap. */
        for (int asks = i % 50 ? 1 : 2; asks; asks--) {
            send_request(wire, format("GET /%d", i), "", NULL);
            assert_status(wire_read(wire), 200);
        }
    }
    AWAIT(IS_SANITIZED || instance_memory(corral, "VmRSS") <= (110 + 40) << 20);
}

TEST(streams_finish_while_memory_comes_and_goes) {
    Instance *corral = instance_start("[cache]\nmemory = 1MB");
    for (size_t size = 400000; size < 1000000; size += 20007) {
        origin_answers(.size = size, .is_chunked = size % 2);
        assert_pattern(get(corral, "/"), size);
    }
}

TEST(slow_readers_cannot_each_pin_a_copy_from_redis) {
    origin_answers(.headers = CACHEABLE, .size = 7 << 20);
    Instance **fleet = fleet_of(2, "[cache]\nmemory = 32MB\n[redis]\ntimeout = 20s");
    Wire *readers[20];
    for (int i = 0; i < 20; i++) {
        assert_pattern(get(fleet[0], format("/%d", i)), 7 << 20);
        assert_status(wire_read_head(readers[i] = begin_get(fleet[1], format("/%d", i))), 200);
    }
    AWAIT(metric(fleet[1], "cache_used_bytes") <= 37 << 20);
    for (int i = 0; i < 20; i++)
        wire_reset(readers[i]);
}

TEST(running_out_of_descriptors_neither_spins_nor_lasts) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_with(.prelude = "ulimit -n 64");
    Wire *kept = begin_get(corral, "/");
    wire_read(kept);
    Wire *flood[100];
    for (int i = 0; i < 100; i++)
        flood[i] = wire_open(corral->port);
    AWAIT(strstr(instance_log(corral), "warning"));
    Time used = instance_cpu_time(corral);
    usleep(500000);
    ck_assert_int_lt(instance_cpu_time(corral) - used, 200 * MILLISECOND);
    send_request(kept, "GET /", "", NULL);
    assert_body(wire_read(kept), "1:");
    for (int i = 0; i < 100; i++)
        wire_close(flood[i]);
    AWAIT(get(corral, "/new").status == 200);
}

TEST(a_full_disk_costs_only_the_snapshot_and_the_log) {
    origin_answers(.headers = CACHEABLE, .size = 1 << 20);
    Instance *corral =
        instance_with(.prelude = "ulimit -f 100",
                      .conf = "[cache]\nsnapshot = snapshot\nsnapshot_interval = 100ms\n"
                              "[server]\naccess_log = /dev/full");
    get(corral, "/");
    AWAIT(metric(corral, "snapshot_failures_total") &&
          metric(corral, "access_log_dropped_bytes_total"));
    assert_cache_status(get(corral, "/"), "hit");
    /* The journal cannot take this, so the snapshot must not survive it. */
    purge_everywhere(corral, NULL, format("{\"tags\": [%s\"a\"]}", repeated("\"a\",", 9999)));
    assert_has(instance_log(corral), "deleting the snapshot");
    ck_assert_int_ne(access("snapshot", F_OK), 0);
}

static bool answer_by_target(Exchange *exchange, Reply *reply) {
    reply->body = repeated(exchange->target, 2000);
    reply->is_chunked = exchange->number % 2;
    reply->headers = exchange->number % 3 ? CACHEABLE
                         "Content-Type: text/plain\r\nVary: X-Who\r\nSurrogate-Key: a\r\n"
                                          : EXPIRED(", stale-while-revalidate=60");
    return true;
}

TEST_EACH(failed_allocations_give_errors_and_never_wrong_answers, 2) {
    origin_answers(.script = answer_by_target);
    Instance **other = which ? fleet_of(1, "") : NULL;
    Instance *corral = instance_with(.binary = format("%s-starved", binary_path()),
                                     .conf = "methods = GET, POST\n[server]\naccess_log = access");
    write_file("starve", "");
    int whole = 0;
    for (int i = 0; i < 1500; i++) {
        const char *url = format("/%d", random_below(100));
        Herd herd = herd_send(ALONE(corral), 2, url, i % 2 ? "X-Who: %d\r\n" : "");
        Message *answers = herd_finish(herd);
        if (answers[1].status == 200 && answers[1].is_whole && ++whole)
            assert_body(answers[1], repeated(url, 2000));
        ask(other && i % 2 ? other[0] : corral,
            format("%s %s", (const char *[]){"PUT", "POST", "GET"}[i % 3], url),
            "Accept-Encoding: gzip\r\n", i % 3 == 2 ? NULL : "x");
        if (i % 20 == 0)
            admin(corral, i % 40 ? "/purge" : "/explain",
                  i % 40 ? "{\"tags\": [\"a\"]}" : "{\"url\": \"/1\"}");
        if (i % 100 == 0)
            kill(corral->pid, SIGHUP);
    }
    unlink("starve");
    ck_assert(whole > 300 && whole < 1500);
    AWAIT(metric(corral, "waiting_clients") == 0);
    assert_body(get(corral, "/end"), repeated("/end", 2000));
}
