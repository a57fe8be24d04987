/* Lines on standard error, from any thread. Control characters in a message are escaped, so text
 * from a client cannot forge a line. */
#pragma once

#include "base/clock.h"
#include "base/text.h"

#include <stdatomic.h>

void log_info(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
void log_error(const char *format, ...) PRINTF_LIKE(1);

/* For lines that traffic can cause: true at most once in ten seconds for each `gate`. */
bool log_is_due(_Atomic Time *gate);
