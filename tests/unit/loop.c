#include "test.h"

#include "base/loop.h"

enum { RUNS_MAX = 1000 };

static struct {
    Loop *loop;
    Task task;
    int runs;
} busy;

static void post_again(void *unused) {
    ck_assert_int_lt(++busy.runs, RUNS_MAX);
    task_post(&busy.task);
}

static void quit(void *unused) {
    loop_quit(busy.loop);
}

static void start(void *timer) {
    timer_set(timer, 0);
    task_post(&busy.task);
}

TEST(a_task_that_keeps_posting_itself_starves_nothing) {
    static Timer timer;
    static Task first;
    busy.loop = loop_new();
    task_init(&busy.task, busy.loop, post_again, NULL);
    timer_init(&timer, busy.loop, quit, NULL);
    task_init(&first, busy.loop, start, &timer);
    task_post(&first);
    loop_run(busy.loop);
    ck_assert_int_gt(busy.runs, 0);
}
