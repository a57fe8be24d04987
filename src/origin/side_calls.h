/* Whole libcurl transfers on a transport's loop, for requests to others than an origin, such as a
 * server of keys. They are used on that loop's thread only. */
#pragma once

#include "base/loop.h"

#include <curl/curl.h>

struct Transport;

/* A handle's CURLOPT_PRIVATE must point to one of these. */
typedef struct {
    void (*on_done)(void *owner, CURLcode result);
    void *owner;
} Completion;

/* A new handle, or NULL without memory. */
CURL *transport_take_handle(struct Transport *transport);
bool transport_run(struct Transport *transport, CURL *handle);
/* Stops the transfer and frees the handle. Not from within a libcurl callback. */
void transport_return_handle(struct Transport *transport, CURL *handle);
