/* What advice is told of one request and its answer. A sample belongs to the worker that serves the
 * request, until observer_record takes it over. It keeps a hash of the body, never the body. */
#pragma once

#include "base/text.h"

typedef struct Sample Sample;

/* NULL without memory. */
Sample *sample_new(void);
/* The final head, as it is sent to the client. */
void sample_add_head(Sample *sample, int status, Text block);
/* Each piece of the body as it is sent, which may be gzip. */
void sample_add_body(Sample *sample, Text data);
/* Accepts NULL. */
void sample_free(Sample *sample);
