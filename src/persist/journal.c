#include "persist/journal.h"

#include "base/list.h"
#include "base/log.h"
#include "base/random.h"
#include "purge/record.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

enum { BOOT_ID_SIZE = 36, JOURNAL_SIZE_MAX = 256 << 20, UNSENT_SIZE_MAX = 4 << 20 };

typedef struct {
    Journal calls;
    pthread_mutex_t lock;
    Buffer snapshot, path, unsent_path, boot_id;
    int fd;
    off_t size, saved_size;
    bool is_broken;  /* there is no snapshot to protect until the next save starts */
    bool has_unsent; /* its file may exist */
} JournalFile;

static JournalFile *file_of(Journal *calls) {
    return OWNER_OF(calls, JournalFile, calls);
}

int file_create_private(const char *path) {
    unlink(path);
    return open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static void sync_folder(JournalFile *journal) {
    char *path = strdup(journal->path.at);
    int folder = path ? open(dirname(path), O_RDONLY | O_CLOEXEC) : -1;
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    free(path);
}

static bool write_at(int fd, Text bytes, off_t offset) {
    errno = ENOSPC;
    return pwrite(fd, bytes.at, bytes.size, offset) == (ssize_t)bytes.size;
}

static void give_up(JournalFile *journal) {
    log_error("cannot write %s: %s; deleting the snapshot, which would bring purged entries back",
              journal->path.at, strerror(errno));
    if (unlink(journal->snapshot.at) != 0 && errno != ENOENT &&
        truncate(journal->snapshot.at, 0) != 0)
        log_error("cannot delete %s: %s; delete it before the next start", journal->snapshot.at,
                  strerror(errno));
    journal->is_broken = true;
    journal->size = journal->saved_size = BOOT_ID_SIZE;
    if (ftruncate(journal->fd, BOOT_ID_SIZE) != 0)
        return;
}

static bool read_list(JournalFile *journal, Buffer *list, bool *is_complete) {
    if (!buffer_add_file(list, journal->path.at, JOURNAL_SIZE_MAX + BOOT_ID_SIZE))
        return false;
    *is_complete = !list->size || text_starts(buffer_text(list), buffer_text(&journal->boot_id));
    buffer_drop(list, BOOT_ID_SIZE);
    list->size -= list->size % PURGE_SIZE;
    journal->size = (off_t)(BOOT_ID_SIZE + list->size);
    /* An old boot id stays until a save replaces the snapshot that it casts doubt on. */
    if (*is_complete &&
        (!write_at(journal->fd, buffer_text(&journal->boot_id), 0) || fsync(journal->fd) != 0))
        give_up(journal);
    sync_folder(journal);
    return true;
}

static void journal_free(JournalFile *journal) {
    int error = errno;
    if (journal->fd >= 0)
        close(journal->fd);
    buffer_free(&journal->snapshot);
    buffer_free(&journal->path);
    buffer_free(&journal->unsent_path);
    buffer_free(&journal->boot_id);
    free(journal);
    errno = error;
}

static void begin(Journal *calls, Text list) {
    JournalFile *journal = file_of(calls);
    pthread_mutex_lock(&journal->lock);
    if (journal->is_broken)
        return;
    errno = EFBIG;
    if (journal->size + (off_t)list.size <= JOURNAL_SIZE_MAX &&
        write_at(journal->fd, list, journal->size))
        journal->size += (off_t)list.size;
    else
        give_up(journal);
}

static void end(Journal *calls) {
    JournalFile *journal = file_of(calls);
    pthread_mutex_unlock(&journal->lock);
}

/* What does not fit is made up for by the fleet, which revalidates when a member leaves in debt. */
static void add_unsent(Journal *calls, Text list) {
    JournalFile *journal = file_of(calls);
    int fd = open(journal->unsent_path.at, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    off_t size = lseek(fd, 0, SEEK_END);
    if (size >= 0 && size + (off_t)list.size <= UNSENT_SIZE_MAX)
        write_at(fd, list, size - size % PURGE_SIZE);
    close(fd);
    journal->has_unsent = true;
}

static void read_unsent(Journal *calls, Buffer *list) {
    buffer_add_file(list, file_of(calls)->unsent_path.at, UNSENT_SIZE_MAX);
    list->size -= list->size % PURGE_SIZE;
}

static void clear_unsent(Journal *calls) {
    JournalFile *journal = file_of(calls);
    if (journal->has_unsent)
        unlink(journal->unsent_path.at);
    journal->has_unsent = false;
}

Journal *journal_open(const char *snapshot, Buffer *list, bool *is_complete) {
    JournalFile *journal = calloc(1, sizeof *journal);
    if (!journal)
        return NULL;
    journal->calls = (Journal){begin, end, add_unsent, read_unsent, clear_unsent};
    journal->has_unsent = true;
    pthread_mutex_init(&journal->lock, NULL);
    buffer_format(&journal->unsent_path, "%s.unsent", snapshot);
    buffer_format(&journal->snapshot, "%s", snapshot);
    buffer_format(&journal->path, "%s.purges", snapshot);
    /* Without a boot id, a random one makes every crash count as the machine's. */
    if (!buffer_add_file(&journal->boot_id, "/proc/sys/kernel/random/boot_id", 64))
        buffer_format(&journal->boot_id, "%036llu", (unsigned long long)random_number());
    journal->boot_id.size = MIN(journal->boot_id.size, BOOT_ID_SIZE);
    journal->fd = *buffer_string(&journal->snapshot) && *buffer_string(&journal->unsent_path)
                      ? open(buffer_string(&journal->path), O_RDWR | O_CREAT | O_CLOEXEC, 0600)
                      : -1;
    if (journal->fd >= 0 && flock(journal->fd, LOCK_EX | LOCK_NB) == 0 &&
        read_list(journal, list, is_complete))
        return &journal->calls;
    journal_free(journal);
    return NULL;
}

void journal_close(Journal *calls) {
    JournalFile *journal = file_of(calls);
    if (journal->size == BOOT_ID_SIZE && journal->saved_size == -1)
        unlink(journal->path.at);
    journal_free(journal);
}

void journal_start_save(Journal *calls) {
    JournalFile *journal = file_of(calls);
    pthread_mutex_lock(&journal->lock);
    journal->saved_size = journal->size;
    journal->is_broken = false;
    pthread_mutex_unlock(&journal->lock);
}

/* Writes the purges that came during the save to a new file, which then takes the journal's place.
 * If that fails the longer journal stays, which is safe. */
static void drop_saved(JournalFile *journal) {
    Buffer content = {0};
    Buffer temporary = {0};
    size_t kept = (size_t)(journal->size - journal->saved_size);
    buffer_add(&content, buffer_text(&journal->boot_id));
    buffer_format(&temporary, "%s.new", journal->path.at);
    int fd = file_create_private(buffer_string(&temporary));
    if (fd >= 0 && buffer_reserve(&content, kept) && !content.failed &&
        pread(journal->fd, content.at + content.size, kept, journal->saved_size) == (ssize_t)kept &&
        write_at(fd, (Text){content.at, content.size + kept}, 0) &&
        flock(fd, LOCK_EX | LOCK_NB) == 0 && rename(temporary.at, journal->path.at) == 0) {
        int old = journal->fd;
        journal->fd = fd;
        fd = old;
        journal->size = (off_t)(BOOT_ID_SIZE + kept);
        journal->saved_size = -1;
    }
    if (fd >= 0)
        close(fd);
    buffer_free(&content);
    buffer_free(&temporary);
}

bool journal_finish_save(Journal *calls, const char *temporary) {
    JournalFile *journal = file_of(calls);
    pthread_mutex_lock(&journal->lock);
    errno = EIO;
    bool is_placed = !journal->is_broken && rename(temporary, journal->snapshot.at) == 0;
    int error = errno;
    pthread_mutex_unlock(&journal->lock);
    if (!is_placed) {
        errno = error;
        return false;
    }
    /* The new snapshot must be on disk before the purges that the old one needs are gone. */
    sync_folder(journal);
    pthread_mutex_lock(&journal->lock);
    if (!journal->is_broken)
        drop_saved(journal);
    int fd = journal->fd;
    pthread_mutex_unlock(&journal->lock);
    fsync(fd);
    return true;
}
