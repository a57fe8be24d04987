/* Findings as text that can be appended to the conf, and as JSON. It is pure. Nothing of a client's
 * reaches either but names from the trace, which cannot mean anything in a conf. */
#pragma once

#include "observe/findings.h"

#include <jansson.h>

/* `preface` is lines to begin the conf with. NULL without memory. */
json_t *advice_make(const Survey *survey, Text preface);
