/* An entry as bytes, for Redis and the snapshot. docs/architecture.md gives the layout.
 * It holds ages and no moments, so it means the same on a host with another clock. */
#pragma once

#include "cache/entry.h"

/* Version 1 has the same layout, and is still read. Its readers know fewer flags, and so must not
 * take our records for their own. */
enum { RECORD_VERSION = 2 };

/* Redis gets no URL, which may hold a secret; whoever looks there knows it already. */
void record_add(Buffer *out, const Entry *entry, Time now, bool with_url);
/* NULL if the record is damaged or of a later version. `written` is when it was added, on this
 * host's clock, and `url` stands in if it has none. */
Entry *record_read(Text record, Time written, Text url);

/* An outline is a record without its URL, and with any or all of its body left out. */
typedef struct {
    size_t offset, size;                      /* in the whole record */
    uint32_t checksum_before, checksum_after; /* the record is sound if the body joins these */
} RecordBody;

void record_add_outline(Buffer *out, const Entry *entry, Time now, uint32_t body_checksum);
/* The entry has no body, and cannot be trusted until the checksums have been joined. */
Entry *record_read_outline(Text outline, Time written, Text url, RecordBody *body);

uint32_t record_checksum(Text bytes);
/* The checksum of whatever gave `checksum`, followed by `bytes`. */
uint32_t record_checksum_more(uint32_t checksum, Text bytes);
