/* Linked into a copy of the daemon with --wrap. While the file "starve" exists in its folder, one
 * in twenty of the daemon's own allocations fails. */
#include "base/random.h"

#include <stdbool.h>
#include <stddef.h>
#include <unistd.h>

static bool fails(void) {
    return random_number() % 20 == 0 && access("starve", F_OK) == 0;
}

#define WRAP(name, parameters, arguments) \
    void *real_##name parameters __asm__("__real_" #name); \
    void *wrap_##name parameters __asm__("__wrap_" #name) __attribute__((used)); \
    void *wrap_##name parameters { \
        return fails() ? NULL : real_##name arguments; \
    }

WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *memory, size_t size), (memory, size))
