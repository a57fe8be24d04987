/* Finds the purges that name a URL or a tag. Hints rule out nearly all others first, so a search
 * seldom works out a SHA-256.
 *
 * One thread writes at a time. Any thread may search, without a lock. */
#pragma once

#include "purge/history.h"

/* Writes purge URLs all day, and must not push tags and prefixes out, which are needed for longer:
 * they alone say whether an entry in Redis is still good. */
enum { INDEX_URL_GENERATIONS = 4, INDEX_GROUP_GENERATIONS = 12 };

typedef struct PurgeIndex PurgeIndex;

PurgeIndex *index_new(void);
/* Accepts NULL. */
void index_free(PurgeIndex *index);
void index_add(PurgeIndex *index, Purge purge, Mark mark);
void index_forget_numbers(PurgeIndex *index);

bool index_has_kind(const PurgeIndex *index, PurgeKind kind, Mark since);
/* `id` is a random number that always comes with this URL, or 0. It saves hashing the URL again. */
void index_find_url(PurgeIndex *index, Text url, uint64_t id, Mark since, Findings *findings);
void index_find_prefixes(const PurgeIndex *index, Text url, Mark since, Findings *findings);
void index_find_tag(const PurgeIndex *index, Text tag, Mark since, Findings *findings);
