/* One blocking request, for the commands that talk to a running corral. */
#pragma once

#include "base/buffer.h"

typedef struct {
    Text address; /* as an admin listener's is written; a host name will also do */
    const char *path;
    Text token;
    const char *json;           /* the body of a POST; NULL for a GET */
    void (*on_line)(Text line); /* if set, it takes the body of a 200, which may last for ever */
} Call;

/* Returns the status with the body in `out`, or 0 with the cause there. */
int call_make(const Call *call, Buffer *out);
