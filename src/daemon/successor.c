#include "daemon/successor.h"

#include "daemon/system.h"
#include "persist/snapshot.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { START_SECONDS_MAX = 60, LEAST_BYTES_PER_SECOND = 10 << 20 };

static void enter(Successor *successor, SuccessorState next) {
    assert(next == SUCCESSOR_ABSENT ? successor->state != SUCCESSOR_SERVING
                                    : next == successor->state + 1);
    successor->state = next;
}

static void close_sockets(int sockets[HANDOVER_SOCKET_COUNT]) {
    for (size_t i = 0; i < HANDOVER_SOCKET_COUNT; i++) {
        if (sockets[i] >= 0)
            close(sockets[i]);
        sockets[i] = -1;
    }
}

static void close_after_sending(void *successor) {
    close_sockets(((Successor *)successor)->sockets);
}

static void stop_talking(Successor *successor) {
    event_del(&successor->event);
    shutdown(successor->sockets[HANDOVER_CACHE], SHUT_RDWR);
    loop_call(successor->sender, close_after_sending, successor);
}

/* With no `faults`, the way that the process ended is the cause. */
static void fail(Successor *successor, Text faults) {
    int status = 0;
    kill(successor->pid, SIGKILL);
    kill(successor->child, SIGKILL);
    while (waitpid(successor->child, &status, 0) < 0 && errno == EINTR)
        continue;
    stop_talking(successor);
    relay_detach(successor->relay, SUCCESSOR);
    enter(successor, SUCCESSOR_ABSENT);
    BUFFER_ON_STACK(cause, 128);
    if (!status)
        buffer_add(&cause, TEXT("the new process ended before it was ready\n"));
    else if (WIFEXITED(status))
        buffer_format(&cause, "the new process exited with status %d\n", WEXITSTATUS(status));
    else
        buffer_format(&cause, "the new process ended by signal %d\n", WTERMSIG(status));
    successor->on_ended(successor->owner, faults.size ? faults : buffer_text(&cause));
}

void successor_cancel(Successor *successor, const char *fault) {
    fail(successor, text_of(fault));
}

/* A failure shows at the other end, as a snapshot that is cut short. */
static void send_cache(void *owner) {
    Successor *successor = owner;
    int fd = fcntl(successor->sockets[HANDOVER_CACHE], F_DUPFD_CLOEXEC, 0);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "w");
    if (stream) {
        snapshot_send(successor->cache, stream);
        fclose(stream);
    } else if (fd >= 0) {
        close(fd);
    }
    shutdown(successor->sockets[HANDOVER_CACHE], SHUT_WR);
}

/* The link comes first, so each purge is in the cache as sent, or follows it, or both. */
static void start_sending(Successor *successor, Text pid) {
    int64_t number;
    if (text_to_number(pid, &number) && number > 1 && number <= INT32_MAX)
        successor->pid = (pid_t)number;
    int *sockets = successor->sockets;
    RelayLink link = {.in = sockets[HANDOVER_PURGES_UP], .out = sockets[HANDOVER_PURGES_DOWN]};
    sockets[HANDOVER_PURGES_UP] = sockets[HANDOVER_PURGES_DOWN] = -1;
    enter(successor, SUCCESSOR_LOADING);
    Buffer backlog = {0};
    bool is_linked = relay_attach(successor->relay, SUCCESSOR, link);
    if (is_linked && successor->fleet)
        fleet_copy_backlog(successor->fleet, &backlog);
    relay_send_unlogged(successor->relay, buffer_text(&backlog));
    if (is_linked && !backlog.failed)
        task_post(&successor->sending);
    else
        fail(successor, TEXT("out of memory or threads\n"));
    buffer_free(&backlog);
}

static void give_way(Successor *successor) {
    relay_depend_on(successor->relay, SUCCESSOR);
    if (!relay_is_linked(successor->relay, SUCCESSOR) ||
        send(successor->sockets[HANDOVER_STEPS], &(char){STEP_GO}, 1, MSG_NOSIGNAL) != 1) {
        fail(successor, TEXT("the new process stopped answering\n"));
        return;
    }
    stop_talking(successor);
    waitpid(successor->child, NULL, WNOHANG);
    enter(successor, SUCCESSOR_SERVING);
    successor->on_ended(successor->owner, TEXT(""));
}

static void on_step(evutil_socket_t fd, short what, void *context) {
    Successor *successor = context;
    char packet[HANDOVER_PACKET_SIZE_MAX] = "";
    ssize_t size = what & EV_READ ? recv(fd, packet, sizeof packet, MSG_DONTWAIT) : 0;
    Text rest = text_after((Text){packet, (size_t)MAX(size, 0)}, 1);
    if (!(what & EV_READ))
        fail(successor, TEXT("the new process did not get ready in time\n"));
    else if (packet[0] == STEP_LINKED && successor->state == SUCCESSOR_STARTING)
        start_sending(successor, rest);
    else if (packet[0] == STEP_READY && successor->state == SUCCESSOR_LOADING)
        give_way(successor);
    else if (size >= 0 || errno != EAGAIN)
        fail(successor, rest);
}

typedef struct {
    posix_spawn_file_actions_t actions;
    Buffer variable;
} Bequest;

/* A descriptor that is duplicated onto itself stays open in the child alone. */
static void bequeath(void *context, int fd, bool is_systemds) {
    Bequest *bequest = context;
    buffer_format(&bequest->variable, "%s%d ", is_systemds ? "s" : "", fd);
    bequest->variable.failed |= posix_spawn_file_actions_adddup2(&bequest->actions, fd, fd) != 0;
}

/* Returns 0, or an errno. */
static int spawn(pid_t *pid, char **arguments, const int *sockets, const Listeners *listeners) {
    Bequest bequest = {0};
    posix_spawn_file_actions_init(&bequest.actions);
    buffer_add(&bequest.variable, TEXT(HANDOVER_VARIABLE "="));
    for (size_t i = 0; i < HANDOVER_SOCKET_COUNT; i++)
        bequeath(&bequest, sockets[i], false);
    listeners_each_socket(listeners, bequeath, &bequest);
    size_t count = 0;
    while (environ[count])
        count++;
    char **environment = calloc(count + 2, sizeof *environment);
    int error = ENOMEM;
    if (environment && *buffer_string(&bequest.variable)) {
        environment[0] = bequest.variable.at;
        memcpy(environment + 1, environ, count * sizeof *environment);
        error = posix_spawnp(pid, arguments[0], &bequest.actions, NULL, arguments, environment);
    }
    free(environment);
    buffer_free(&bequest.variable);
    posix_spawn_file_actions_destroy(&bequest.actions);
    return error;
}

static int open_sockets(int *ours, int *theirs) {
    int error = 0;
    for (size_t i = 0; i < HANDOVER_SOCKET_COUNT; i++) {
        int pair[2] = {-1, -1};
        int type = i == HANDOVER_STEPS ? SOCK_SEQPACKET : SOCK_STREAM;
        if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, pair) != 0)
            error = errno;
        ours[i] = pair[0];
        theirs[i] = pair[1];
    }
    return error;
}

bool successor_start(Successor *successor, char **arguments, const Listeners *listeners,
                     Buffer *errors) {
    int theirs[HANDOVER_SOCKET_COUNT];
    int error = open_sockets(successor->sockets, theirs);
    if (!successor->sender && !(successor->sender = system_start_loop("corral-handover")))
        error = EAGAIN;
    if (!error)
        error = spawn(&successor->child, arguments, theirs, listeners);
    close_sockets(theirs);
    if (error) {
        close_sockets(successor->sockets);
        buffer_format(errors, "cannot run %s: %s\n", arguments[0], strerror(error));
        return false;
    }
    successor->pid = successor->child;
    task_init(&successor->sending, successor->sender, send_cache, successor);
    event_assign(&successor->event, loop_events(successor->loop),
                 successor->sockets[HANDOVER_STEPS], EV_READ | EV_PERSIST, on_step, successor);
    time_t patience = START_SECONDS_MAX + (time_t)(counted_total() / LEAST_BYTES_PER_SECOND);
    enter(successor, SUCCESSOR_STARTING);
    if (event_add(&successor->event, &(struct timeval){.tv_sec = patience}) != 0)
        event_active(&successor->event, EV_TIMEOUT, 0);
    return true;
}
