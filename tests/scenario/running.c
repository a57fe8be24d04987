/* Flags, reloads, stopping, logs and the admin listener. */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

#include <jansson.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/un.h>

TEST(a_bad_conf_names_file_line_and_cause) {
    write_file("bad.conf", "[upstream a]\nurl = http://127.0.0.1:1\n[route /]\ntll = 1m\n");
    Run checked = run("%s -t -c bad.conf", binary_path());
    ck_assert_int_eq(checked.status, 1);
    assert_has(checked.output,
               "bad.conf:4: unknown setting \"tll\" in [route]; did you mean \"ttl\"?");
    assert_has(run("%s", binary_path()).output, "--upstream");
    assert_has(run("%s --upstream http://a --ttl 5", binary_path()).output, "--ttl: ");
    ck_assert_int_eq(run("%s --nonsense", binary_path()).status, 2);
}

TEST(the_settings_in_force_print_without_secrets_and_read_back) {
    Run printed = run("%s -T -c %s/proxy.conf.example --ttl 90s --redis redis://:hunter2@localhost",
                      binary_path(), project);
    assert_has(printed.output, "ttl = 90s");
    assert_lacks(printed.output, "hunter2");
    write_file("printed.conf", printed.output);
    ck_assert_str_eq(run("%s -T -c printed.conf", binary_path()).output, printed.output);
}

TEST(a_port_in_use_is_an_error) {
    Run second = run("%s --upstream http://a --admin off --workers 2 --listen %d", binary_path(),
                     instance_start("")->port);
    ck_assert_int_eq(second.status, 1);
    assert_has(second.output, "Address already in use");
}

typedef struct {
    Instance *corral;
    atomic_bool must_stop, has_stopped;
} Load;

static void *keep_asking(void *context) {
    Load *load = context;
    Wire wire = *wire_open(load->corral->port);
    for (int i = 0; !load->must_stop; i++) {
        send_request(&wire, i % 4 ? "GET /" : "POST /write", "", NULL);
        Message answer = wire_read(&wire);
        assert_status(answer, 200);
        ck_assert(i % 4 == 0 || strcmp(answer.body, "1:") == 0);
        scratch_reset();
    }
    wire_close(&wire);
    load->has_stopped = true;
    return NULL;
}

TEST(a_hundred_reloads_under_load_fail_no_request_and_lose_no_entry) {
    origin_answers(.headers = CACHEABLE);
    Load *load = scratch(sizeof *load);
    load->corral = fleet_of(1, "")[0];
    get(load->corral, "/");
    in_background(keep_asking, load);
    for (int i = 0; i < 100; i++)
        instance_reload(load->corral,
                        format("ttl = %ds\n[route /%d]\nmax_concurrent = 1", i, i % 3));
    load->must_stop = true;
    AWAIT(load->has_stopped);
    ck_assert_int_eq(metric(load->corral, "reloads_total"), 100);
    assert_body(get(load->corral, "/"), "1:");
}

TEST(a_bad_reload_changes_nothing_and_a_restart_setting_is_named) {
    Instance *corral = instance_start("ttl = 1m");
    get(corral, "/");
    instance_reload(corral, "ttl = soon");
    assert_has(instance_log(corral), "ttl: expected a duration");
    instance_reload(corral, "bypass = on\n[server]\naccess_log = missing/access");
    ck_assert_int_eq(metric(corral, "reload_failed"), 1);
    assert_body(get(corral, "/"), "1:");
    instance_reload(corral, "ttl = 1m\n[cache]\nsnapshot = snapshot");
    ck_assert_int_eq(metric(corral, "reload_failed"), 0);
    assert_has(instance_log(corral), "only at a restart: [cache] snapshot");
}

TEST_EACH(an_entry_of_a_looser_policy_is_not_served_under_a_stricter_one, 3) {
    static const char *const confs[][2] = {
        {"ttl = 1m\nignore_cache_control = on", "ttl = 1m"},
        {"ttl = 1m", ""},
        {"ttl = 1m", "ttl = 1m\n[cache]\ncredential_headers = X-Who"},
    };
    origin_answers(.headers = which ? "" : "Cache-Control: private\r\n");
    Instance *corral = fleet_of(1, confs[which][0])[0];
    get_with(corral, "/", "X-Who: ann\r\n");
    assert_body(get(corral, "/"), "1:ann");
    instance_reload(corral, confs[which][1]);
    assert_body(get(corral, "/"), "2:");
}

TEST(sigterm_fails_readiness_finishes_requests_and_exits) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("");
    Wire *idle = begin_get(corral, "/idle");
    wire_read(idle);
    Herd herd = herd_gather(ALONE(corral), 5, "/", "");
    kill(corral->pid, SIGTERM);
    AWAIT(admin(corral, "/readyz", NULL).status == 503);
    ck_assert_int_eq((int)wire_take(idle, 1).size, 0);
    ck_assert(!wire_try(corral->port));
    Message last = herd_finish(herd)[4];
    assert_body(last, "2:");
    assert_has(last.head, "Connection: close");
    ck_assert_int_eq(reap(corral->pid, 0), 0);
    corral->pid = 0;
}

/* Case 0 has sent nothing yet, so the kernel still hides it. */
TEST_EACH(an_idle_connection_may_send_one_more_request_in_a_drain, 2) {
    Instance *corral = instance_start("");
    Wire *idle = which ? begin_get(corral, "/") : wire_open(corral->port);
    if (which)
        wire_read(idle);
    kill(corral->pid, SIGTERM);
    AWAIT(strstr(instance_log(corral), "draining"));
    send_request(idle, "POST /", "", "last");
    Message last = wire_finish(idle);
    assert_body(last, format("%d:last", which + 1));
    assert_has(last.head, "Connection: close");
    instance_await_exit(corral);
}

TEST(a_response_that_promised_keep_alive_before_a_drain_keeps_its_word) {
    origin_answers(.size = 1 << 20);
    Instance *corral = instance_start("");
    origin_hold(HOLD_BODY);
    Wire *wire = begin_get(corral, "/");
    Message first = wire_read_head(wire);
    kill(corral->pid, SIGTERM);
    AWAIT(strstr(instance_log(corral), "draining"));
    origin_release();
    wire_read_body(wire, &first);
    send_request(wire, "GET /next", "", NULL);
    assert_pattern(wire_finish(wire), 1 << 20);
    instance_await_exit(corral);
}

TEST(a_url_with_a_secret_stays_out_of_the_snapshot) {
    origin_answers(.headers = "Cache-Control: public, max-age=600\r\nVary: X-Who\r\n");
    Instance *corral = instance_start("[cache]\nsnapshot = snapshot");
    get(corral, "/a?page=1&access_token=hunter2");
    get(corral, "/a?page=1");
    assert_body(get(corral, "/a?page=1&access_token=hunter2"), "1:");
    instance_stop(corral);
    ck_assert_int_eq(run("grep -q hunter2 snapshot").status, 1);
    instance_resume(corral);
    assert_body(get(corral, "/a?page=1"), "2:");
}

TEST(shutdown_delay_fails_readiness_and_goes_on_serving) {
    Instance *corral = instance_start("[server]\nshutdown_delay = 1h");
    kill(corral->pid, SIGTERM);
    AWAIT(admin(corral, "/readyz", NULL).status == 503);
    assert_body(get(corral, "/"), "1:");
    assert_status(admin(corral, "/healthz", NULL), 200);
    ck_assert_int_eq(reap(corral->pid, SIGTERM), 1);
    corral->pid = 0;
}

TEST(the_reload_command_reports_what_the_instance_made_of_its_conf) {
    Instance *corral = instance_start("");
    instance_set_conf(corral, "[server]\naccess_log = missing/access");
    Run refused = run("%s reload %d", binary_path(), corral->pid);
    ck_assert_int_eq(refused.status, 1);
    assert_has(refused.output, "missing/access: No such file");
    instance_set_conf(corral, "[cache]\nsnapshot = snapshot");
    Run taken = run("%s reload %d", binary_path(), corral->pid);
    ck_assert_int_eq(taken.status, 0);
    ck_assert_str_eq(taken.output,
                     "these settings change only at a restart: [cache] snapshot\nreloaded\n");
    assert_has(run("%s reload %d", binary_path(), getpid()).output, "is not a running corral");
    ck_assert_int_eq(run("%s reload", binary_path()).status, 2);
}

TEST(a_second_sigterm_exits_at_once) {
    Instance *corral = instance_start("[server]\ndrain_timeout = 1h");
    herd_gather(ALONE(corral), 1, "/", "");
    kill(corral->pid, SIGTERM);
    AWAIT(admin(corral, "/readyz", NULL).status == 503);
    ck_assert_int_eq(reap(corral->pid, SIGTERM), 1);
    corral->pid = 0;
}

TEST(stopping_releases_leases) {
    origin_answers(.headers = CACHEABLE);
    Instance **fleet =
        fleet_of(2, "[server]\ndrain_timeout = 0\n[redis]\ntimeout = 5s\nlease = 10m");
    herd_gather(ALONE(fleet[0]), 1, "/", "");
    origin_hold(HOLD_NOTHING);
    Wire *waiter = begin_get(fleet[1], "/");
    AWAIT(metric(fleet[1], "leases_awaited_total") == 1);
    instance_stop(fleet[0]);
    assert_body(wire_finish(waiter), "2:");
}

TEST(systemd_is_told_of_each_state) {
    struct sockaddr_un address = {AF_UNIX, "notify"};
    Wire *wire = wire_of(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    ck_assert_int_eq(bind(wire->fd, (struct sockaddr *)&address, sizeof address), 0);
    Instance *corral = instance_with(.prelude = "export NOTIFY_SOCKET=notify");
    instance_reload(corral, "");
    instance_stop(corral);
    for (int i = 0; i < 4; i++)
        assert_has(string_of(wire_take(wire, SIZE_MAX)),
                   ((const char *[]){"READY=1", "RELOADING=1", "READY=1", "STOPPING=1"}[i]));
}

TEST(the_access_log_is_json_keeps_text_as_text_and_reopens) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("[server]\naccess_log = access");
    get_with(corral, "/a\"b?api_key=hunter2", "User-Agent: \"},\xff\\\r\n");
    AWAIT(*read_file("access"));
    json_t *line = json_loads(read_file("access"), 0, NULL);
    ck_assert_str_eq(json_string_value(json_object_get(line, "target")), "/a\"b?api_key=***");
    ck_assert_str_eq(json_string_value(json_object_get(line, "outcome")), "miss");
    ck_assert_str_eq(json_string_value(json_object_get(line, "request_id")),
                     header(origin_saw(), "X-Request-Id"));
    ck_assert(json_real_value(json_object_get(line, "wait_ms")) > 0);
    json_decref(line);

    run("mv access access.1");
    kill(corral->pid, SIGUSR1);
    AWAIT(strstr(instance_log(corral), "reopened"));
    get(corral, "/second");
    AWAIT(strstr(read_file("access"), "/second"));
    instance_reload(corral, "[server]\naccess_log = access\naccess_log_format = combined");
    get(corral, "/second");
    instance_stop(corral);
    assert_has(read_file("access"), "\"GET /second HTTP/1.1\" 200 2 \"-\" \"-\" outcome=hit");
}

TEST(a_log_that_nobody_reads_blocks_no_worker) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_with(.conf = "[server]\naccess_log = pipe",
                                     .prelude = "mkfifo pipe; exec 3<>pipe");
    const char *agent = format("User-Agent: %s\r\n", repeated("a", 60000));
    while (!metric(corral, "access_log_dropped_bytes_total"))
        assert_body(get_with(corral, "/", agent), "1:");
}

static Message call_admin(const Instance *corral, const char *line, const char *headers) {
    return ask(&(Instance){.port = corral->admin}, line, headers,
               line[0] == 'P' ? "{\"all\": true}" : NULL);
}

#define JSON "Content-Type: application/json\r\n"

TEST(a_web_page_cannot_use_the_admin_listener) {
    Instance *corral = instance_start("");
    assert_status(call_admin(corral, "POST /purge", "Content-Type: text/plain\r\n"), 415);
    assert_status(call_admin(corral, "POST /purge", JSON "Origin: http://evil.test\r\n"), 403);
    assert_status(call_admin(corral, "POST /purge", JSON "Origin: null\r\n"), 403);
    assert_status(call_admin(corral, "POST /purge", "Host: rebound.test\r\n" JSON), 403);
    assert_status(call_admin(corral, "GET /status", "Host: rebound.test\r\n"), 403);
    assert_status(call_admin(corral, "POST /purge", JSON "X-Forwarded-For: 192.0.2.1\r\n"), 403);
    assert_status(call_admin(corral, "OPTIONS /purge", ""), 405);
    assert_status(call_admin(corral, "GET /purge", ""), 405);
    ck_assert_int_eq(metric(corral, "purges_total"), 0);
    assert_status(call_admin(corral, "POST /purge", JSON "Origin: http://localhost\r\n"), 200);
}

TEST(off_loopback_all_but_metrics_and_health_need_the_token) {
    Instance exposed = {.admin = reserve_port()};
    write_file("exposed.conf", "[admin]\ntoken = sesame");
    pid_t pid = spawn(
        "exposed.log",
        format("exec %s -c exposed.conf --upstream http://127.0.0.1:1 --listen %d --admin :%d",
               binary_path(), reserve_port(), exposed.admin));
    AWAIT(strstr(read_file("exposed.log"), "is ready"));
    static const char *const lines[] = {"GET /", "GET /status", "GET /explain?url=/", "GET /warm",
                                        "POST /purge"};
    for (size_t i = 0; i < COUNT(lines); i++) {
        assert_status(call_admin(&exposed, lines[i], JSON), 401);
        assert_status(call_admin(&exposed, lines[i], JSON "Authorization: Bearer wrong\r\n"), 401);
        assert_status(call_admin(&exposed, lines[i], JSON "Authorization: Bearer sesame\r\n"), 200);
    }
    assert_status(call_admin(&exposed, "GET /metrics", ""), 200);
    assert_status(call_admin(&exposed, "GET /readyz", ""), 200);
    ck_assert_str_eq(
        run("%s purge -c exposed.conf --admin :%d --all", binary_path(), exposed.admin).output,
        "purged\n");
    ck_assert_int_eq(reap(pid, SIGTERM), 0);
}

TEST(metrics_count_by_route_and_never_name_a_url) {
    Instance *corral = instance_start("ttl = 1m\n[route /a\"b]\nbypass = on");
    get(corral, "/private-name");
    get(corral, "/private-name");
    get(corral, "/a\"b");
    AWAIT(metric(corral, "request_duration_seconds_count") == 3);
    ck_assert_int_eq(metric(corral, "requests_total{route=\"/\",outcome=\"hit\"}"), 1);
    ck_assert_int_eq(metric(corral, "requests_total{route=\"/a\\\"b\",outcome=\"pass\"}"), 1);
    ck_assert_int_eq(metric(corral, "not_stored_total{reason=\"bypass\",route=\"/a\\\"b\"}"), 1);
    ck_assert_int_eq(metric(corral, "upstream_requests_total"), 2);
    assert_lacks(admin(corral, "/metrics", NULL).body, "private-name");
}

TEST(the_hottest_key_is_not_just_the_one_that_leads_each_burst) {
    Instance *corral = instance_start("ttl = 1m");
    Wire *wire = wire_open(corral->port);
    for (int burst = 0; burst < 200; burst++) {
        for (int i = 0; i < 10; i++)
            send_request(wire, i ? "GET /many" : "GET /first", "", NULL);
        for (int i = 0; i < 10; i++)
            wire_read(wire);
        usleep(1500); /* the gap between bursts is the input here */
    }
    assert_has(admin(corral, "/status", NULL).body, "\"hottest\":[{\"url\":\"/many\"");
}
