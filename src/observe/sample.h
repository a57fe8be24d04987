/* What advice is told of one request and its answer. A sample belongs to the worker that serves the
 * request, until observer_record takes it over. It keeps a checksum of the body, never the body. */
#pragma once

#include "base/list.h"
#include "cache/request.h"

typedef struct Sample {
    List link;
    int status;
    Buffer block;
    bool is_gzip;
    bool is_hit; /* so it will be thrown away, and is worth no checksum */
    uint32_t checksum;
    int64_t size;
    unsigned char ending[8]; /* of a gzip body */

    /* Set when the request has ended. */
    CacheRequest *request; /* without its body */
    Time ended, origin_time;
    bool is_whole, is_stored, is_write;
} Sample;

/* NULL without memory. */
Sample *sample_new(void);
/* The final head, as it is sent to the client. */
void sample_add_head(Sample *sample, int status, Text block);
/* Each piece of the body as it is sent, which may be gzip. */
void sample_add_body(Sample *sample, Text data);
/* The CRC-32 and size of the body, the same whether or not it came as gzip. */
uint64_t sample_fingerprint(const Sample *sample);
/* Accepts NULL. */
void sample_free(Sample *sample);
