/* HTTP dates (RFC 9110 5.6.7), as wall-clock times. */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"

/* Accepts the three formats and nothing else. `wall` places a two-digit year. */
bool date_parse(Text text, Time wall, Time *date);
void date_print(Time date, Buffer *out);
/* Adds a Date line to a block. */
void block_add_date(Buffer *block, Time date);
