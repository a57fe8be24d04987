/* explain, list, tail and the status page's data. */
#include "harness/instance.h"
#include "harness/tokens.h"
#include "test.h"

static char *command(const Instance *corral, const char *words) {
    return run("%s %s --admin %d", binary_path(), words, corral->admin).output;
}

static char *id_in(const char *json) {
    assert_has(json, "\"id\":\"");
    return format("%.28s", strstr(json, "\"id\":\"") + 6);
}

TEST(explain_names_the_route_the_credential_and_what_picks_a_variant) {
    origin_answers(.headers = CACHEABLE "Vary: Accept-Language\r\n");
    Instance *corral =
        instance_start("[route GET /a/{id}]\n[route PUT /a/{id}]\non_write_purge = /list");
    get_with(corral, "/a/1", "Accept-Language: fr\r\n");
    const char *other = command(corral, "explain --json /a/1");
    assert_has(other, "\"route\": \"GET /a/{id}\"");
    assert_has(other, "\"vary\": \"accept-language\"");
    assert_has(other, "\"stored\": false");
    const char *personal =
        command(corral, "explain --json -H 'Accept-Language: fr' -H 'Cookie: cart=sesame' /a/1");
    assert_has(personal, "\"credential\": \"cart\"");
    assert_has(personal, "\"reason\": \"credentials\"");
    assert_lacks(personal, "sesame");
    assert_has(command(corral, "explain --json -X PUT /a/1"), "\"on_write_purge\": [\"/list\"]");
    assert_has(command(corral, "explain -X 'P T' /a/1"), "method must be");
}

TEST(explain_takes_a_body) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("methods = GET, POST");
    ask(corral, "POST /search", "", "boots");
    assert_has(command(corral, "explain -d boots /search"), "fresh");
    assert_lacks(command(corral, "explain -d spurs /search"), "fresh");
    assert_has(command(corral, "explain -H 'Content-Type: application/json' "
                               "-d '{\"query\":\"mutation {a}\"}' /search"),
               "not-a-query");
}

TEST(explain_gives_the_verdict_of_auth) {
    Instance *corral =
        instance_start("auth = id\nshare_by = team\nttl = 1m\n[auth id]\nsecret = " TOKEN_SECRET);
    const char *tokens[3];
    for (int i = 0; i < 3; i++)
        tokens[i] = bearer_of(
            format("{'sub':'%d','team':1,'exp':%.0f}", i, seconds_from_now(i < 2 ? HOUR : -HOUR)));
    get_with(corral, "/a", tokens[0]);
    const char *answers[3];
    for (int i = 1; i < 3; i++)
        answers[i] = command(
            corral, format("explain --json -H '%.*s' /a", (int)strlen(tokens[i]) - 2, tokens[i]));
    assert_has(answers[1], "\"stored\": true, \"auth\": \"id\", \"auth_verdict\": \"passed\"");
    assert_has(answers[2], "\"reason\": \"auth-expired\"");
    assert_has(command(corral, "explain /a"), "auth-missing");
}

TEST(list_pages_through_entries_and_masks_secrets) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_start("[route /b/{id}]\ntags = b-{id}");
    for (int i = 0; i < 600; i++)
        get(corral, format("/a/%d", i));
    get(corral, "/b/1?password=sesame");
    get(corral, "/b/2");
    assert_lacks(admin(corral, "/list", "{}").body, "\"next\":null");
    ck_assert_int_eq(count_of(command(corral, "list --prefix /a/"), " /a/"), 600);
    const char *tagged = command(corral, "list --tag b-1");
    assert_has(tagged, "/b/1?password=***  tags: b-1\n");
    ck_assert_int_eq(count_of(tagged, "\n"), 2);
    purge_everywhere(corral, NULL, "{\"prefixes\":[\"/a/\"]}");
    ck_assert_int_eq(count_of(command(corral, "list --json"), "\"url\""), 2);
    assert_status(admin(corral, "/list", "{\"cursor\":\"x\"}"), 400);
    assert_status(admin(corral, "/list", "{\"prefixes\":\"/\"}"), 400);
}

TEST_EACH(a_listed_key_is_purged_by_its_id_however_it_is_shown, 3) {
    const char *targets[] = {"/a?access_token=sesame", format("/%s", repeated("long", 200)),
                             "/host"};
    origin_answers(.headers = "Cache-Control: public, max-age=600\r\n");
    Instance *corral = instance_start("[route /host]\npass_host = on");
    get(corral, targets[which]);
    assert_body(get(corral, targets[which]), "1:");
    const char *status = admin(corral, "/status", NULL).body;
    assert_lacks(status, "sesame");
    purge_everywhere(corral, NULL, format("{\"ids\":[\"%s\"]}", id_in(status)));
    assert_body(get(corral, targets[which]), "2:");
    assert_status(admin(corral, "/purge", "{\"ids\":[\"12\"]}"), 400);
}

TEST(tail_shows_the_requests_that_pass_its_filter) {
    Instance *corral = instance_start("ttl = 1m\n[route /a/live]\nbypass = on");
    pid_t tail = spawn("tail.log", format("exec %s tail --admin %d --path /a --outcome hit,pass",
                                          binary_path(), corral->admin));
    AWAIT((get(corral, "/a/1"), strstr(read_file("tail.log"), "hit")));
    get(corral, "/b");
    get(corral, "/b");
    get(corral, "/a/new");
    get(corral, "/a/live?token=sesame");
    AWAIT(strstr(read_file("tail.log"), "bypass             GET /a/live?token=***\n"));
    assert_lacks(read_file("tail.log"), "/b");
    assert_lacks(read_file("tail.log"), "/a/new");
    assert_has(command(corral, "tail --reason nonsense"), "there is no reason \"nonsense\"");
    instance_stop(corral);
    ck_assert_int_eq(reap(tail, 0), 1);
    assert_has(read_file("tail.log"), "corral has stopped");
}

static Wire *open_tail(const Instance *corral, int *status) {
    Wire *wire = wire_open(corral->admin);
    wire_send(wire, "POST /tail HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
                    "Content-Length: 2\r\n\r\n{}");
    *status = wire_read_head(wire).status;
    return wire;
}

TEST(readers_of_the_tail_are_few_and_hold_up_no_request) {
    Instance *corral = instance_start("ttl = 1m");
    Wire *readers[5];
    int status;
    for (int i = 0; i < 5; i++) {
        readers[i] = open_tail(corral, &status);
        ck_assert_int_eq(status, i < 4 ? 200 : 429);
    }
    Wire *client = wire_open(corral->port);
    const char *line = format("GET /%s", repeated("a", 12000));
    for (int i = 0; i < 300; i++) {
        send_request(client, line, "", NULL);
        assert_status(wire_read(client), 200);
    }
    for (int i = 0; i < 5; i++)
        wire_close(readers[i]);
    AWAIT((wire_close(open_tail(corral, &status)), status == 200));
}

TEST(the_status_has_routes_errors_and_a_refused_reload) {
    origin_answers(.status = 503);
    Instance *corral = instance_start("[route /busy]\nbypass = on");
    get(corral, "/");
    get(corral, "/busy");
    get(corral, "/busy");
    instance_reload(corral, "nonsense = 1");
    const char *status = admin(corral, "/status", NULL).body;
    assert_has(status, "\"reload_failed\":true,\"routes\":[{\"name\":\"/busy\"");
    assert_has(status, "\"top_reason\":{\"name\":\"bypass\",\"count\":2");
    assert_lacks(status, "\"recent_errors\":0");
}
