/* What a conf needs of the machine: memory, CPUs, files and folders. For the main thread. */
#pragma once

#include "config/config.h"
#include "daemon/cgroup.h"

/* Loads the conf, and fits its default `memory` to the cgroup. NULL after adding to `errors`. */
Config *preflight_load(const ConfigSource *source, Buffer *errors);
void preflight_fit_memory(CacheConfig *cache, CgroupLimits limits);
/* Adds a sentence if the process would outgrow its limit once the cache is full. */
void preflight_check_memory(const CacheConfig *cache, CgroupLimits limits, Buffer *warning);
/* False, after adding a line to `errors`, unless that many processes of this one's size fit. */
bool preflight_check_handover(size_t processes, CgroupLimits limits, Buffer *errors);
size_t preflight_workers(const ServerConfig *server, CgroupLimits limits);
CgroupLimits preflight_limits(void);

/* False after adding a line to `errors`. */
bool preflight_read_warm_file(const Config *config, Buffer *lines, Buffer *errors);
/* For -t: checks what only a start would otherwise find, such as certificates, and prints what is
 * wrong. It binds and writes nothing. */
bool preflight_check(const Config *config);
