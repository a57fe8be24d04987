/* Memory for large bodies that is also a file, so that sendfile can give its pages to a socket
 * without copying them. Any thread may call these. */
#pragma once

#include "base/text.h"

#include <sys/types.h>

/* Below this, the second system call costs more than the copy that it saves. */
enum { ARENA_SIZE_MIN = 128 * 1024 };

/* Whole pages. NULL if the arena cannot be had or is full. */
void *arena_alloc(size_t size);
void arena_free(void *memory, size_t size);
size_t arena_cost(size_t size);
/* The cost of all that has not been freed. */
size_t arena_total(void);
/* The descriptor of the file in which `memory` lies, at `*offset`; or -1. */
int arena_locate(const void *memory, off_t *offset);
