#include "daemon/predecessor.h"

#include "base/log.h"
#include "daemon/handover.h"
#include "daemon/system.h"
#include "persist/snapshot.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int sockets[HANDOVER_SOCKET_COUNT] = {-1};
static pid_t predecessor;

static int take_descriptor(Text word) {
    int64_t fd;
    bool is_open =
        text_to_number(word, &fd) && fd <= INT32_MAX && fcntl((int)fd, F_SETFD, FD_CLOEXEC) == 0;
    return is_open ? (int)fd : -1;
}

/* libcurl opens its sockets without close-on-exec, so the old process's come along unlisted. Each
 * listed descriptor has that flag by now. Files stay, since the conf may name one as /dev/fd/N. */
static void close_stray_sockets(void) {
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (const struct dirent *item; (item = readdir(folder));) {
        int64_t fd;
        struct stat status;
        if (text_to_number(text_of(item->d_name), &fd) && fd > STDERR_FILENO &&
            fcntl((int)fd, F_GETFD) == 0 && fstat((int)fd, &status) == 0 &&
            S_ISSOCK(status.st_mode))
            close((int)fd);
    }
    closedir(folder);
}

bool predecessor_find(Listeners *listeners) {
    Text rest = text_of(getenv(HANDOVER_VARIABLE));
    for (size_t i = 0; i < HANDOVER_SOCKET_COUNT; i++)
        sockets[i] = take_descriptor(text_cut(&rest, ' '));
    while (rest.size) {
        Text word = text_cut(&rest, ' ');
        bool is_systemds = text_starts(word, TEXT("s"));
        listeners_inherit(listeners, take_descriptor(text_after(word, is_systemds)), is_systemds);
    }
    unsetenv(HANDOVER_VARIABLE);
    if (sockets[HANDOVER_STEPS] < 0)
        return false;
    close_stray_sockets();
    predecessor = getppid();
    system_become_systemds_child();
    return true;
}

static bool say(HandoverStep step, Text text) {
    BUFFER_ON_STACK(packet, HANDOVER_PACKET_SIZE_MAX);
    buffer_add_char(&packet, (char)step);
    buffer_add(&packet, text_first(text, HANDOVER_PACKET_SIZE_MAX - 1));
    return sockets[HANDOVER_STEPS] >= 0 &&
           send(sockets[HANDOVER_STEPS], packet.at, packet.size, MSG_NOSIGNAL) > 0;
}

bool predecessor_take_cache(Relay *relay, Cache *cache, const Config *config, Buffer *errors) {
    RelayLink link = {.in = sockets[HANDOVER_PURGES_DOWN], .out = sockets[HANDOVER_PURGES_UP]};
    BUFFER_ON_STACK(pid, 24);
    buffer_add_number(&pid, getpid());
    FILE *stream = relay_attach(relay, PREDECESSOR, link) && say(STEP_LINKED, buffer_text(&pid))
                       ? fdopen(sockets[HANDOVER_CACHE], "r")
                       : NULL;
    SnapshotResult result =
        stream ? snapshot_receive(cache, stream) : (SnapshotResult){.fault = strerror(errno)};
    if (stream)
        fclose(stream);
    if (result.fault) {
        buffer_format(errors, "cannot take over the cache: %s\n", result.fault);
        return false;
    }
    log_info("took over %zu entries from process %d", result.entries, (int)predecessor);
    ledger_advance(cache->ledger, result.position);
    /* The fleet that this process leaves goes on purging. */
    if (result.position.epoch && !config->redis.url.size)
        ledger_doubt(cache->ledger, 0);
    return true;
}

bool predecessor_dismiss(Relay *relay) {
    char step = 0;
    relay_depend_on(relay, PREDECESSOR);
    if (say(STEP_READY, TEXT("")))
        while (recv(sockets[HANDOVER_STEPS], &step, 1, 0) < 0 && errno == EINTR)
            continue;
    close(sockets[HANDOVER_STEPS]);
    sockets[HANDOVER_STEPS] = -1;
    return step == STEP_GO;
}

bool predecessor_report_failure(Text lines) {
    return say(STEP_FAILED, lines);
}
