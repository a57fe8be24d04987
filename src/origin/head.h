/* A response's head and trailers, gathered line by line and checked: libcurl lets through much that
 * a client could read in two ways. */
#pragma once

#include "http/message.h"

/* It starts zeroed. */
typedef struct {
    Buffer block; /* the head being read, and afterwards the trailers */
    size_t total; /* of every line so far, interim responses included */
    int status;
    bool is_final;
    bool was_framing; /* the last field */
} ResponseHead;

typedef enum { LINE_TAKEN, LINE_ENDS_INTERIM, LINE_ENDS_HEAD, LINE_BAD } LineResult;

/* After a line that ends a head, read `status` and `block`, and then clear the block. */
LineResult response_head_take_line(ResponseHead *head, Text line);
/* False if the fields frame the body in no way, or in more than one. */
bool response_find_length(const Fields *fields, int64_t *length);
