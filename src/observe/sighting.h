/* Reduces a sample to hashes. It may verify a token, so it is not for a worker. */
#pragma once

#include "observe/sample.h"
#include "observe/trace.h"

/* The trace must not be full. A request that tells nothing adds nothing. If it was the first with
 * credentials that a check_url has yet to judge, this returns their caller, for sighting_judge. */
Caller *sighting_add(Trace *trace, const Sample *sample);
/* Asks each [auth] about the credentials of the sample, which are the caller's. */
void sighting_judge(Trace *trace, Caller *caller, const Sample *sample);
