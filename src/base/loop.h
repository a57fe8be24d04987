/* An event loop that belongs to one thread. Other threads reach it only by posting a task. */
#pragma once

#include "base/clock.h"
#include "base/list.h"

#include <event2/event.h>
#include <event2/event_struct.h>

typedef struct Loop Loop;
typedef void (*Action)(void *owner);

Loop *loop_new(void);
/* Tasks between this loop and any other then wake their thread only at the end of the poster's
 * turn, since a thread that wakes for each one costs more than small tasks do. Call it first. */
void loop_batch_wakes(Loop *loop);
struct event_base *loop_events(Loop *loop);
/* Runs the loop on the calling thread until loop_quit, which must come from that thread. */
void loop_run(Loop *loop);
void loop_quit(Loop *loop);
/* Runs the loop on a new thread until loop_stop, which runs what was posted and then joins. */
bool loop_start(Loop *loop, const char *name);
void loop_stop(Loop *loop);
/* Runs `action` on a started loop, and waits for it. Only the main thread may wait on others. */
void loop_call(Loop *loop, Action action, void *owner);

/* Work for a loop, kept inside its owner so that posting cannot fail. */
typedef struct {
    List link;
    Loop *loop;
    Action action;
    void *owner;
} Task;

static inline void task_init(Task *task, Loop *loop, Action action, void *owner) {
    *task = (Task){.loop = loop, .action = action, .owner = owner};
}

/* From any thread. It never runs within the call, and runs once however often it was posted. */
void task_post(Task *task);
/* On the task's loop, once no other thread can post it. */
void task_cancel(Task *task);

/* Used on its loop's thread only. It may fire a few milliseconds early. */
typedef struct {
    struct event event;
    Action action;
    void *owner;
} Timer;

void timer_init(Timer *timer, Loop *loop, Action action, void *owner);
void timer_set(Timer *timer, Time delay);
void timer_cancel(Timer *timer);
bool timer_is_set(const Timer *timer);
