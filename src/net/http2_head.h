/* Turns HTTP/2's header lists into a Request, and a block into a header list. For this folder only.
 */
#pragma once

#include "http/message.h"

#include <nghttp2/nghttp2.h>

/* The header list being received. A zeroed one is empty. */
typedef struct {
    Buffer block, method, target, authority, cookie;
    size_t size;
} HeaderList;

/* False if the list is so far over the limit that the connection should end. */
bool header_list_add(HeaderList *list, Text name, Text value);
/* Fills in what the list says; request.fields must have room. The request points into the list. */
void header_list_read(HeaderList *list, bool has_body, Request *request);
void header_list_clear(HeaderList *list);
void header_list_free(HeaderList *list);

enum { PAIRS_MAX = FIELDS_MAX + 64 };

nghttp2_nv pair_of(Text name, Text value);
/* Adds the block's fields after `count` others, and returns the new count. */
size_t pairs_add_block(nghttp2_nv pairs[PAIRS_MAX], size_t count, Text block);
