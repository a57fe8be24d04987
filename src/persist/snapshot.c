#include "persist/snapshot.h"

#include "http/target.h"
#include "persist/record.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "corral snapshot\n"

enum { HEADER_SIZE = sizeof MAGIC - 1 + 4 + 8 + 24 + 4, FLUSH_SIZE = 1 << 18 };

typedef struct {
    Cache *cache;
    FILE *file;
    Buffer pending;
    Time now;
    size_t entries;
    bool is_for_disk;
    int error;
} Writer;

static void flush(Writer *writer) {
    if (!writer->error && writer->pending.failed)
        writer->error = ENOMEM;
    if (!writer->error &&
        fwrite(writer->pending.at, 1, writer->pending.size, writer->file) != writer->pending.size)
        writer->error = errno;
    buffer_clear(&writer->pending);
}

static bool has_secret(const Entry *entry) {
    Text url = entry_part(entry, PART_URL);
    BUFFER_ON_STACK(masked, 512);
    target_add_without_secrets(&masked, url);
    bool differs = !text_equal(url, buffer_text(&masked));
    buffer_free(&masked);
    return differs;
}

static void write_entry(Entry *entry, void *context) {
    Writer *writer = context;
    Buffer *pending = &writer->pending;
    if ((ledger_state(writer->cache->ledger, entry) & PURGE_STATE_VOID) ||
        (writer->is_for_disk && has_secret(entry)))
        return;
    size_t start = pending->size;
    buffer_add_binary(pending, 0, 4);
    record_add(pending, entry, writer->now, true);
    size_t end = pending->size;
    /* The size goes in front, once it is known. */
    pending->size = start;
    buffer_add_binary(pending, end - start - 4, 4);
    pending->size = end;
    writer->entries++;
    if (pending->size >= FLUSH_SIZE)
        flush(writer);
}

static void write_all(Writer *writer, Moment moment, Position position) {
    Buffer *pending = &writer->pending;
    buffer_add(pending, TEXT(MAGIC));
    buffer_add_binary(pending, SNAPSHOT_VERSION, 4);
    buffer_add_binary(pending, (uint64_t)moment.wall, 8);
    buffer_add_binary(pending, position.epoch, 8);
    buffer_add_binary(pending, position.number, 8);
    buffer_add_binary(pending, position.stamp, 8);
    buffer_add_binary(pending, record_checksum(buffer_text(pending)), 4);
    size_t cursor = 0;
    while (!writer->error && store_walk(writer->cache->store, &cursor, write_entry, writer))
        usleep(100); /* A worker on the same core must not wait out a whole time slice. */
    buffer_add_binary(pending, 0, 4);
    buffer_add_binary(pending, writer->entries, 8);
    flush(writer);
    if (!writer->error &&
        (fflush(writer->file) != 0 || (writer->is_for_disk && fsync(fileno(writer->file)) != 0)))
        writer->error = errno;
    buffer_free(pending);
}

/* Both processes read the same steady clock, so it stands in for the wall clock. */
static Moment steady_moment(void) {
    Time now = clock_now();
    return (Moment){now, now};
}

SnapshotResult snapshot_send(Cache *cache, FILE *stream) {
    Moment moment = steady_moment();
    Position position = ledger_position(cache->ledger);
    Writer writer = {.cache = cache, .file = stream, .now = moment.now};
    write_all(&writer, moment, position);
    return (SnapshotResult){writer.error ? strerror(writer.error) : NULL, writer.entries, position};
}

SnapshotResult snapshot_save(Cache *cache, const char *path, Moment moment) {
    Position position = ledger_position(cache->ledger);
    journal_start_save(cache->journal);
    Buffer temporary = {0};
    buffer_format(&temporary, "%s.new", path);
    int fd = file_create_private(buffer_string(&temporary));
    Writer writer = {.cache = cache,
                     .file = fd < 0 ? NULL : fdopen(fd, "w"),
                     .now = moment.now,
                     .is_for_disk = true};
    if (writer.file) {
        write_all(&writer, moment, position);
        fclose(writer.file);
    } else {
        writer.error = errno;
        close(fd);
    }
    if (!writer.error && !journal_finish_save(cache->journal, temporary.at))
        writer.error = errno;
    if (writer.error)
        unlink(buffer_string(&temporary));
    buffer_free(&temporary);
    return (SnapshotResult){writer.error ? strerror(writer.error) : NULL, writer.entries, position};
}

typedef struct {
    FILE *file;
    size_t left;   /* SIZE_MAX in a stream */
    uint64_t tick; /* the entries know nothing of purges after this */
    Buffer bytes;
} Reader;

/* Nothing if the file ends first. The text lasts until the next read. */
static Text read_bytes(Reader *reader, size_t size) {
    if (!size || size > reader->left || !buffer_reserve(&reader->bytes, size) ||
        fread(reader->bytes.at, 1, size, reader->file) != size)
        return TEXT("");
    reader->left -= reader->left == SIZE_MAX ? 0 : size;
    return (Text){reader->bytes.at, size};
}

static const char *read_header(Reader *reader, Time *saved_at, Position *position) {
    Text rest = read_bytes(reader, HEADER_SIZE);
    uint32_t checksum = record_checksum(text_first(rest, HEADER_SIZE - 4));
    if (!text_starts(rest, TEXT(MAGIC)))
        return "it is not a snapshot";
    rest = text_after(rest, strlen(MAGIC));
    if (text_take_binary(&rest, 4) != SNAPSHOT_VERSION)
        return "its format is of a later release";
    *saved_at = (Time)(text_take_binary(&rest, 8) & INT64_MAX >> 8);
    position->epoch = text_take_binary(&rest, 8);
    position->number = text_take_binary(&rest, 8);
    position->stamp = text_take_binary(&rest, 8);
    return checksum == text_take_binary(&rest, 4) ? NULL : "it is damaged";
}

static bool read_entries(Reader *reader, Cache *cache, Time written, size_t *entries) {
    for (;; ++*entries) {
        Text size = read_bytes(reader, 4);
        if (!size.size)
            return false;
        size_t record_size = text_take_binary(&size, 4);
        if (!record_size)
            break;
        Entry *entry = record_read(read_bytes(reader, record_size), written, TEXT(""));
        if (!entry)
            return false;
        entry->checked = reader->tick;
        store_put(cache->store, entry);
        entry_release(entry);
    }
    Text count = read_bytes(reader, 8);
    return count.size && text_take_binary(&count, 8) == *entries && getc(reader->file) == EOF;
}

static void remove_entry(Entry *entry, void *store) {
    store_remove(store, entry);
}

static SnapshotResult read_all(Reader *reader, Cache *cache, Moment moment) {
    SnapshotResult result = {0};
    Time saved_at;
    if ((result.fault = read_header(reader, &saved_at, &result.position)))
        return (SnapshotResult){.fault = result.fault};
    if (saved_at > moment.wall + SECOND)
        return (SnapshotResult){.fault = "it is dated in the future, so its ages are unknown"};
    if (read_entries(reader, cache, moment.now - MAX(0, moment.wall - saved_at), &result.entries))
        return result;
    for (size_t cursor = 0; store_walk(cache->store, &cursor, remove_entry, cache->store);)
        continue;
    return (SnapshotResult){.fault = "it is damaged"};
}

SnapshotResult snapshot_load(Cache *cache, const char *path, Moment moment) {
    Reader reader = {.file = fopen(path, "re"), .tick = ledger_tick(cache->ledger)};
    if (!reader.file)
        return (SnapshotResult){.fault = errno == ENOENT ? NULL : strerror(errno)};
    struct stat status;
    reader.left = fstat(fileno(reader.file), &status) == 0 ? (size_t)status.st_size : 0;
    SnapshotResult result = read_all(&reader, cache, moment);
    fclose(reader.file);
    buffer_free(&reader.bytes);
    return result;
}

SnapshotResult snapshot_receive(Cache *cache, FILE *stream) {
    Reader reader = {.file = stream, .left = SIZE_MAX};
    ungetc(getc(stream), stream); /* the moment must not be before the sender's */
    SnapshotResult result = read_all(&reader, cache, steady_moment());
    buffer_free(&reader.bytes);
    return result;
}
