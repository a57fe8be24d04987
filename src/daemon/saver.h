/* Loads the snapshot at start, and saves it now and then on a thread of its own. The calls are the
 * main thread's, and nothing may purge during those that take or release the journal. */
#pragma once

#include "cache/cache.h"

typedef struct Saver Saver;

/* `config` must outlast the saver. NULL after adding a line to `errors`; a snapshot that cannot be
 * read is only logged. A successor loads nothing, and saves nothing while the journal is held. */
Saver *saver_start(Cache *cache, const Config *config, bool is_successor, Buffer *errors);
/* From any thread: takes the journal that a predecessor has released, if it has none yet. */
void saver_take_over(Saver *saver);
void saver_stop(Saver *saver, bool saves_once_more);
/* Closes the journal, after saver_stop. */
void saver_release(Saver *saver);
