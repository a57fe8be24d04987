/* A small number for each thread, to index data that only that thread writes. */
#pragma once

#include <stddef.h>

enum { WORKERS_MAX = 256, THREADS_MAX = WORKERS_MAX + 8, CACHE_LINE = 64 };

/* Zero on the main thread. */
extern _Thread_local size_t thread_index;

/* Gives the calling thread the next number. */
void thread_register(void);
size_t thread_count(void);
