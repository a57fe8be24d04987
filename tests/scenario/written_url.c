/* A URL that is written more often than it can be fetched, so that a purge overtakes every fetch.
 */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

static atomic_int reads, reads_allowed;

/* Each read tells its own number, and ends only when the test allows. */
static bool answer_in_turn(Exchange *exchange, Reply *reply) {
    if (strncmp(exchange->request.head, "GET ", 4) != 0)
        return true;
    int number = ++reads;
    reply->headers = format("%sX-Read: %d\r\n", reply->headers, number);
    AWAIT(reads_allowed >= number);
    return true;
}

static void assert_read(Wire *wire, const char *number) {
    Message answer = wire_finish(wire);
    assert_status(answer, 200);
    ck_assert(answer.is_whole);
    ck_assert_str_eq(header(answer, "X-Read"), number);
}

/* A reader gets the first fetch that began after it came, wherever that ran, and never an earlier
 * one that a purge has overtaken. */
TEST_EACH(readers_on_other_instances_do_not_starve, 4) {
    bool learns_of_loss = which & 1;
    origin_answers(.headers = CACHEABLE, .size = which & 2 ? 1 << 20 : 100,
                   .script = answer_in_turn);
    Instance **fleet =
        fleet_of(4, format("[redis]\ntimeout = 5s\nlease = %s", learns_of_loss ? "6s" : "1m"));
    AWAIT(fleet_metric(fleet, "redis_up") == 4);
    Wire *first = begin_get(fleet[0], "/");
    AWAIT(reads == 1);
    Wire *early = begin_get(fleet[1], "/");
    AWAIT(metric(fleet[1], "leases_awaited_total") == 1);

    /* If it looked again between the write and the next reader, the second fetch would be its own.
     */
    suspend(fleet[1]->pid);
    assert_status(ask(fleet[0], "DELETE /", "", NULL), 200);
    AWAIT(metric(fleet[2], "purges_total") > 0 && metric(fleet[3], "purges_total") > 0);
    Wire *second = begin_get(fleet[2], "/");
    AWAIT(reads == 2);
    kill(fleet[1]->pid, SIGCONT);
    Wire *late = begin_get(fleet[3], "/");
    AWAIT(metric(fleet[3], "leases_awaited_total") == 1);
    AWAIT(!learns_of_loss || metric(fleet[0], "leases_lost_total") == 1);
    reads_allowed = 1;
    assert_read(first, "1");
    assert_read(early, "1");

    reads_allowed = 2;
    assert_read(second, "2");
    assert_read(late, "2");
    ck_assert_int_eq(reads, 2);
}
