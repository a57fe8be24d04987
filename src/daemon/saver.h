/* Loads the snapshot at start, and saves it now and then on a thread of its own. The calls are the
 * main thread's. */
#pragma once

#include "cache/cache.h"

typedef struct Saver Saver;

/* Before any other thread uses the cache. `config` must outlast the saver. NULL after adding a line
 * to `errors`; a snapshot that cannot be read is only logged. */
Saver *saver_start(Cache *cache, const Config *config, Buffer *errors);
/* Saves for the last time. Nothing may purge after this. */
void saver_stop(Saver *saver);
