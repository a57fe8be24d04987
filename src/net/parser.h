/* HTTP/1 requests, read by llhttp and held to more than it asks: whatever two programs might read
 * differently is refused. For this folder only. */
#pragma once

#include "http/message.h"

#include <llhttp.h>

typedef enum { PARSE_INCOMPLETE, PARSE_DONE, PARSE_FAILED } ParseResult;

typedef struct {
    llhttp_t llhttp;
} Parser;

typedef struct {
    Request request; /* its `fields` must have room for FIELDS_MAX */
    size_t size;
    bool keeps_alive;
} Head;

/* Reads a head from the start of `data`, which it must be given whole. On failure, request.fault is
 * the status to answer with. */
ParseResult parser_read_head(Parser *parser, Text data, Head *head);

typedef struct {
    void (*on_data)(void *context, Text data);
    void *context;
    Buffer *trailers; /* gathered as a block */
} ChunkSink;

/* Goes on with the chunked body that the last head announced, taking what it reads off `data`. */
ParseResult parser_read_chunks(Parser *parser, Text *data, const ChunkSink *sink);
