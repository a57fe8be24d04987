/* What each window of max_rate has left, for the metrics and the status page. */
#pragma once

#include "config/config.h"

typedef struct {
    const char *limit;  /* "upstream NAME" or "route NAME" */
    const char *window; /* its length, such as "1s" or "86400s" */
    int64_t count, remaining;
} RateFigures;

/* For the main thread. The figures last only for the call of `visit`. */
void rates_visit(const Config *config, void (*visit)(const RateFigures *figures, void *context),
                 void *context);
