/* One request of a client, over HTTP/1.1 or HTTP/2. A failure shows in the answer, whose status is
 * 0 if no head came; it never fails the test. */
#pragma once

#include "harness/wire.h"
#include "wild/plan.h"

typedef struct {
    int port;
    const char *method, *target;
    const char *lines; /* whole header lines */
    const char *body;  /* or NULL */
    unsigned patience; /* as in a Step */
} Question;

#define DAWDLING (15 * MILLISECOND)

/* It uses the connection in `*kept` unless that is NULL, and leaves one there if it can. */
Message wild_ask_http1(const Question *question, Wire **kept);
/* The answer's head is written as HTTP/1.1 would have it. */
Message wild_ask_http2(const Question *question);
/* An answer of which nothing came. */
Message wild_no_answer(void);
