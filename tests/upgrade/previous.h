#pragma once

#include "harness/support.h"

/* The previous release, as tests/tools/previous-release builds it. */
static inline const char *previous_binary(void) {
    return format("%s/build/previous/corral", project);
}
