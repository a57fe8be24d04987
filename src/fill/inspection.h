/* A response that is held back until its body has been read, since only that says whether it may be
 * shared: GraphQL reports errors with status 200. On the fill's thread. */
#pragma once

#include "base/spool.h"
#include "fill/answer.h"

typedef struct Inspection Inspection;

bool inspection_is_needed(const FillOrder *order, int status, const Fields *fields);
/* NULL without memory. */
Inspection *inspection_new(const FillOrder *order, int status, const Fields *fields,
                           int64_t length);
/* Takes more of the body. Returns why it cannot hold that, if so; the response is then to be
 * released as it is, and `data` was not taken. */
Reason inspection_add(Inspection *inspection, Text data);
/* The body is whole. `done` is posted once it has been read. */
void inspection_finish(Inspection *inspection, Task *done);
bool inspection_is_done(const Inspection *inspection);
/* What was held. `fields` needs room for FIELDS_MAX, and both last as long as the inspection. */
OriginHead inspection_head(const Inspection *inspection, Fields *fields);
const Spool *inspection_body(const Inspection *inspection);
/* At any time. Accepts NULL. */
void inspection_free(Inspection *inspection);
