/* Reads the response to a GraphQL write, to find that less needs purging than its whole endpoint.
 * On the write's thread, so only a small body is read. */
#pragma once

#include "cache/request.h"

typedef struct Mutation Mutation;

/* NULL if the body could not narrow the purge, and without memory. `request` must outlast it. */
Mutation *mutation_new(const CacheRequest *request, int status, const Fields *fields);
/* False once the body is too long to be of use. */
bool mutation_add(Mutation *mutation, Text data);
/* For a whole body: may replace `purges` with a narrower list. False if the origin ran nothing. */
bool mutation_narrow(Mutation *mutation, Buffer *purges);
void mutation_free(Mutation *mutation);
