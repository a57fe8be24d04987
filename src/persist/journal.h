/* The purges made since the snapshot was saved, in a file beside it, so that a crash brings nothing
 * purged back. If they cannot be written, the snapshot is deleted instead. Its lock also keeps a
 * second instance off the same snapshot. A second file holds the purges that Redis has yet to take.
 * Any thread may call these. */
#pragma once

#include "cache/cache.h"

/* Reads what the last run left into `list`. `is_complete` is false if the machine went down since,
 * so that the end of the file may be lost. NULL, with errno set, if it cannot be opened or locked.
 */
Journal *journal_open(const char *snapshot, Buffer *list, bool *is_complete);
/* Deletes the first file if it holds nothing that the snapshot lacks. */
void journal_close(Journal *journal);

/* A save starts by noting the journal's end, and finishes by putting the new snapshot in place and
 * dropping the journal up to there. False, with errno set, if the new snapshot is not to be used.
 */
void journal_start_save(Journal *journal);
bool journal_finish_save(Journal *journal, const char *temporary);

/* Opens a new file that only its owner can read, or gives -1. */
int file_create_private(const char *path);
