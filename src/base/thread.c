#include "base/thread.h"

#include <assert.h>
#include <stdatomic.h>

_Thread_local size_t thread_index;
static atomic_size_t count = 1;

void thread_register(void) {
    thread_index = count++;
    assert(thread_index < THREADS_MAX);
}

size_t thread_count(void) {
    return count;
}
