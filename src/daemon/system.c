#include "daemon/system.h"

#include "base/arena.h"
#include "base/buffer.h"
#include "base/clock.h"

#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

void system_raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

void system_prepare(void) {
    system_raise_descriptor_limit();
    /* By default, malloc hands each stream's buffers back to the kernel and faults them in again.
     */
    mallopt(M_MMAP_THRESHOLD, 600 << 10);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

/* The file starts with "TOTAL RESIDENT FILE-BACKED", in pages. The arena counts as a file. */
size_t system_resident_bytes(void) {
    BUFFER_ON_STACK(file, 256);
    int64_t resident = 0;
    int64_t of_files = 0;
    buffer_add_file(&file, "/proc/self/statm", 256);
    Text rest = buffer_text(&file);
    text_cut(&rest, ' ');
    text_to_number(text_cut(&rest, ' '), &resident);
    text_to_number(text_cut(&rest, ' '), &of_files);
    buffer_free(&file);
    return (size_t)(MAX(0, resident - of_files) * sysconf(_SC_PAGESIZE)) + arena_total();
}

size_t system_cpu_count(void) {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
}

Loop *system_start_loop(const char *name) {
    Loop *loop = loop_new();
    return loop && loop_start(loop, name) ? loop : NULL;
}

void system_notify(const char *state) {
    Text path = text_of(getenv("NOTIFY_SOCKET"));
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = path.size && path.size < sizeof address.sun_path
                 ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)
                 : -1;
    if (fd < 0)
        return;
    memcpy(address.sun_path, path.at, path.size);
    if (path.at[0] == '@')
        address.sun_path[0] = '\0';
    BUFFER_ON_STACK(message, 128);
    buffer_format(&message, "%s\nMONOTONIC_USEC=%lld", state,
                  (long long)clock_read(CLOCK_MONOTONIC));
    sendto(fd, message.at, message.size, 0, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path.size));
    close(fd);
}

/* systemd waits only for a main process that is its own child. It would follow SIGTERM with SIGKILL
 * at once for any other, and it judges that when it is first told of the process. */
void system_become_systemds_child(void) {
    pid_t parent = getpid();
    if (!getenv("NOTIFY_SOCKET"))
        return;
    if (fork() > 0)
        _exit(EXIT_SUCCESS);
    while (getppid() == parent)
        usleep(1000);
}
