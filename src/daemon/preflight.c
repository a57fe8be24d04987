#include "daemon/preflight.h"

#include "auth/auth.h"
#include "base/thread.h"
#include "config/settings.h"
#include "daemon/system.h"
#include "net/tls.h"
#include "refresh/warm.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { WARM_FILE_SIZE_MAX = 32 << 20, BASE_MEGABYTES = 40, OVERHEAD_PERCENT = 15 };

CgroupLimits preflight_limits(void) {
    return cgroup_limits("/proc/self");
}

/* Half leaves room for connections. A small limit needs more than that for the process itself. */
void preflight_fit_memory(CacheConfig *cache, CgroupLimits limits) {
    int64_t limit = limits.memory / MEGABYTE;
    int64_t fitting = MIN(limit / 2, (limit - BASE_MEGABYTES) * 100 / (100 + OVERHEAD_PERCENT));
    if (cache->has_default_memory)
        cache->memory = MIN(cache->memory, MAX(1, fitting) * MEGABYTE);
}

void preflight_check_memory(const CacheConfig *cache, CgroupLimits limits, Buffer *warning) {
    long long megabytes = cache->memory / MEGABYTE;
    long long needed = megabytes * (100 + OVERHEAD_PERCENT) / 100 + BASE_MEGABYTES;
    if (needed > limits.memory / MEGABYTE)
        buffer_format(warning,
                      "memory = %lldMB needs about %lldMB in all, but the cgroup allows %lldMB, so "
                      "the kernel may kill corral as the cache fills; lower [cache] memory",
                      megabytes, needed, (long long)(limits.memory / MEGABYTE));
}

/* The kernel would kill the largest process, which is the one that is serving. */
bool preflight_check_handover(size_t processes, CgroupLimits limits, Buffer *errors) {
    size_t size = system_resident_bytes();
    if (size <= (size_t)limits.memory / processes)
        return true;
    buffer_format(errors,
                  "%zu processes of %zuMB each do not fit in the cgroup's %lldMB; raise its limit, "
                  "or stop corral and start it again\n",
                  processes, size >> 20, (long long)(limits.memory / MEGABYTE));
    return false;
}

size_t preflight_workers(const ServerConfig *server, CgroupLimits limits) {
    return server->workers ? (size_t)server->workers
                           : MIN(MIN(system_cpu_count(), (size_t)limits.cpus), WORKERS_MAX);
}

Config *preflight_load(const ConfigSource *source, Buffer *errors) {
    Config *config = config_load(source, errors);
    if (config)
        preflight_fit_memory(&config->cache, preflight_limits());
    return config;
}

bool preflight_read_warm_file(const Config *config, Buffer *lines, Buffer *errors) {
    const char *path = config->cache.warm_file.at;
    long long line;
    if (path && !buffer_add_file(lines, path, WARM_FILE_SIZE_MAX))
        buffer_format(errors, "%s: %s\n", path, strerror(errno));
    else if (text_has(buffer_text(lines), '\0'))
        buffer_format(errors, "%s: the file is UTF-16 or binary; save it as UTF-8\n", path);
    else if ((line = warmer_check(config, buffer_text(lines))))
        buffer_format(errors, "%s:%lld: this is not a URL that a route caches\n", path, line);
    else
        return true;
    return false;
}

/* It is no error, since systemd makes a service's folders as it starts. */
static void warn_of_missing_folder(const char *setting, Text path) {
    const char *slash = path.size ? memrchr(path.at, '/', path.size) : NULL;
    Buffer folder = {0};
    buffer_add(&folder, slash ? text_first(path, (size_t)(slash - path.at) + 1) : TEXT("."));
    if (access(buffer_string(&folder), F_OK) != 0)
        fprintf(stderr, "warning: %s: corral cannot start until the folder %s exists\n", setting,
                buffer_string(&folder));
    buffer_free(&folder);
}

bool preflight_check(const Config *config) {
    Buffer urls = {0};
    Buffer text = {0};
    warn_of_missing_folder("snapshot", config->cache.snapshot);
    warn_of_missing_folder("access_log", config->server.access_log);
    preflight_check_memory(&config->cache, preflight_limits(), &text);
    if (text.size)
        fprintf(stderr, "warning: %s\n", buffer_string(&text));
    buffer_clear(&text);
    Tls *tls = preflight_read_warm_file(config, &urls, &text) && auth_check_config(config, &text)
                   ? tls_new(&config->server, &text)
                   : NULL;
    bool is_good = tls != NULL;
    fputs(buffer_string(&text), stderr);
    tls_free(tls);
    buffer_free(&text);
    buffer_free(&urls);
    return is_good;
}
