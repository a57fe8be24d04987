#include "base/blob.h"

#include "base/arena.h"

#include <malloc.h>
#include <stdlib.h>

static atomic_size_t total;

/* The allocator keeps one word before each block. */
static size_t block_cost(void *memory) {
    return memory ? malloc_usable_size(memory) + sizeof(size_t) : 0;
}

size_t counted_cost(const void *memory) {
    return block_cost((void *)memory);
}

void *counted_alloc(size_t size) {
    void *memory = malloc(size);
    total += block_cost(memory);
    return memory;
}

void counted_free(void *memory) {
    total -= counted_cost(memory);
    free(memory);
}

size_t counted_total(void) {
    return total + arena_total();
}

static Blob *blob_in(void *memory, size_t size) {
    Blob *blob = memory;
    if (blob) {
        atomic_init(&blob->holders, 1);
        blob->size = (uint32_t)size;
    }
    return blob;
}

Blob *blob_new_brief(size_t size) {
    return blob_in(size <= UINT32_MAX ? counted_alloc(sizeof(Blob) + size) : NULL, size);
}

Blob *blob_new(size_t size) {
    void *memory =
        size >= ARENA_SIZE_MIN && size <= UINT32_MAX ? arena_alloc(sizeof(Blob) + size) : NULL;
    return memory ? blob_in(memory, size) : blob_new_brief(size);
}

static Blob *filled(Blob *blob, Text text) {
    if (blob && text.size)
        memcpy(blob->bytes, text.at, text.size);
    return blob;
}

Blob *blob_of(Text text) {
    return filled(blob_new(text.size), text);
}

static bool is_in_arena(const Blob *blob) {
    return blob && blob->size >= ARENA_SIZE_MIN && arena_locate(blob, &(off_t){0}) >= 0;
}

Blob *blob_hold(Blob *blob) {
    if (blob)
        blob->holders++;
    return blob;
}

void blob_release(Blob *blob) {
    if (!blob || --blob->holders > 0)
        return;
    if (is_in_arena(blob))
        arena_free(blob, sizeof *blob + blob->size);
    else
        counted_free(blob);
}

size_t blob_cost(const Blob *blob) {
    return is_in_arena(blob) ? arena_cost(sizeof *blob + blob->size) : counted_cost(blob);
}

bool slice_keep(Slice *slice) {
    if (!slice->text.size) {
        *slice = (Slice){0};
        return true;
    }
    if (!blob_hold(slice->blob))
        *slice = blob_slice(filled(blob_new_brief(slice->text.size), slice->text));
    return slice->blob != NULL;
}

void slice_release(Slice *slice) {
    blob_release(slice->blob);
    *slice = (Slice){0};
}
