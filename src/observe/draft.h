/* Writes a [route] section for a pattern. A route inherits only from [defaults], so the new one
 * repeats the settings of the route from which it takes its requests. */
#pragma once

#include "observe/patterns.h"

typedef struct {
    const Route *route;
    Buffer lines;
    uint64_t written; /* a bit for each setting */
} Draft;

/* Why a new section cannot simply be appended for this pattern, or NULL. */
const char *draft_obstacle(const Trace *trace, const Pattern *pattern);

void draft_start(Draft *draft, const Trace *trace, const Pattern *pattern);
void draft_set(Draft *draft, const char *setting, Text value);
/* Sets a list to what it is now and `items`, unless they are none. */
void draft_extend(Draft *draft, const char *setting, Text items);
/* Adds the section to `out`, and frees the draft. `as_comment` leaves out what it would repeat. */
void draft_finish(Draft *draft, Buffer *out, bool as_comment);
