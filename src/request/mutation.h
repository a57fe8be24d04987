/* Reads the response to a GraphQL write, since its status does not tell what needs purging. On the
 * write's thread, so only a small body is read. */
#pragma once

#include "cache/request.h"

typedef struct Mutation Mutation;

/* True for a 4xx that must purge as a success does, unless its body shows that nothing ran. */
bool mutation_may_have_run(const CacheRequest *request, int status, const Fields *fields);
/* NULL if the body could not change the purges, and without memory. `request` must outlast it. */
Mutation *mutation_new(const CacheRequest *request, int status, const Fields *fields);
/* False once the body is too long to be of use. */
bool mutation_add(Mutation *mutation, Text data);
/* For a whole body: may change `purges`, which are what its status called for, or empty them. */
void mutation_revise(Mutation *mutation, Buffer *purges);
void mutation_free(Mutation *mutation);
