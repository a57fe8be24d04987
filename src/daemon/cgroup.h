/* The limits that a container or a systemd unit puts on this process. */
#pragma once

#include <stdint.h>

/* INT64_MAX is no limit. */
typedef struct {
    int64_t cpus, memory;
} CgroupLimits;

/* The tightest limits of the process's group and of those above it, under cgroup v1 or v2.
 * `process` is its folder in /proc. */
CgroupLimits cgroup_limits(const char *process);
