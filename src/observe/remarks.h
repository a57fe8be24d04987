/* A finding in words: its evidence, its forecast, and what stands in the way of more. */
#pragma once

#include "observe/findings.h"

/* Adds sentences, each on a line of its own. */
void remarks_add(Buffer *out, const Survey *survey, const Finding *finding);
/* "a, b", as a conf lists them. With `has_families`, a name that ends in '_' gets a '*'. */
void remarks_add_names(Buffer *out, const Trace *trace, const Names *names, bool has_families);
/* "10s", "2m" or "1h". */
void remarks_add_duration(Buffer *out, Time duration);
