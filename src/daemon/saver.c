#include "daemon/saver.h"

#include "base/log.h"
#include "base/loop.h"
#include "base/metrics.h"
#include "persist/snapshot.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct Saver {
    Cache *cache;
    const Config *config;
    Loop *loop;
    Timer timer;
    Task first_save;
};

static void save(void *owner) {
    Saver *saver = owner;
    const char *path = saver->config->cache.snapshot.at;
    SnapshotResult result = snapshot_save(saver->cache, path, this_moment());
    if (result.fault)
        log_error("cannot save the snapshot %s: %s", path, result.fault);
    metric_add(result.fault ? METRIC_SNAPSHOT_FAILURES : METRIC_SNAPSHOTS, 1);
    timer_set(&saver->timer, saver->config->cache.snapshot_interval);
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

/* On failure errno says why. */
static bool take_journal(Cache *cache, const Config *config, bool loads) {
    Buffer purges = {0};
    bool has_every_purge = false;
    Journal *journal = journal_open(config->cache.snapshot.at, &purges, &has_every_purge);
    int error = errno;
    if (journal && loads)
        load(cache, config, buffer_text(&purges), has_every_purge);
    buffer_free(&purges);
    cache->journal = journal;
    errno = error;
    return journal != NULL;
}

static const char *cause_of(int error) {
    return error == EWOULDBLOCK ? "another instance is using it" : strerror(error);
}

Saver *saver_start(Cache *cache, const Config *config, bool is_successor, Buffer *errors) {
    if (!take_journal(cache, config, !is_successor) && !(is_successor && errno == EWOULDBLOCK)) {
        buffer_format(errors, "cannot use the snapshot %s: %s\n", config->cache.snapshot.at,
                      cause_of(errno));
        return NULL;
    }
    Saver *saver = calloc(1, sizeof *saver);
    if (saver && (saver->loop = loop_new())) {
        saver->cache = cache;
        saver->config = config;
        task_init(&saver->first_save, saver->loop, save, saver);
        timer_init(&saver->timer, saver->loop, save, saver);
        if (cache->journal)
            timer_set(&saver->timer, is_successor ? 0 : config->cache.snapshot_interval);
        if (loop_start(saver->loop, "corral-snapshot"))
            return saver;
    }
    free(saver);
    return NULL;
}

/* A predecessor that was killed may lose its link a moment before its lock. */
void saver_take_over(Saver *saver) {
    const char *path = saver->config->cache.snapshot.at;
    if (saver->cache->journal)
        return;
    for (Time deadline = clock_now() + SECOND; !take_journal(saver->cache, saver->config, false);
         usleep(5000)) {
        if (errno != EWOULDBLOCK || clock_now() > deadline) {
            log_error("cannot use the snapshot %s: %s; deleting it, since it would miss purges. "
                      "None is saved until the next restart",
                      path, cause_of(errno));
            metric_add(METRIC_SNAPSHOT_FAILURES, 1);
            unlink(path);
            return;
        }
    }
    task_post(&saver->first_save);
}

void saver_stop(Saver *saver, bool saves_once_more) {
    loop_stop(saver->loop);
    if (saves_once_more && saver->cache->journal)
        save(saver);
}

void saver_release(Saver *saver) {
    Journal *journal = atomic_exchange(&saver->cache->journal, NULL);
    if (journal)
        journal_close(journal);
}
