/* What every test may use: memory that needs no freeing, a folder, ports and processes. */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The program that links the harness says what a failure does. */
_Noreturn void harness_fail(const char *file, int line, const char *message);

#define REQUIRE(condition, ...) \
    ((condition) ? (void)0 : harness_fail(__FILE__, __LINE__, format(__VA_ARGS__)))

/* Only a broken test waits this long. */
#define PATIENCE (30 * SECOND)

/* A barrier: goes on once the condition holds. */
#define AWAIT(condition) \
    for (Time await_end = clock_now() + PATIENCE; !(condition); usleep(2000)) \
    REQUIRE(clock_now() < await_end, "it never came true: %s", #condition)

/* Zeroed, and valid until this thread calls scratch_reset. */
void *scratch(size_t size);
void scratch_reset(void);
char *format(const char *pattern, ...) PRINTF_LIKE(1);
char *string_of(Text text);
char *repeated(const char *part, size_t count);
int64_t setting_from_environment(const char *name, int64_t fallback);
/* From 0 up to, and not including, `bound`. */
int random_below(int bound);

/* Moves into a new temporary folder, where files then go. `project` is where it started. */
void folder_enter(void);
void folder_remove(void);
extern const char *project;
void write_file(const char *path, const char *content);
/* Empty if there is no such file. */
char *read_file(const char *path);
int count_of(const char *text, const char *part);

/* A loopback port that nothing else will be given, and on which nobody listens yet. */
int reserve_port(void);
/* Starts a shell command with its output in `log`. It dies with this process. */
pid_t spawn(const char *log, const char *command);
/* Sends a signal and waits for the end. Returns the exit status, or -1 after a fatal signal. */
int reap(pid_t pid, int signal);
/* Stops the process, and returns once it has stopped. */
void suspend(pid_t pid);

typedef struct {
    int status;
    char *output; /* with standard error */
} Run;

Run run(const char *pattern, ...) PRINTF_LIKE(1);
/* Writes NAME.pem and NAME.key, self-signed for the host `name` and for 127.0.0.1. */
void make_certificate(const char *name);
/* Runs a detached thread. */
void in_background(void *(*action)(void *), void *argument);
