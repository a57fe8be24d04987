/* One line for each request. Workers gather lines and hand them to a thread of the log's own, which
 * alone touches the file. When that falls behind, lines are dropped and counted. */
#pragma once

#include "base/text.h"

typedef struct AccessLog AccessLog;

/* For the main thread. */
AccessLog *access_log_new(void);
/* Opens `path`, or nothing if it is empty, in place of the present file. False, with errno set. */
bool access_log_open(AccessLog *log, Text path);
/* Waits a moment for what has been handed over to be written. */
void access_log_await(AccessLog *log);

enum { ACCESS_LOG_BATCH_SIZE = 64 * 1024 };

/* For workers: takes a copy of whole lines. */
void access_log_add(AccessLog *log, Text lines);
