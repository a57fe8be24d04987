/* Turns the head of an origin's response into an entry, and says whether it may be stored. */
#pragma once

#include "cache/ask.h"
#include "cache/entry.h"

typedef struct {
    const Ask *ask;
    Reason bypass; /* set if the request rules out storing, whatever the response */
    int status;
    Fields *fields; /* changed in place */
    int64_t length; /* or LENGTH_UNKNOWN */
    Time now, wall, delay;
} Intake;

typedef struct {
    Entry *entry;   /* without its body; NULL without memory */
    Reason refusal; /* if set, the entry is for the client that asked, and no other */
} Verdict;

/* Fields that only the client that asked may see go to `withheld`. */
Verdict intake_judge(const Intake *intake, Buffer *withheld);
/* Adds the stored fields that a 304 does not replace (RFC 9111 3.2). False if there are too many.
 */
bool intake_merge(Fields *fields, const Entry *stored);
