/* The bytes of each body, which follow from its visit. Everything is scratch memory. */
#pragma once

#include "wild/trace.h"

Text wild_body(const Visit *visit);
Text wild_gzip(Text plain);
/* Empty unless `gzip` is one whole stream of at most `limit` bytes. */
Text wild_gunzip(Text gzip, size_t limit);

typedef struct {
    size_t from, size;
} Span;

/* The value of a step's Range header, and the part of `size` bytes that it asks for. */
const char *wild_range_text(const Step *step);
Span wild_range_span(const Step *step, size_t size);
/* The Last-Modified of a version, and back; -1 if there is no such date. */
char *wild_date_of(int version);
int wild_version_at(const char *date);
