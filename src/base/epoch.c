#include "base/epoch.h"

#include "base/thread.h"

#include <stdalign.h>
#include <stdatomic.h>

static struct {
    alignas(CACHE_LINE) _Atomic uint64_t entered_at; /* zero while outside */
    unsigned depth;
} readers[THREADS_MAX];

static alignas(CACHE_LINE) _Atomic uint64_t latest_stamp = 1;

void epoch_enter(void) {
    if (readers[thread_index].depth++ == 0)
        readers[thread_index].entered_at = latest_stamp;
}

void epoch_leave(void) {
    if (--readers[thread_index].depth == 0)
        atomic_store_explicit(&readers[thread_index].entered_at, 0, memory_order_release);
}

uint64_t epoch_stamp(void) {
    return ++latest_stamp;
}

bool epoch_has_passed(uint64_t stamp) {
    for (size_t i = 0; i < thread_count(); i++) {
        uint64_t entered_at = readers[i].entered_at;
        if (entered_at && entered_at < stamp)
            return false;
    }
    return true;
}
