/* Which writes change a pattern's answers. A link is one `on_write_purge` that might be advised,
 * and a set of them is a mask with a bit for each. All of it is pure. */
#pragma once

#include "observe/series.h"

enum { LINKS_MAX = 64, EVERY_URL = -1 };

typedef struct {
    const Pattern *write;
    /* The segments that hold the same id, or EVERY_URL for a write that purges the whole pattern.
     */
    int write_place, read_place;
    bool is_related; /* the two paths say so by themselves */
} Link;

typedef struct {
    Link items[LINKS_MAX];
    size_t count;
} Links;

/* Every link worth testing for a pattern of reads. */
void links_propose(Links *links, const Patterns *patterns, const Pattern *read);
/* Sets `overlapped` and `purged` in each step, for the links in `mask`. False without memory. */
bool links_mark(const Links *links, uint64_t mask, Series *series);
/* The links that a marked series calls for. A needless purge costs a fetch and a missing one gives
 * an old answer, so it leans toward purging. */
uint64_t links_choose(const Links *links, const Series *series);
