#include "base/spool.h"

static size_t count_of(const Spool *spool) {
    return spool->chunks.size / sizeof(Chunk);
}

static Chunk *chunk_at(const Spool *spool, size_t index) {
    return (Chunk *)(void *)spool->chunks.at + index;
}

void spool_init(Spool *spool) {
    *spool =
        (Spool){.chunks = {.at = (char *)&spool->first, .room = sizeof(Chunk), .on_stack = true}};
}

void spool_free(Spool *spool) {
    for (size_t i = 0; i < count_of(spool); i++)
        blob_release(chunk_at(spool, i)->slice.blob);
    buffer_free(&spool->chunks);
    spool_init(spool);
}

size_t spool_room(const Spool *spool) {
    const Slice *last = count_of(spool) ? &chunk_at(spool, count_of(spool) - 1)->slice : NULL;
    return last ? last->blob->size - last->text.size : 0;
}

static void add_to_last(Spool *spool, Text data) {
    Slice *last = &chunk_at(spool, count_of(spool) - 1)->slice;
    memcpy(last->blob->bytes + last->text.size, data.at, data.size);
    last->text.size += data.size;
    spool->end += (int64_t)data.size;
}

static void add_chunk(Spool *spool, Blob *blob, size_t size) {
    Chunk chunk = {{blob, {blob->bytes, size}}, spool->end};
    buffer_add(&spool->chunks, (Text){(const char *)&chunk, sizeof chunk});
    spool->end += (int64_t)size;
}

bool spool_append(Spool *spool, Text data, size_t capacity) {
    Text fitting = text_first(data, spool_room(spool));
    Text rest = text_after(data, fitting.size);
    if (fitting.size)
        add_to_last(spool, fitting);
    if (!rest.size)
        return true;
    bool may_be_all = !spool->end && spool->lasts;
    Blob *blob = buffer_reserve(&spool->chunks, sizeof(Chunk))
                     ? (may_be_all ? blob_new : blob_new_brief)(MAX(capacity, rest.size))
                     : NULL;
    if (!blob)
        return false;
    add_chunk(spool, blob, 0);
    add_to_last(spool, rest);
    return true;
}

void spool_replace(Spool *spool, Blob *blob) {
    blob_hold(blob);
    spool_free(spool);
    if (blob)
        add_chunk(spool, blob, blob->size);
}

Slice spool_at(const Spool *spool, int64_t position) {
    if (position < spool->start || position >= spool->end)
        return blob_slice(NULL);
    size_t low = 0;
    for (size_t high = count_of(spool); high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(chunk_at(spool, middle)->offset <= position ? &low : &high) = middle;
    }
    const Chunk *chunk = chunk_at(spool, low);
    return (Slice){chunk->slice.blob,
                   text_after(chunk->slice.text, (size_t)(position - chunk->offset))};
}

void spool_drop_first(Spool *spool) {
    Chunk *first = chunk_at(spool, 0);
    spool->start += (int64_t)first->slice.text.size;
    blob_release(first->slice.blob);
    spool->chunks.size -= sizeof(Chunk);
    memmove(first, first + 1, spool->chunks.size);
}

Blob *spool_join(const Spool *spool) {
    size_t size = (size_t)(spool->end - spool->start);
    if (!size)
        return NULL;
    if (count_of(spool) == 1 && !spool_room(spool))
        return blob_hold(chunk_at(spool, 0)->slice.blob);
    Blob *blob = blob_new(size);
    char *cursor = blob ? blob->bytes : NULL;
    for (size_t i = 0; blob && i < count_of(spool); i++)
        text_place(&cursor, chunk_at(spool, i)->slice.text);
    return blob;
}
