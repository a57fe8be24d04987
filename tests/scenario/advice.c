/* `corral advise` against the real binary. What it concludes is tested in unit/advice.c. */
#include "harness/instance.h"
#include "harness/tokens.h"
#include "test.h"

enum { USERS = 12 };

static bool shop(Exchange *exchange, Reply *reply) {
    const char *credential = header(exchange->request, "Authorization");
    if (strcmp(exchange->target, "/whoami") == 0)
        reply->headers = format("X-User: %s\r\n", credential + strlen("Opaque "));
    reply->body =
        strcmp(exchange->target, "/me") == 0 ? credential : repeated(exchange->target, 40);
    return true;
}

static const char *state_of(const Instance *corral) {
    return admin(corral, "/advice", NULL).body;
}

TEST_EACH(advised_routes_load_and_share_only_what_was_the_same_for_all, 2) {
    const char *conf =
        which ? format("[auth id]\ncheck_url = http://127.0.0.1:%d/whoami\n", origin_port())
              : "[auth id]\nsecret = " TOKEN_SECRET "\n";
    const char *users[USERS];
    for (int i = 0; i < USERS; i++)
        users[i] =
            which ? format("Authorization: Opaque sesame%d\r\n", i)
                  : bearer_of(format("{'sub':'sesame%d','exp':%.0f}", i, seconds_from_now(HOUR)));
    origin_answers(.script = shop);
    Instance *corral = instance_start(conf);
    pid_t advise = spawn("progress.log", format("exec %s advise --for 1h --admin %d >advice.conf",
                                                binary_path(), corral->admin));
    AWAIT(strstr(read_file("progress.log"), "watched"));
    assert_status(admin(corral, "/advice", "{\"for\":\"1m\"}"), 409);
    /* The shortest ttl needs a watch of three seconds. */
    Time end = clock_now() + 3 * SECOND;
    for (int round = 0; round < 200 || clock_now() < end; round++) {
        int i = round % USERS;
        get_with(corral, format("/items/%d", round % 5), users[i]);
        get_with(corral, "/me", users[i]);
    }
    ck_assert_int_eq(reap(advise, SIGINT), 0);
    const char *advice = read_file("advice.conf");
    assert_has(advice, "because it was stopped");
    assert_has(advice, "[route GET /items/{id}]\nauth = id\nshare_by = all\n");
    assert_has(advice, which ? "/me{$}]\nauth = id\nshare_by = x-user\n"
                             : "/me{$}]\nauth = id\nshare_by = sub\n");
    assert_lacks(state_of(corral), "sesame");
    assert_has(run("%s advise --last --json --admin %d", binary_path(), corral->admin).output,
               "\"pattern\": \"/items/{id}\"");

    instance_reload(corral, format("%s%s", conf, advice));
    ck_assert_int_eq(metric(corral, "reload_failed"), 0);
    AWAIT((get_with(corral, "/items/1", users[0]),
           strstr(header(get_with(corral, "/items/1", users[1]), "Cache-Status"), "hit")));
    ck_assert_str_ne(get_with(corral, "/me", users[0]).body,
                     get_with(corral, "/me", users[1]).body);

    /* It must stop cleanly while its thread has credentials to judge. */
    assert_status(admin(corral, "/advice", "{\"for\":\"1h\"}"), 202);
    for (int i = 0; i < USERS; i++)
        get_with(corral, "/other", users[i]);
    assert_status(admin(corral, "/advice", "{\"stop\":true}"), 202);
    instance_stop(corral);
}

TEST(a_watch_ends_by_itself_or_at_a_reload_and_bad_orders_start_none) {
    Instance *corral = instance_start("");
    assert_status(admin(corral, "/advice", "{\"for\":\"soon\"}"), 400);
    assert_status(admin(corral, "/advice", "{\"for\":\"2d\"}"), 400);
    assert_status(admin(corral, "/advice", "{\"four\":\"1m\"}"), 400);
    assert_has(run("%s advise --last --admin %d", binary_path(), corral->admin).output,
               "no watch yet");
    Run brief = run("%s advise --for 1s --admin %d", binary_path(), corral->admin);
    ck_assert_int_eq(brief.status, 0);
    assert_has(brief.output, "# In 1s, 0 requests reached the origin. No route is advised.");
    ck_assert_int_eq(
        run("%s advise --last --admin %d >/dev/full", binary_path(), corral->admin).status, 1);
    assert_status(admin(corral, "/advice", "{\"for\":\"1h\"}"), 202);
    assert_body(get(corral, "/"), "1:");
    instance_reload(corral, "ttl = 1m");
    AWAIT(strstr(state_of(corral), "because the conf was reloaded"));
    /* It must stop cleanly in the middle of one. */
    assert_status(admin(corral, "/advice", "{\"for\":\"1h\"}"), 202);
    assert_body(get(corral, "/"), "2:");
}
