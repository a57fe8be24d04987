/* One GET of a URL from the conf, on the transport's loop. It follows no redirect. */
#pragma once

#include "base/buffer.h"
#include "origin/transport.h"

typedef struct Download Download;

typedef struct {
    const char *url;
    const char *ca_file; /* NULL for the system's */
    Text block;          /* header lines to send */
    Time timeout;
    size_t body_max; /* a longer body is cut off after one byte more */
} DownloadOrder;

/* It lasts until the callback returns. */
typedef struct {
    int status;        /* 0 if no whole answer came */
    const char *error; /* then, why */
    Text block, body;
} DownloadResult;

typedef void (*DownloadDone)(void *owner, const DownloadResult *result);

/* NULL without memory. `done` runs once, never within this call, and then the download is gone. */
Download *download_start(Transport *transport, const DownloadOrder *order, DownloadDone done,
                         void *owner);
/* Before `done` has run. Accepts NULL. */
void download_cancel(Download *download);
