/* Groups paths into patterns such as /products/{id}/stock. It is a pure function of a trace. */
#pragma once

#include "observe/trace.h"

typedef struct {
    Sighting **items; /* at least one, and all reads or all writes */
    size_t count;
    Time origin_time;
} Pattern;

typedef struct {
    Pattern *items; /* the most origin time first */
    size_t count;
    Sighting **order;
} Patterns;

/* Fills in a sighting's segments from a normal path. False if it has too many. */
bool patterns_split(Trace *trace, Sighting *sighting, Text path);
/* False without memory. */
bool patterns_find(Trace *trace, Patterns *patterns);
void patterns_free(Patterns *patterns);

/* Any sighting stands for the whole pattern in its shape, and in whether it is a write. */
static inline const Sighting *pattern_shape(const Pattern *pattern) {
    return pattern->items[0];
}

static inline bool shape_has_placeholder(const Sighting *shape, size_t place) {
    return (shape->placeholders >> place) & 1;
}

/* Empty for a placeholder, and past the end. */
Text shape_word(const Trace *trace, const Sighting *shape, size_t place);

static inline bool status_is_refusal(int status) {
    return (status >= 401 && status <= 403) || status == 451;
}

/* False if the origin said only what it says to a URL that a client has made up. */
bool pattern_exists(const Trace *trace, const Pattern *pattern);
/* True if the route for `wide` would also take requests for `narrow`. */
bool pattern_covers(const Pattern *wide, const Pattern *narrow);
/* Adds "{id}", or "{id2}" for the second, and so on. */
void pattern_add_placeholder(Buffer *out, const Pattern *pattern, size_t place);
/* Adds its host and path. */
void pattern_add_name(Buffer *out, const Trace *trace, const Pattern *pattern);
