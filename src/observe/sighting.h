/* Reduces a sample to hashes, and knows which names mean what. It may verify a token, so it is not
 * for a worker. */
#pragma once

#include "observe/sample.h"
#include "observe/trace.h"

/* The trace must not be full. A request that tells nothing adds nothing. If it was the first with
 * credentials that a check_url has yet to judge, this returns their caller, for sighting_judge. */
Caller *sighting_add(Trace *trace, const Sample *sample);
/* Asks each [auth] about the credentials of the sample, which are the caller's. */
void sighting_judge(Trace *trace, Caller *caller, const Sample *sample);

typedef enum {
    PARAMETER_UNKNOWN,
    PARAMETER_TRACKING,
    PARAMETER_NEEDED, /* a credential, or part of the question, whatever the answers suggest */
} ParameterKind;

ParameterKind parameter_kind(Text name);
/* A name that ends in '_' stands for all that start so. */
static inline bool name_is_prefix(Text name) {
    return name.size > 1 && name.at[name.size - 1] == '_';
}
