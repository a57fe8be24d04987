/* Turns the head of an origin's response into an entry, and says whether it may be stored. */
#pragma once

#include "cache/entry.h"
#include "cache/request.h"

typedef struct {
    const CacheRequest *request;
    Reason bypass; /* set if the request rules out storing, whatever the response */
    int status;
    Fields *fields; /* changed in place */
    int64_t length; /* or LENGTH_UNKNOWN */
    Time now, wall, delay;
    Text object_tags;         /* for what a GraphQL body holds; see graphql/objects.h */
    bool has_coding_variants; /* the key's vary index names Accept-Encoding already */
} Intake;

typedef struct {
    Entry *entry;   /* without its body; NULL without memory */
    Reason refusal; /* if set, the entry is for the client that asked, and no other */
} Verdict;

/* Fields that only the client that asked may see go to `withheld`. */
Verdict intake_judge(const Intake *intake, Buffer *withheld);
