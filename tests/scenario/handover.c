/* SIGUSR2: a new process takes over the listeners and the cache. */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SNAPSHOT "[cache]\nsnapshot = snapshot\n"
#define PURGE_A "{\"urls\": [\"/a\"]}"

static void hand_over(Instance *corral) {
    pid_t old = instance_hand_over(corral);
    REQUIRE(old, "it refused: %s", instance_log(corral));
    ck_assert_int_eq(reap(old, 0), 0);
}

/* Bit 0 of `kind` asks for a snapshot, and bit 1 for Redis. */
static Instance *start_kind(int kind) {
    const char *conf = kind & 1 ? SNAPSHOT : "";
    origin_answers(.headers = CACHEABLE);
    return kind & 2 ? fleet_of(1, conf)[0] : instance_start(conf);
}

/* The write stays open, and so keeps its process alive, until the test sends its body's end. */
static Wire *open_write(const Instance *corral, const char *target) {
    Wire *wire = wire_open(corral->port);
    wire_send(wire,
              "PUT %s HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
              "Content-Length: 1\r\n\r\n",
              target);
    assert_status(wire_read_head(wire), 100);
    return wire;
}

static void finish_write(Wire *wire) {
    wire_send(wire, "w");
    Message answer = wire_read(wire);
    assert_status(answer.status == 100 ? wire_read(wire) : answer, 200);
    wire_close(wire);
}

static bool is_hit(const Instance *corral, const char *target) {
    return strstr(header(get(corral, target), "Cache-Status"), "; hit");
}

TEST_EACH(the_cache_comes_along_with_its_secret_urls_and_without_what_was_purged, 4) {
    Instance *corral = start_kind(which);
    origin_answers(.headers = "Cache-Control: public, max-age=600\r\nAge: 100\r\n");
    get(corral, "/a");
    get(corral, "/b?access_token=hunter2");
    purge_everywhere(corral, NULL, PURGE_A);
    hand_over(corral);
    Message kept = get(corral, "/b?access_token=hunter2");
    assert_body(kept, "2:");
    ck_assert_int_ge(strtol(header(kept, "Age"), NULL, 10), 100);
    ck_assert_int_lt(strtol(header(kept, "Age"), NULL, 10), 200);
    assert_body(get(corral, "/a"), "3:");
}

TEST_EACH(a_write_that_the_oldest_process_finishes_purges_the_newest, 4) {
    Instance *corral = start_kind(which);
    Wire *write = open_write(corral, "/a");
    pid_t first = instance_hand_over(corral);
    pid_t second = instance_hand_over(corral);
    get(corral, "/b");
    char *before = get(corral, "/a").body;
    ck_assert(is_hit(corral, "/a"));
    finish_write(write);
    ck_assert_str_ne(get(corral, "/a").body, before);
    ck_assert_int_eq(reap(first, 0), 0);
    ck_assert_int_eq(reap(second, 0), 0);
    ck_assert(is_hit(corral, "/b"));
}

TEST(a_purge_in_the_new_process_reaches_the_clients_of_the_old) {
    Instance *corral = start_kind(0);
    Wire *client = begin_get(corral, "/a");
    assert_body(wire_read(client), "1:");
    wire_send(client, "GET /a HTTP/1.1\r\n");
    pid_t old = instance_hand_over(corral);
    purge_everywhere(corral, NULL, PURGE_A);
    wire_send(client, "Host: localhost\r\n\r\n");
    assert_body(wire_finish(client), "2:");
    ck_assert_int_eq(reap(old, 0), 0);
}

TEST_EACH(no_crash_around_a_handover_brings_a_purged_entry_back, 2) {
    Instance *corral = start_kind(1);
    get(corral, "/a");
    get(corral, "/b");
    instance_stop(corral);
    instance_resume(corral);
    Wire *write = open_write(corral, "/other");
    pid_t old = instance_hand_over(corral);
    if (which) {
        finish_write(write);
        ck_assert_int_eq(reap(old, 0), 0);
    }
    purge_everywhere(corral, NULL, PURGE_A);
    if (!which) {
        suspend(old);
        kill(corral->pid, SIGKILL);
        reap(old, SIGKILL);
    }
    instance_kill(corral);
    instance_resume(corral);
    assert_body(get(corral, "/b"), "2:");
    ck_assert(!is_hit(corral, "/a"));
}

TEST(if_the_old_process_dies_with_a_write_open_the_new_one_revalidates_and_saves) {
    Instance *corral = start_kind(1);
    get(corral, "/a");
    open_write(corral, "/a");
    reap(instance_hand_over(corral), SIGKILL);
    AWAIT(metric(corral, "snapshot_saves_total") == 1);
    ck_assert(!is_hit(corral, "/a"));
}

TEST(purges_that_redis_has_yet_to_take_are_sent_by_the_new_process) {
    origin_answers(.headers = CACHEABLE);
    Relay *link = relay_start(redis_start(""));
    Instance *other = fleet_of(1, "")[0];
    Instance *corral = instance_with(.redis = link->url, .conf = "[server]\ndrain_timeout = 0");
    assert_body(get(other, "/a"), "1:");
    link->state = LINK_CUT;
    AWAIT(metric(corral, "redis_up") == 0);
    assert_status(admin(corral, "/purge", PURGE_A), 202);
    hand_over(corral);
    link->state = LINK_UP;
    AWAIT(strcmp(get(other, "/a").body, "1:") != 0);
}

TEST(a_frozen_old_process_holds_up_purges_only_for_a_while_and_is_no_longer_believed) {
    Instance *corral = start_kind(0);
    get(corral, "/b");
    Wire *write = open_write(corral, "/b");
    pid_t old = instance_hand_over(corral);
    suspend(old);
    purge_everywhere(corral, NULL, PURGE_A);
    assert_has(instance_log(corral), "the old process is gone or stuck");
    ck_assert(!is_hit(corral, "/b"));
    kill(old, SIGCONT);
    finish_write(write);
    ck_assert_int_eq(reap(old, 0), 0);
}

static atomic_bool has_purged;

static void *purge_one_by_one(void *corral) {
    for (int i = 0; i < 300; i++, scratch_reset()) {
        purge_everywhere(corral, NULL, format("{\"urls\": [\"/%d\"]}", i));
        usleep(1000); /* spreads them over the steps of a handover */
    }
    has_purged = true;
    return NULL;
}

TEST(no_purge_is_lost_while_the_cache_is_being_copied) {
    Instance *corral = start_kind(0);
    origin_answers(.headers = CACHEABLE, .size = 100000);
    for (int i = 0; i <= 300; i++)
        get(corral, format("/%d", i));
    in_background(purge_one_by_one, corral);
    while (!has_purged)
        hand_over(corral);
    ck_assert(is_hit(corral, "/300"));
    for (int i = 0; i < 300; i++)
        REQUIRE(!is_hit(corral, format("/%d", i)), "the purge of /%d was lost", i);
}

static void install(const char *script) {
    run("rm -f corral");
    write_file("corral", format("#!/bin/sh\n%s\n", script));
    run("chmod +x corral");
}

static void assert_refused(const Instance *corral, const char *cause) {
    Run upgrade = run("%s upgrade %d", binary_path(), corral->pid);
    ck_assert_int_eq(upgrade.status, 1);
    assert_has(upgrade.output, cause);
    assert_has(instance_log(corral), cause);
    ck_assert_int_eq(metric(corral, "reload_failed"), 1);
    assert_body(get(corral, "/a"), "1:");
}

TEST(a_connection_that_libcurl_opened_ends_with_the_old_process) {
    int port = reserve_port();
    int listener = listen_on(port);
    Instance *corral = instance_start(
        format("[auth shop]\njwks_url = http://127.0.0.1:%d/keys\ntimeout = 1m", port));
    Wire *publisher = origin_accept(listener);
    assert_has(wire_read_head(publisher).head, "GET /keys ");
    hand_over(corral);
    AWAIT(recv(publisher->fd, &(char){0}, 1, MSG_DONTWAIT) == 0);
}

TEST(a_bad_binary_or_conf_leaves_the_old_process_serving_and_is_named) {
    origin_answers(.headers = CACHEABLE);
    run("ln -s %s corral", binary_path());
    Instance *corral = instance_with(.binary = "./corral", .conf = SNAPSHOT);
    get(corral, "/a");
    instance_set_conf(corral, "ttl = soon");
    assert_refused(corral, "ttl: expected a duration");
    instance_set_conf(corral, SNAPSHOT "[server]\naccess_log = missing/access");
    assert_refused(corral, "cannot open ");
    int descriptors = instance_descriptors(corral);
    install("exit 3");
    assert_refused(corral, "the new process exited with status 3");
    install("kill -KILL $$");
    assert_refused(corral, "the new process ended by signal 9");
    run("rm corral");
    assert_refused(corral, "cannot run ./corral: No such file");
    AWAIT(instance_descriptors(corral) <= descriptors);
    instance_set_conf(corral, SNAPSHOT);
    run("ln -s %s corral", binary_path());
    hand_over(corral);
    assert_body(get(corral, "/a"), "1:");
}

TEST(sigterm_calls_off_a_handover_and_a_second_order_waits_its_turn) {
    run("ln -s %s corral", binary_path());
    Instance *corral = instance_with(.binary = "./corral");
    install("exec sleep 600");
    kill(corral->pid, SIGUSR2);
    AWAIT(strstr(instance_log(corral), "to take over"));
    assert_has(run("%s upgrade %d", binary_path(), corral->pid).output, "a handover is under way");
    assert_body(get(corral, "/"), "1:");
    instance_stop(corral);
    assert_has(instance_log(corral), "this process was told to stop");
}

TEST(a_handover_changes_workers_and_listeners) {
    static const int workers[] = {1, 5, 2};
    const char *tls = "tls_certificate = a.test.pem\ntls_key = a.test.key";
    make_certificate("a.test");
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("[server]\nworkers = 3");
    for (size_t i = 0; i < COUNT(workers); i++) {
        instance_set_conf(corral, format("[server]\nworkers = %d\nlisten_tls = unix:%d.sock\n%s",
                                         workers[i], i > 0, tls));
        hand_over(corral);
        assert_has(instance_log(corral), format("with %d worker", workers[i]));
        for (int client = 0; client < 30; client++)
            assert_body(get(corral, "/"), "1:");
        assert_status(admin(corral, "/readyz", NULL), 200);
        ck_assert_str_eq(run("ls *.sock").output, format("%d.sock\n", i > 0));
    }
    instance_stop(corral);
    ck_assert_int_ne(access("1.sock", F_OK), 0);
}

TEST(a_port_that_moves_to_another_address_is_said_to_need_a_restart) {
    origin_answers(.headers = CACHEABLE);
    int port = reserve_port();
    const char *conf = "[server]\ntls_certificate = a.test.pem\ntls_key = a.test.key\nlisten_tls =";
    make_certificate("a.test");
    Instance *corral = instance_start(format("%s 127.0.0.1:%d", conf, port));
    instance_set_conf(corral, format("%s :%d", conf, port));
    assert_refused(corral, "stop corral and start it again");
}

TEST(systemd_is_told_of_the_new_main_process_and_of_no_stop) {
    struct sockaddr_un address = {AF_UNIX, "notify"};
    Wire *wire = wire_of(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    ck_assert_int_eq(bind(wire->fd, (struct sockaddr *)&address, sizeof address), 0);
    Instance *corral = instance_with(.prelude = "export NOTIFY_SOCKET=notify");
    hand_over(corral);
    instance_reload(corral, "");
    const char *states[] = {"READY=1", format("MAINPID=%d\nREADY=1", corral->pid), "RELOADING=1"};
    for (size_t i = 0; i < COUNT(states); i++)
        assert_has(string_of(wire_take(wire, SIZE_MAX)), states[i]);
}

/* This process adopts orphans, as systemd does. */
TEST(under_systemd_the_new_process_is_its_child_from_the_start) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_with(.prelude = "export NOTIFY_SOCKET=notify");
    instance_set_conf(corral, "ttl = soon");
    assert_refused(corral, "ttl: expected a duration");
    instance_set_conf(corral, "");
    Wire *write = open_write(corral, "/b");
    pid_t old = instance_hand_over(corral);
    assert_has(read_file(format("/proc/%d/status", corral->pid)), format("PPid:\t%d\n", getpid()));
    finish_write(write);
    ck_assert_int_eq(reap(old, 0), 0);
    assert_body(get(corral, "/a"), "1:");
}

TEST_EACH(a_socket_from_systemd_serves_and_is_handed_on, 2) {
    origin_answers(.headers = CACHEABLE);
    int port = reserve_port();
    int fd = listen_on(port);
    ck_assert_int_eq(dup2(fd, 99), 99);
    Instance *corral = instance_with(
            .port = which ? port : 0,
            .binary =
                format("bash -c 'export LISTEN_PID=$$ LISTEN_FDS=1; exec %s \"$@\" 3<&99 99<&-' -",
                       binary_path()));
    assert_body(get(&(Instance){.port = port}, "/"), "1:");
    hand_over(corral);
    assert_body(get(&(Instance){.port = port}, "/"), "1:");
    assert_body(get(corral, "/"), "1:");
}
