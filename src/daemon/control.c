#include "daemon/control.h"

#include "base/log.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, ANSWER_SIZE_MAX = 16384, DONE = '+', REFUSED = '-' };

static const char usage[] =
    "Usage: corral reload PID\n"
    "       corral upgrade PID\n"
    "\n"
    "reload makes the running corral with that process id read its conf file again.\n"
    "upgrade makes it start its binary anew, and hand over its listeners and its cache.\n"
    "Both wait for the result. If it is a refusal, they say why and exit with 1.\n";

/* Containers that share a network also share these names, and each may have a process 1. */
static socklen_t name_socket(struct sockaddr_un *address, pid_t pid) {
    struct stat space = {0};
    stat("/proc/self/ns/pid", &space);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int size = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "corral/%llu/%d",
                        (unsigned long long)space.st_ino, (int)pid);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)size);
}

static struct ucred peer_of(int fd) {
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

void control_answer(int caller, bool is_done, Text lines) {
    if (caller == NO_CALLER)
        return;
    BUFFER_ON_STACK(answer, ANSWER_SIZE_MAX);
    buffer_add_char(&answer, is_done ? DONE : REFUSED);
    buffer_add(&answer, text_first(lines, ANSWER_SIZE_MAX - 1));
    send(caller, answer.at, answer.size, MSG_NOSIGNAL | MSG_DONTWAIT);
    close(caller);
}

static void on_order(evutil_socket_t caller, short what, void *context) {
    const Control *control = context;
    char order;
    if (recv(caller, &order, 1, MSG_DONTWAIT) == 1 &&
        (order == ORDER_RELOAD || order == ORDER_UPGRADE))
        control->on_order(control->owner, (ControlOrder)order, caller);
    else
        close(caller);
}

static void on_caller(evutil_socket_t fd, short what, void *context) {
    Control *control = context;
    int caller = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
    if (caller < 0)
        return;
    uid_t user = peer_of(caller).uid;
    if (user != 0 && user != geteuid())
        control_answer(caller, false, TEXT("only corral's own user and root may do this\n"));
    else if (event_base_once(event_get_base(&control->event), caller, EV_READ, on_order, control,
                             &(struct timeval){.tv_sec = 10}) != 0)
        close(caller);
}

void control_start(Control *control, Loop *loop) {
    struct sockaddr_un address;
    socklen_t size = name_socket(&address, getpid());
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    event_assign(&control->event, loop_events(loop), fd, EV_READ | EV_PERSIST, on_caller, control);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, 16) != 0 ||
        event_add(&control->event, NULL) != 0)
        log_warning("\"corral reload\" and \"corral upgrade\" cannot reach this process (%s); use "
                    "SIGHUP and SIGUSR2",
                    strerror(errno));
}

static int call(int fd, pid_t pid, ControlOrder order) {
    struct sockaddr_un address;
    socklen_t size = name_socket(&address, pid);
    if (connect(fd, (struct sockaddr *)&address, size) != 0 || peer_of(fd).pid != pid) {
        fprintf(stderr, "process %d is not a running corral, of version 0.2.0 or later\n",
                (int)pid);
        return EXIT_FAILURE;
    }
    char answer[ANSWER_SIZE_MAX];
    send(fd, &(char){(char)order}, 1, MSG_NOSIGNAL);
    ssize_t got = recv(fd, answer, sizeof answer, 0);
    /* A refusal that left the order unread comes behind a reset. */
    if (got < 0 && errno == ECONNRESET)
        got = recv(fd, answer, sizeof answer, 0);
    if (got <= 0) {
        fprintf(stderr, "process %d gave no answer\n", (int)pid);
        return EXIT_FAILURE;
    }
    fwrite(answer + 1, 1, (size_t)got - 1, answer[0] == DONE ? stdout : stderr);
    return answer[0] == DONE ? EXIT_SUCCESS : EXIT_FAILURE;
}

int control_run(int count, char **arguments) {
    Text word = text_of(count == 2 ? arguments[1] : "");
    int64_t pid;
    if (!text_to_number(word, &pid) || pid > INT32_MAX) {
        bool wants_help = text_like_any(word, "-h --help");
        fputs(usage, wants_help ? stdout : stderr);
        return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    bool is_reload = text_like(text_of(arguments[0]), TEXT("reload"));
    int status = call(fd, (pid_t)pid, is_reload ? ORDER_RELOAD : ORDER_UPGRADE);
    close(fd);
    return status;
}
