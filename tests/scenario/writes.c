/* Writes that commit before, after or without their answer. */
#include "test.h"

#include "harness/instance.h"

static Instance *start_with_old_copy(const char *conf) {
    origin_answers(.headers = CACHEABLE, .body = "old");
    Instance *corral = instance_start(conf);
    get(corral, "/");
    return corral;
}

TEST(a_write_that_fails_may_have_committed) {
    Instance *corral = start_with_old_copy("");
    origin_answers(.status = 500);
    assert_status(ask(corral, "PUT /", "", "x"), 500);
    Message stale = get(corral, "/");
    assert_body(stale, "old");
    assert_cache_status(stale, "origin-error");
    origin_answers(.headers = CACHEABLE, .body = "new");
    AWAIT(strcmp(get(corral, "/").body, "new") == 0);
    assert_fetches(4);
}

TEST_EACH(a_write_is_purged_again_when_its_body_ends, 2) {
    Instance *corral = start_with_old_copy("");
    origin_answers(.body = "done", .is_chunked = which);
    origin_hold(HOLD_BODY);
    Wire *writer = begin(corral, "PUT /", "", "x");
    Message answer = wire_read_head(writer);
    origin_hold(HOLD_NOTHING);
    origin_answers(.headers = CACHEABLE, .body = "between");
    assert_body(get(corral, "/"), "between");
    origin_answers(.headers = CACHEABLE, .body = "new");
    origin_release();
    wire_read_body(writer, &answer);
    assert_body(answer, "done");
    assert_body(get(corral, "/"), "new");
}

static const Reply unknown_outcomes[] = {
    {.raw = ""}, {.status = 202}, {.status = 504}, {.size = 100, .is_cut = true}};

TEST_EACH(a_write_whose_outcome_is_unknown_is_purged_again_later, COUNT(unknown_outcomes) + 1) {
    bool times_out = which == COUNT(unknown_outcomes);
    Instance *corral =
        start_with_old_copy(times_out ? "[upstream default]\nfirst_byte_timeout = 2s" : "");
    if (times_out)
        origin_hold(HOLD_HEAD);
    else
        origin_set(unknown_outcomes[which]);
    ask(corral, "POST /", "", "x");
    origin_release();
    origin_answers(.headers = CACHEABLE, .body = "between");
    assert_body(get(corral, "/"), "between");
    origin_answers(.headers = CACHEABLE, .body = "new");
    AWAIT(strcmp(get(corral, "/").body, "new") == 0);
}

TEST(a_drain_waits_for_a_write_whose_client_has_gone) {
    origin_answers(.headers = CACHEABLE, .body = "old");
    Instance **fleet = fleet_of(2, "");
    get(fleet[1], "/");
    origin_hold(HOLD_HEAD);
    Wire *writer = begin(fleet[0], "PUT /", "", "x");
    AWAIT(origin_count() == 2);
    wire_reset(writer);
    AWAIT(metric(fleet[0], "client_connections ") == 0);
    kill(fleet[0]->pid, SIGTERM);
    AWAIT(strstr(instance_log(fleet[0]), "draining"));
    usleep(200 * 1000); /* an origin that must really be slow */
    assert_status(admin(fleet[0], "/readyz", NULL), 503);
    ck_assert_int_eq(metric(fleet[1], "purges_total"), 0);
    origin_release();
    ck_assert_int_eq(reap(fleet[0]->pid, 0), 0);
    fleet[0]->pid = 0;
    AWAIT(metric(fleet[1], "purges_total") >= 1);
    origin_answers(.headers = CACHEABLE, .body = "new");
    assert_body(get(fleet[1], "/"), "new");
}
