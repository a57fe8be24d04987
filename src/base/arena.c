#include "base/arena.h"

#include "base/buffer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* Only the pages in use take memory, so slots can be powers of two and never need joining. */
#define SPAN ((size_t)1 << 38)
enum { ORDERS = 38 };

static struct {
    pthread_once_t once;
    pthread_mutex_t lock;
    _Atomic(char *) base;
    int fd;
    size_t used;
    Buffer free_slots[ORDERS];
    atomic_size_t total;
} arena = {PTHREAD_ONCE_INIT, PTHREAD_MUTEX_INITIALIZER};

/* Freeing part of a huge page would clear bytes that a socket has yet to send. */
static void open_arena(void) {
    arena.fd = memfd_create("corral-bodies", MFD_CLOEXEC);
    char *base =
        arena.fd >= 0 && ftruncate(arena.fd, (off_t)SPAN) == 0
            ? mmap(NULL, SPAN, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, arena.fd, 0)
            : MAP_FAILED;
    if (base == MAP_FAILED)
        return;
    madvise(base, SPAN, MADV_NOHUGEPAGE);
    madvise(base, SPAN, MADV_DONTDUMP);
    madvise(base, SPAN, MADV_DONTFORK);
    arena.base = base;
}

size_t arena_cost(size_t size) {
    size_t page = (size_t)getpagesize();
    return (size + page - 1) / page * page;
}

size_t arena_total(void) {
    return arena.total;
}

static int order_of(size_t size) {
    return 64 - __builtin_clzll(size - 1);
}

static char *take_slot(int order) {
    Buffer *slots = &arena.free_slots[order];
    char *slot = NULL;
    pthread_mutex_lock(&arena.lock);
    if (slots->size) {
        slots->size -= sizeof slot;
        memcpy(&slot, slots->at + slots->size, sizeof slot);
    } else if (SPAN - arena.used >= (size_t)1 << order) {
        slot = arena.base + arena.used;
        arena.used += (size_t)1 << order;
    }
    pthread_mutex_unlock(&arena.lock);
    return slot;
}

/* Taking the pages now is quicker than a fault for each, and fails where a fault would kill. */
void *arena_alloc(size_t size) {
    pthread_once(&arena.once, open_arena);
    char *slot = arena.base ? take_slot(order_of(size)) : NULL;
    if (!slot)
        return NULL;
    arena.total += arena_cost(size);
    if (madvise(slot, arena_cost(size), MADV_POPULATE_WRITE) == 0)
        return slot;
    arena_free(slot, size);
    return NULL;
}

/* A socket may still refer to the pages, so they are cut out of the file and never written again.
 */
void arena_free(void *memory, size_t size) {
    arena.total -= arena_cost(size);
    if (madvise(memory, arena_cost(size), MADV_REMOVE) != 0)
        return;
    pthread_mutex_lock(&arena.lock);
    buffer_add(&arena.free_slots[order_of(size)], (Text){(const char *)&memory, sizeof memory});
    pthread_mutex_unlock(&arena.lock);
}

int arena_locate(const void *memory, off_t *offset) {
    uintptr_t base = (uintptr_t)arena.base;
    *offset = (off_t)((uintptr_t)memory - base);
    return base && (size_t)*offset < SPAN ? arena.fd : -1;
}
