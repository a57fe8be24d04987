#include "unit/fixtures.h"

static char *printed_or_errors(const char *conf) {
    Buffer out = {0};
    Config *config = config_parse(&(ConfigSource){.file = "x.conf"}, text_of(conf), &out);
    if (config)
        config_print(config, &out);
    char *text = string_of(buffer_text(&out));
    config_release(config);
    buffer_free(&out);
    return text;
}

TEST(a_key_in_the_query_of_a_url_that_corral_calls_is_not_printed) {
    char *printed =
        printed_or_errors("[upstream a]\nurl = http://a\nhealth_path = /up?key=hunter2\n"
                          "[auth b]\njwks_url = http://b/keys?apikey=hunter2\n"
                          "[auth c]\ncheck_url = http://c/me?key=hunter2\n"
                          "[auth d]\ncheck_url = http://d/me\n");
    assert_has(printed, "health_path = /up?***\n");
    assert_has(printed, "jwks_url = http://b/keys?***\n");
    assert_has(printed, "check_url = http://c/me?***\n");
    assert_has(printed, "check_url = http://d/me\n");
}

TEST(the_way_a_file_is_saved_or_typed_changes_nothing) {
    const char *const spellings[] = {
        "\xef\xbb\xbf[upstream a]\r\nurl = http://a\r\n[route /b/]\r\nttl = 90s\r\n",
        "  [ Upstream A ]\n\tURL=http://a\n\n [route /b/] ; here\n  TTL = 1m 30s # there",
        "[upstream \"a\"]\rurl = \"http://a\"\r[route /b/]\rttl = '1.5 minutes'",
        format("# %s\n[route /%%62/]\nttl = 90000ms\n[upstream a]\nurl = http://a",
               repeated("long ", 9000)),
    };
    const char *clean = printed_or_errors("[upstream a]\nurl = http://a\n[route /b/]\nttl = 90s\n");
    assert_has(clean, "ttl = 90s");
    for (size_t i = 0; i < COUNT(spellings); i++)
        ck_assert_str_eq(printed_or_errors(spellings[i]), clean);
}

#define WITH_AUTH "auth = a\n[auth a]\nsecret = s\n"

TEST(settings_that_suit_each_other_are_no_mistake) {
    config_with("[defaults]\non_write_purge = /b\n[route GET /a]");
    Config *config = config_with("auth = a\nshare_by = all\nkeep_cookies = session\n[auth a]\n"
                                 "check_url = http://c/");
    ck_assert_ptr_null(cache_request_to_warm(config, TEXT("/"), TEXT("")));
}

TEST(each_mistake_is_named_with_its_line) {
    static const char *const mistakes[][2] = {
        {"[route /]\nttl = 10", "x.conf:4: ttl: expected a duration with a unit"},
        {"[cache]\nmemory = 256", "x.conf:4: memory: expected a size with a unit"},
        {"[cache]\nmemory = 1KB", "x.conf:4: memory must be at least 1MB"},
        {"[cache]\nttl = 1m", "x.conf:4: \"ttl\" belongs in [route]"},
        {"[cahce]", "x.conf:3: unknown section [cahce]; did you mean [cache]?"},
        {"[route /]\nttl = 1m\nttl = 2m", "x.conf:5: \"ttl\" is already set on line 4"},
        {"[route /api/*/a]", "x.conf:3: \"*\" may only be a route's last segment"},
        {"[route /users/:id]", "x.conf:3: a placeholder is written in braces"},
        {"[route /]\nset_request_header = Host: $host",
         "x.conf:4: set_request_header: expected plain text"},
        {"[upstream b]\nurl = http://localhost:8080",
         "x.conf:4: the upstream localhost:8080 is where corral itself"},
        {"[server]\nlisten = :81\n[upstream b]\nurl = http://127.0.0.1:81",
         "x.conf:6: the upstream"},
        {"[route /]\nupstream = b", "x.conf:4: there is no [upstream b]"},
        {"[route /]\nauth = shap\n[auth shop]\nsecret = s",
         "x.conf:4: there is no [auth shap]; did"},
        {"[route /]\nauth = shop\n[auth shop]\nsecret = s", "x.conf:4: auth needs share_by"},
        {"[route /]\nshare_by = *\n" WITH_AUTH, "x.conf:4: share_by takes whole names"},
        {"[route /]\nkeep_warm = /\nshare_by = all\n" WITH_AUTH, "x.conf:4: keep_warm has no use"},
        {"[route /]\nset_request_header = Authorization: key\nshare_by = all\n" WITH_AUTH,
         "x.conf:4: this takes away the credential"},
        {"[route /]\nkeep_cookies = a\nshare_by = all\n" WITH_AUTH "credential_cookies = b",
         "x.conf:4: this drops the cookie \"b\""},
        {"[route GET /a]\non_write_purge = /b", "x.conf:4: on_write_purge has no use"},
        {"[route /]\nshare_by = sub", "x.conf:4: share_by has no use without auth"},
        {"[route /a/{id}]\n[route /a/{name}/]",
         "x.conf:4: [route /a/{name}/] ties with [route /a/{id}] on line 3"},
        {"[route GET /a]\n[route PUT, HEAD /a]", "x.conf:4: [route PUT,HEAD /a] ties with"},
        {"[route /a/{id}.json]", "x.conf:3: a placeholder is a whole segment"},
        {"[route /a/{id}/{id}]", "x.conf:3: two placeholders"},
        {"[route GTE /a]", "x.conf:3: \"GTE\" is not a method"},
        {"[route /a/{id}]\ntags = a-{name}",
         "x.conf:4: tags: [route /a/{id}] has no placeholder {name}"},
        {"[defaults]\non_write_purge = /a/{id}",
         "x.conf:4: on_write_purge: [defaults] has no path"},
        {"[route /a/{id}]\non_write_purge = /a/{id",
         "x.conf:4: on_write_purge: a \"{\" is never closed"},
        {"[route /]\non_write_purge = /a/*/b", "x.conf:4: on_write_purge: \"*\" may only end"},
        {"[route /]\nstatus_ttl = 302:1m", "x.conf:4: status_ttl: expected items such as"},
        {"[route /]\nstatus_ttl = 403=1m", "x.conf:4: status_ttl: a 403 answers one request"},
        {"[defaults]\nmax_ttl = 1s\n[route /]\nmin_ttl = 1m", "x.conf:6: min_ttl is longer"},
        {"[default]", "x.conf:3: unknown section [default]; did you mean [defaults]?"},
        {"[route /]\nmethods = GET, DELETE", "x.conf:4: methods: only"},
        {"[route /]\nttl = \u201c1m\u201d", "x.conf:4: the value has typographic quotes"},
        {"\033[32m# a comment", "x.conf:3: the line has a terminal's colour codes"},
        {"[admin]\ntoken = ${CORRAL_UNSET}", "x.conf:4: the environment variable CORRAL_UNSET"},
        {"[server]\nlisten = 99999", "x.conf:4: listen: expected an address"},
        {"[server]\nlisten_tls = 8443", "x.conf:4: listen_tls needs a tls_certificate"},
        {"[redis]\nurl = localhost:6379", "x.conf:4: the Redis url must start with"},
        {"[redis]\nurl = redis://far.test", "x.conf:4: a loopback or unix upstream"},
    };
    for (size_t i = 0; i < COUNT(mistakes); i++)
        assert_has(
            printed_or_errors(format("[upstream a]\nurl = http://localhost\n%s", mistakes[i][0])),
            mistakes[i][1]);
}

TEST(routes_and_addresses_have_a_largest_number) {
    Buffer conf = {0};
    buffer_format(&conf, "[upstream a]\nurl = %s\n", repeated("http://a ", 64));
    for (int i = 0; i < 10000; i++)
        buffer_format(&conf, "[route /%d]\n", i);
    assert_has(printed_or_errors(buffer_string(&conf)), "[route /9999]");
    assert_has(printed_or_errors(format("%s[route /more]", conf.at)), "more than 10000");
    assert_has(printed_or_errors(format("[upstream a]\nurl = %s", repeated("http://a ", 65))),
               "at most 64");
    buffer_free(&conf);
}

TEST(redis_urls_give_their_parts) {
    const RedisConfig *redis =
        &config_with("[redis]\nurl = rediss+sentinel://me:p@ss#@one,[::1]:9/main/3?prefix=shop")
             ->redis;
    ck_assert(redis->secure && redis->mode == REDIS_SENTINEL && redis->database == 3);
    assert_text(redis->user, "me");
    assert_text(redis->password, "p@ss#");
    assert_text(redis->seeds.items[0], "one:26379");
    assert_text(redis->seeds.items[1], "[::1]:9");
    assert_text(redis->master, "main");
    assert_text(redis->prefix, "shop");
}

TEST(a_mistake_in_defaults_is_named_once) {
    const char *errors = printed_or_errors(
        "[upstream a]\nurl = http://a\n[defaults]\nupstream = b\n[route /a]\n[route /b]");
    ck_assert_int_eq(count_of(errors, "x.conf:4: there is no [upstream b]"), 1);
}

TEST(routes_inherit_what_they_do_not_set_and_the_printed_conf_says_so) {
    const char *conf = "[upstream a]\nurl = http://a\n"
                       "[route get , put Shop.test/a/{id}/*]\nttl = 5s\ndrop_query = off\n"
                       "on_write_purge = /b?ids=1,2, /c?*,d\n[route /b{$}]\nkeep_query = off\n"
                       "[defaults]\nttl = 1m\ndrop_query = utm_*\nkeep_warm = /\n";
    const char *printed = printed_or_errors(conf);
    const char *first = strstr(printed, "[route /b{$}]");
    const char *second = strstr(printed, "[route GET,PUT shop.test/a/{id}/*]");
    assert_has(printed, "[defaults]\nttl = 1m\ndrop_query = utm_*\nkeep_warm = /\n\n");
    assert_has(first, "# from [defaults]: ttl = 1m\n");
    assert_has(first, "# from [defaults]: drop_query = utm_*\nkeep_query = off\n");
    assert_lacks(first, "keep_warm");
    assert_has(second, "\nttl = 5s\n");
    assert_has(second, "on_write_purge = /b?ids=1,2, /c?*, d\n");
    assert_lacks(second, "from [defaults]");
    const Config *config = config_with(format("[route /]\n%s", strstr(printed, "[defaults]")));
    ck_assert(config->defaults->ttl == MINUTE && config->routes[1]->keep_query.count == 1);
    ck_assert(!config->routes[2]->drop_query.count && config->routes[2]->on_write_purge.count == 3);
}
