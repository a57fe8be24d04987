#include "base/loop.h"

#include "base/thread.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { ROUNDS_MAX = 16, OWED_RINGS_MAX = 64 };

struct Loop {
    struct event_base *events;
    struct event doorbell;
    int doorbell_fd;
    pthread_t thread;
    pthread_mutex_t lock;
    List tasks;
    bool rung;
    unsigned rounds; /* of tasks in a row, with no look at the sockets in between */
    bool is_batched;
    Loop *owed_rings[OWED_RINGS_MAX];
    size_t owed_count;
};

static _Thread_local Loop *current;

/* It takes over the loop's lock. */
static void ring(Loop *loop) {
    bool is_needless = loop->rung || list_is_empty(&loop->tasks);
    loop->rung |= !is_needless;
    pthread_mutex_unlock(&loop->lock);
    if (is_needless)
        return;
    /* An active event runs before the next poll, so tasks that post tasks could starve all else. */
    if (loop == current && loop->rounds < ROUNDS_MAX)
        event_active(&loop->doorbell, EV_TIMEOUT, 0);
    else
        eventfd_write(loop->doorbell_fd, 1);
}

static void ring_others(Loop *loop) {
    while (loop->owed_count) {
        Loop *other = loop->owed_rings[--loop->owed_count];
        pthread_mutex_lock(&other->lock);
        ring(other);
    }
}

static void run_tasks(evutil_socket_t fd, short what, void *context) {
    Loop *loop = context;
    eventfd_t rings;
    if (what & EV_READ)
        eventfd_read(fd, &rings);

    /* Tasks posted from here on wait for the next round. */
    List batch;
    list_init(&batch);
    pthread_mutex_lock(&loop->lock);
    list_move_all(&batch, &loop->tasks);
    loop->rung = false;
    for (List *link; (link = list_take(&batch));) {
        Task task = *OWNER_OF(link, Task, link);
        pthread_mutex_unlock(&loop->lock);
        task.action(task.owner);
        pthread_mutex_lock(&loop->lock);
    }
    loop->rounds = loop->rung && loop->rounds < ROUNDS_MAX ? loop->rounds + 1 : 0;
    pthread_mutex_unlock(&loop->lock);
    if (loop->owed_count && (!loop->rounds || !event_pending(&loop->doorbell, EV_TIMEOUT, NULL)))
        ring_others(loop);
}

static struct event_base *events_new(void) {
    struct event_config *config = event_config_new();
    if (!config)
        return NULL;
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *events = event_base_new_with_config(config);
    event_config_free(config);
    return events;
}

Loop *loop_new(void) {
    Loop *loop = calloc(1, sizeof *loop);
    if (!loop)
        return NULL;
    loop->events = events_new();
    loop->doorbell_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (!loop->events || loop->doorbell_fd < 0) {
        free(loop);
        return NULL;
    }
    pthread_mutex_init(&loop->lock, NULL);
    list_init(&loop->tasks);
    event_assign(&loop->doorbell, loop->events, loop->doorbell_fd, EV_READ | EV_PERSIST, run_tasks,
                 loop);
    event_add(&loop->doorbell, NULL);
    return loop;
}

void loop_batch_wakes(Loop *loop) {
    loop->is_batched = true;
}

struct event_base *loop_events(Loop *loop) {
    return loop->events;
}

void loop_run(Loop *loop) {
    current = loop;
    event_base_dispatch(loop->events);
    ring_others(loop);
    current = NULL;
}

void loop_quit(Loop *loop) {
    event_base_loopbreak(loop->events);
}

static void *run_thread(void *loop) {
    thread_register();
    loop_run(loop);
    return NULL;
}

bool loop_start(Loop *loop, const char *name) {
    if (pthread_create(&loop->thread, NULL, run_thread, loop) != 0)
        return false;
    pthread_setname_np(loop->thread, name);
    return true;
}

static void quit_action(void *loop) {
    loop_quit(loop);
}

void loop_stop(Loop *loop) {
    loop_call(loop, quit_action, loop);
    pthread_join(loop->thread, NULL);
}

static void post(Task *task, bool rings) {
    Loop *loop = task->loop;
    pthread_mutex_lock(&loop->lock);
    if (!list_is_linked(&task->link))
        list_append(&loop->tasks, &task->link);
    if (rings)
        ring(loop);
    else
        pthread_mutex_unlock(&loop->lock);
}

typedef struct {
    Action action;
    void *owner;
    sem_t done;
} Call;

static void run_call(void *context) {
    Call *call = context;
    call->action(call->owner);
    sem_post(&call->done);
}

void loop_call(Loop *loop, Action action, void *owner) {
    Call call = {.action = action, .owner = owner};
    Task task;
    sem_init(&call.done, 0, 0);
    task_init(&task, loop, run_call, &call);
    post(&task, true);
    while (sem_wait(&call.done) != 0)
        continue;
    sem_destroy(&call.done);
}

/* False if it must be rung now. */
static bool ring_later(Loop *loop) {
    if (!current || loop == current || !(loop->is_batched || current->is_batched))
        return false;
    for (size_t i = 0; i < current->owed_count; i++)
        if (current->owed_rings[i] == loop)
            return true;
    if (current->owed_count == OWED_RINGS_MAX)
        return false;
    current->owed_rings[current->owed_count++] = loop;
    event_active(&current->doorbell, EV_TIMEOUT, 0);
    return true;
}

void task_post(Task *task) {
    post(task, !ring_later(task->loop));
}

void task_cancel(Task *task) {
    pthread_mutex_lock(&task->loop->lock);
    list_remove(&task->link);
    pthread_mutex_unlock(&task->loop->lock);
}

static void on_timer(evutil_socket_t fd, short what, void *context) {
    Timer *timer = context;
    timer->action(timer->owner);
}

void timer_init(Timer *timer, Loop *loop, Action action, void *owner) {
    timer->action = action;
    timer->owner = owner;
    evtimer_assign(&timer->event, loop->events, on_timer, timer);
}

void timer_set(Timer *timer, Time delay) {
    if (delay < 0)
        delay = 0;
    struct timeval interval = {.tv_sec = delay / SECOND, .tv_usec = delay % SECOND};
    evtimer_add(&timer->event, &interval);
}

void timer_cancel(Timer *timer) {
    evtimer_del(&timer->event);
}

bool timer_is_set(const Timer *timer) {
    return evtimer_pending(&timer->event, NULL);
}
