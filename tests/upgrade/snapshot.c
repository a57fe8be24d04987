/* What an operator of the previous release has on disk: conf files and a snapshot. */
#include "test.h"

#include "harness/instance.h"
#include "upgrade/previous.h"

/* Its example confs, each with a request that it caches. */
static const struct {
    const char *file, *target, *headers;
} confs[] = {
    {"proxy.conf.example", "/a?b=1", ""},
    {"conf/catalogue.conf", "/products/7?b=2&a=1&utm_source=x", "Cookie: a=1\r\n"},
    {"conf/per-user.conf", "/api/me", "Authorization: Bearer ann\r\n"},
    {"conf/graphql.conf", "/graphql?query=%7Ba%7D", ""},
    {"conf/third-party.conf", "/rates/eur?b=2&a=1", ""},
};

TEST_EACH(its_confs_load_and_its_snapshot_gives_hits, COUNT(confs)) {
    const char *target = confs[which].target;
    const char *conf =
        read_file(format("%s/build/previous/46b5e35/%s", project, confs[which].file));
    ck_assert(*conf);
    setenv("RATES_API_KEY", "key", 1);
    write_file("as-it-was.conf", conf);
    ck_assert_str_eq(run("%s -t -c as-it-was.conf", binary_path()).output,
                     "the configuration is good\n");

    origin_answers(.headers = CACHEABLE);
    Instance *corral = instance_with(.binary = previous_binary(),
                                     .conf = format("%s\n[cache]\nsnapshot = snapshot", conf));
    char *body = get_with(corral, target, confs[which].headers).body;
    instance_stop(corral);
    corral->binary = binary_path();
    instance_resume(corral);
    Message answer = get_with(corral, target, confs[which].headers);
    assert_body(answer, body);
    assert_cache_status(answer, "; hit");
}

TEST(purges_in_its_journal_still_hold) {
    origin_answers(.headers = CACHEABLE);
    Instance *corral =
        instance_with(.binary = previous_binary(), .conf = "[cache]\nsnapshot = snapshot");
    get(corral, "/kept");
    get(corral, "/url");
    get(corral, "/prefix/1");
    instance_stop(corral);
    instance_resume(corral);
    purge_everywhere(corral, NULL, "{\"urls\": [\"/url\"], \"prefixes\": [\"/prefix/\"]}");
    instance_kill(corral);
    corral->binary = binary_path();
    instance_resume(corral);
    assert_body(get(corral, "/kept"), "1:");
    assert_body(get(corral, "/url"), "4:");
    assert_body(get(corral, "/prefix/1"), "5:");
}

TEST(a_handover_back_to_it_is_refused_and_harms_nothing) {
    run("ln -s %s corral", binary_path());
    Instance *corral = instance_with(.binary = "./corral");
    run("ln -sf %s corral", previous_binary());
    ck_assert_int_eq(instance_hand_over(corral), 0);
    assert_body(get(corral, "/"), "1:");
}
