#include "daemon/saver.h"

#include "base/log.h"
#include "base/loop.h"
#include "base/metrics.h"
#include "persist/snapshot.h"

#include <errno.h>
#include <stdlib.h>

struct Saver {
    Cache *cache;
    const CacheConfig *config;
    Loop *loop;
    Timer timer;
};

static void save(void *owner) {
    Saver *saver = owner;
    const char *path = saver->config->snapshot.at;
    SnapshotResult result = snapshot_save(saver->cache, path, this_moment());
    if (result.fault)
        log_error("cannot save the snapshot %s: %s", path, result.fault);
    metric_add(result.fault ? METRIC_SNAPSHOT_FAILURES : METRIC_SNAPSHOTS, 1);
    timer_set(&saver->timer, saver->config->snapshot_interval);
}

static void load(Cache *cache, const Config *config, Text purges, bool has_every_purge) {
    const char *path = config->cache.snapshot.at;
    SnapshotResult result = snapshot_load(cache, path, this_moment());
    metric_add(METRIC_SNAPSHOT_FAILURES, result.fault != NULL);
    if (result.fault)
        log_warning("skipping the snapshot %s: %s", path, result.fault);
    if (!result.entries)
        return;
    log_info("loaded %zu entries from %s", result.entries, path);
    cache_replay(cache, purges);
    ledger_advance(cache->ledger, result.position);
    /* A fleet that this run has left went on purging. */
    if (!has_every_purge || (result.position.epoch && !config->redis.url.size)) {
        log_info("purges may have been missed, so each entry is revalidated before its first use");
        ledger_doubt(cache->ledger, 0);
    }
}

Saver *saver_start(Cache *cache, const Config *config, Buffer *errors) {
    const char *path = config->cache.snapshot.at;
    Buffer purges = {0};
    bool has_every_purge = false;
    Journal *journal = journal_open(path, &purges, &has_every_purge);
    if (journal)
        load(cache, config, buffer_text(&purges), has_every_purge);
    else
        buffer_format(errors, "cannot use the snapshot %s: %s\n", path,
                      errno == EWOULDBLOCK ? "another instance is using it" : strerror(errno));
    buffer_free(&purges);
    cache->journal = journal;
    Saver *saver = journal ? calloc(1, sizeof *saver) : NULL;
    if (saver && (saver->loop = loop_new())) {
        saver->cache = cache;
        saver->config = &config->cache;
        timer_init(&saver->timer, saver->loop, save, saver);
        timer_set(&saver->timer, config->cache.snapshot_interval);
        if (loop_start(saver->loop, "corral-snapshot"))
            return saver;
    }
    free(saver);
    return NULL;
}

void saver_stop(Saver *saver) {
    loop_stop(saver->loop);
    save(saver);
    journal_close(saver->cache->journal);
    saver->cache->journal = NULL;
}
