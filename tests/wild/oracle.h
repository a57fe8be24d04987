/* Holds a trace to corral's promises and to RFC 9111, with none of corral's code for HTTP or
 * caching. It goes by the order of events, and never by how long one took, so a finding is a fault
 * on however busy a machine. */
#pragma once

#include "wild/trace.h"

#define WILD_FLAWS(X) \
    X(CRASH, "corral died, or did not exit cleanly") \
    X(HANG, "corral hung") \
    X(BREAKDOWN, "the episode broke down") \
    X(UNSHAREABLE, "an answer that may not be shared was shared") \
    X(OTHER_USER, "a client got another user's answer") \
    X(OTHER_USER_AFTER_304, "a client got another user's answer, after a 304 narrowed Vary") \
    X(OTHER_VARIANT, "a client got another variant") \
    X(OTHER_VARIANT_AFTER_304, "a client got another variant, after a 304 narrowed Vary") \
    X(OTHER_COOKIE, "a client got another's Set-Cookie") \
    X(OTHER_SITE, "a client got the wrong Access-Control-Allow-Origin") \
    X(UNADMITTED, "a request that fails auth used or filled the cache") \
    X(OTHER_ETAG, "a 304 with another ETag renewed a body") \
    X(UNVALIDATED, "an answer was reused without the revalidation that it asks for") \
    X(OTHER_QUESTION, "a client got the answer to another question") \
    X(WRONG_BODY, "a body was not the origin's") \
    X(NEEDLESS_FAILURE, "a request failed although the origin had not") \
    X(LOST_COOKIE, "a user never got the cookie that the origin set") \
    X(REPEATED_POST, "a POST reached the origin twice") \
    X(LOST_PURGE, "an answer was older than a purge") \
    X(LOST_WRITE, "an answer was older than a confirmed write") \
    X(LOST_FAILED_WRITE, "an answer was older than a write that committed and then failed") \
    X(NEVER_PURGED, "a change never arrived")

#define AS_ENUM(name, text) FLAW_##name,
typedef enum { WILD_FLAWS(AS_ENUM) FLAW_COUNT } Flaw;
#undef AS_ENUM

typedef struct {
    const char *detail; /* NULL if there is no such finding */
    int url;            /* -1 if it concerns none */
} Finding;

/* Fills in the first finding of each kind. */
void wild_judge(const Trace *trace, Finding findings[FLAW_COUNT]);
/* The version that a read like this must get in the end, or 0. */
int wild_version_owed(const Trace *trace, const Step *read);
