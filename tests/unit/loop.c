#include "test.h"

#include "base/loop.h"
#include "harness/support.h"

#include <stdatomic.h>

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

static atomic_int arrivals;

static void arrive(void *unused) {
    arrivals++;
}

static void repeat_until_arrival(void *task) {
    if (arrivals)
        loop_quit(busy.loop);
    else
        task_post(task);
}

static void post_both(void *tasks) {
    task_post((Task *)tasks);
    task_post((Task *)tasks + 1);
}

static void post_both_and_quit(void *tasks) {
    post_both(tasks);
    loop_quit(busy.loop);
}

TEST_EACH(a_batched_wake_comes_even_if_the_poster_is_never_idle_or_quits, 2) {
    static Task first, tasks[2];
    static Loop *other;
    other = loop_new();
    busy.loop = loop_new();
    loop_batch_wakes(other);
    ck_assert(loop_start(other, "other"));
    task_init(&tasks[0], other, arrive, NULL);
    task_init(&tasks[1], busy.loop, repeat_until_arrival, &tasks[1]);
    task_init(&first, busy.loop, which ? post_both_and_quit : post_both, tasks);
    task_post(&first);
    loop_run(busy.loop);
    AWAIT(arrivals == 1);
    loop_stop(other);
}
