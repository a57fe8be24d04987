/* An entry as bytes, for Redis and the snapshot. docs/architecture.md gives the layout.
 * It holds ages and no moments, so it means the same on a host with another clock. */
#pragma once

#include "cache/entry.h"

enum { RECORD_VERSION = 1 };

/* Redis gets no URL, which may hold a secret; whoever looks there knows it already. */
void record_add(Buffer *out, const Entry *entry, Time now, bool with_url);
/* NULL if the record is damaged or of another version. `written` is when it was added, on this
 * host's clock, and `url` stands in if it has none. */
Entry *record_read(Text record, Time written, Text url);

uint32_t record_checksum(Text bytes);
