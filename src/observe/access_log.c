#include "observe/access_log.h"

#include "base/buffer.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/metrics.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { PENDING_SIZE_MAX = 16 << 20, NO_CHANGE = -2 };

struct AccessLog {
    Task task;
    int fd;
    Buffer writing;

    pthread_mutex_t lock;
    Buffer pending;
    int next_fd;
    bool is_busy;
};

static void write_out(AccessLog *log) {
    static _Atomic Time gate;
    Text rest = buffer_text(&log->writing);
    ssize_t size = 0;
    while (rest.size && log->fd >= 0 &&
           ((size = write(log->fd, rest.at, rest.size)) > 0 || errno == EINTR))
        rest = text_after(rest, (size_t)MAX(size, 0));
    metric_add(METRIC_LOG_DROPPED, (int64_t)rest.size);
    if (size < 0 && log_is_due(&gate))
        log_error("cannot write the access log: %s", strerror(errno));
    (log->writing.room > 16 * (size_t)ACCESS_LOG_BATCH_SIZE ? buffer_free
                                                            : buffer_clear)(&log->writing);
}

static void run(void *owner) {
    AccessLog *log = owner;
    pthread_mutex_lock(&log->lock);
    Buffer spare = log->writing;
    log->writing = log->pending;
    log->pending = spare;
    int next_fd = log->next_fd;
    log->next_fd = NO_CHANGE;
    pthread_mutex_unlock(&log->lock);
    /* Lines from before the log was turned off still go to the old file. */
    if (next_fd == -1)
        write_out(log);
    if (next_fd != NO_CHANGE) {
        if (log->fd >= 0)
            close(log->fd);
        log->fd = next_fd;
    }
    write_out(log);
    pthread_mutex_lock(&log->lock);
    log->is_busy = log->pending.size > 0;
    pthread_mutex_unlock(&log->lock);
}

AccessLog *access_log_new(void) {
    AccessLog *log = calloc(1, sizeof *log);
    Loop *loop = loop_new();
    if (!log || !loop || !loop_start(loop, "corral-log")) {
        free(log);
        return NULL;
    }
    *log = (AccessLog){.fd = -1, .next_fd = NO_CHANGE};
    pthread_mutex_init(&log->lock, NULL);
    task_init(&log->task, loop, run, log);
    return log;
}

static int open_file(Text path) {
    if (text_equal(path, TEXT("-")))
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    /* A pipe with no reader must fail, not hang; once it is open, the log's thread may block. */
    int fd = open(path.at, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0640);
    if (fd >= 0)
        fcntl(fd, F_SETFL, O_APPEND);
    return fd;
}

bool access_log_open(AccessLog *log, Text path) {
    int fd = path.size ? open_file(path) : -1;
    if (path.size && fd < 0)
        return false;
    pthread_mutex_lock(&log->lock);
    if (log->next_fd >= 0)
        close(log->next_fd);
    log->next_fd = fd;
    pthread_mutex_unlock(&log->lock);
    task_post(&log->task);
    return true;
}

void access_log_await(AccessLog *log) {
    bool is_busy = true;
    for (Time deadline = clock_now() + SECOND; is_busy && clock_now() < deadline; usleep(1000)) {
        pthread_mutex_lock(&log->lock);
        is_busy = log->is_busy;
        pthread_mutex_unlock(&log->lock);
    }
}

void access_log_add(AccessLog *log, Text lines) {
    if (!lines.size)
        return;
    pthread_mutex_lock(&log->lock);
    bool fits = log->pending.size + lines.size <= PENDING_SIZE_MAX &&
                buffer_reserve(&log->pending, lines.size);
    if (fits)
        buffer_add(&log->pending, lines);
    log->is_busy = true;
    pthread_mutex_unlock(&log->lock);
    metric_add(METRIC_LOG_DROPPED, fits ? 0 : (int64_t)lines.size);
    task_post(&log->task);
}
