#include "harness/support.h"

#include "base/random.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

typedef struct Piece {
    struct Piece *next;
    alignas(max_align_t) char bytes[];
} Piece;

static _Thread_local Piece *pieces;
static char folder[] = "/tmp/corral-XXXXXX";
const char *project;

void *scratch(size_t size) {
    Piece *piece = calloc(1, sizeof *piece + size);
    if (!piece)
        abort();
    piece->next = pieces;
    pieces = piece;
    return piece->bytes;
}

void scratch_reset(void) {
    for (Piece *next; pieces; pieces = next) {
        next = pieces->next;
        free(pieces);
    }
}

char *string_of(Text text) {
    char *string = scratch(text.size + 1);
    char *cursor = string;
    text_place(&cursor, text);
    return string;
}

static char *take_string(Buffer *buffer) {
    char *string = string_of(buffer_text(buffer));
    buffer_free(buffer);
    return string;
}

#define FORMAT_INTO(buffer, pattern) \
    va_list arguments; \
    va_start(arguments, pattern); \
    buffer_format_list(buffer, pattern, arguments); \
    va_end(arguments)

char *format(const char *pattern, ...) {
    Buffer text = {0};
    FORMAT_INTO(&text, pattern);
    return take_string(&text);
}

char *repeated(const char *part, size_t count) {
    Buffer text = {0};
    while (count--)
        buffer_add(&text, text_of(part));
    return take_string(&text);
}

int64_t setting_from_environment(const char *name, int64_t fallback) {
    text_to_number(text_of(getenv(name)), &fallback);
    return fallback;
}

int random_below(int bound) {
    return (int)(random_number() % (uint64_t)bound);
}

void folder_enter(void) {
    project = getcwd(NULL, 0);
    REQUIRE(mkdtemp(folder) && chdir(folder) == 0, "cannot make a temporary folder");
}

void folder_remove(void) {
    run("rm -rf %s", folder);
}

void write_file(const char *path, const char *content) {
    FILE *file = fopen(path, "we");
    REQUIRE(file && fputs(content, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

char *read_file(const char *path) {
    Buffer content = {0};
    buffer_add_file(&content, path, SIZE_MAX);
    return take_string(&content);
}

int count_of(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text += strlen(part))
        count++;
    return count;
}

/* The socket stays bound. A server that sets SO_REUSEADDR can still listen on its port. */
int reserve_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(bind(fd, (struct sockaddr *)&address, size) == 0 &&
                getsockname(fd, (struct sockaddr *)&address, &size) == 0,
            "there is no free port");
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    return ntohs(address.sin_port);
}

pid_t spawn(const char *log, const char *command) {
    int output = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
        execl("/bin/sh", "sh", "-c", command, NULL);
        _exit(127);
    }
    close(output);
    REQUIRE(pid > 0, "cannot start %s", command);
    return pid;
}

int reap(pid_t pid, int signal) {
    int status = 0;
    REQUIRE(pid > 0, "it is not running");
    kill(pid, signal);
    REQUIRE(waitpid(pid, &status, 0) == pid, "process %d is not a child of this one", pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void suspend(pid_t pid) {
    kill(pid, SIGSTOP);
    waitpid(pid, NULL, WUNTRACED);
}

Run run(const char *pattern, ...) {
    Buffer command = {0};
    FORMAT_INTO(&command, pattern);
    unlink("command.out");
    int status = reap(spawn("command.out", take_string(&command)), 0);
    return (Run){status, read_file("command.out")};
}

void make_certificate(const char *name) {
    Run made =
        run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            "-subj /CN=%s -addext subjectAltName=DNS:%s,IP:127.0.0.1 -out %s.pem -keyout %s.key",
            name, name, name, name);
    REQUIRE(made.status == 0, "openssl: %s", made.output);
}

void in_background(void *(*action)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, 2 << 20);
    REQUIRE(pthread_create(&thread, &attributes, action, argument) == 0, "cannot start a thread");
    pthread_attr_destroy(&attributes);
}
