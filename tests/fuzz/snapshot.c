/* A snapshot file, and the same bytes as a journal of purges. */
#include "fuzz/common.h"

#include "persist/snapshot.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

void fuzz(Text input) {
    static Cache *cache;
    if (!cache)
        cache = cache_new(1 << 20);
    char path[64];
    int fd = memfd_create("snapshot", MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (write(fd, input.at, input.size) == (ssize_t)input.size) {
        SnapshotResult result = snapshot_load(cache, path, (Moment){DAY, 20000 * DAY});
        assert(!result.fault || !result.entries);
    }
    cache_purge(cache, text_first(input, 10 * (size_t)PURGE_SIZE), 0);
    for (Sweep sweep = {0}; cache_sweep(cache, &sweep, DAY);)
        continue;
    close(fd);
}
