/* libcurl's multi-socket interface on one loop, with that loop's pool of connections. It is used on
 * that loop's thread only. */
#pragma once

#include "base/loop.h"

#include <curl/curl.h>

typedef struct Transport Transport;

/* Once, before any thread starts. */
bool transport_prepare(void);
Transport *transport_new(Loop *loop);
Loop *transport_loop(const Transport *transport);

/* For this folder. A handle's CURLOPT_PRIVATE must point to one of these. */
typedef struct {
    void (*on_done)(void *owner, CURLcode result);
    void *owner;
} Completion;

/* A used handle keeps its options, so set every one that varies. `is_new` says that it has none. */
CURL *transport_take_handle(Transport *transport, bool *is_new);
bool transport_run(Transport *transport, CURL *handle);
/* Stops the transfer and takes the handle back. Not from within a libcurl callback. */
void transport_return_handle(Transport *transport, CURL *handle, bool is_reusable);
