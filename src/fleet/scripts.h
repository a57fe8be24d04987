/* The Lua scripts in this folder, built into the binary. */
#pragma once

#include "base/text.h"

typedef enum {
    SCRIPT_LEASE,
    SCRIPT_LOG,
    SCRIPT_QUERIES,
    SCRIPT_QUOTA,
    SCRIPT_RATE,
    SCRIPT_COUNT
} Script;

Text script_source(Script script);
/* Its name for EVALSHA. For the fleet's thread. */
Text script_hash(Script script);
