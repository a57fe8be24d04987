/* A request and a response, whichever version of HTTP carries them. Both are views. */
#pragma once

#include "base/address.h"
#include "base/blob.h"
#include "base/clock.h"
#include "http/fields.h"

enum { LENGTH_UNKNOWN = -1, TARGET_SIZE_MAX = 16 * 1024, HOST_SIZE_MAX = 300 };

typedef enum { HTTP_1_0, HTTP_1_1, HTTP_2 } Version;

typedef struct {
    Text method;
    Text target; /* path and query, in ASCII */
    Text host;   /* as sent, port and all */
    Fields fields;
    int64_t body_size; /* or LENGTH_UNKNOWN */
    Text body;         /* set only if all of it is at hand */
    Time began;
    Ip peer;
    Version version;
    int fault; /* the status that a malformed request deserves, or 0 */
    bool secure;
    bool wants_websocket;
    bool is_operators; /* made by the conf or the admin listener, so its forwarding headers count */
} Request;

typedef struct {
    int status;
    Text block;
    int64_t length; /* or LENGTH_UNKNOWN; for HEAD, what a GET would get */
    Slice body;     /* all of it if `is_whole`, else its start */
    bool is_whole;
} Response;

static inline bool request_is(const Request *request, const char *method) {
    return text_equal(request->method, text_of(method));
}

static inline bool request_has_whole_body(const Request *request) {
    return request->body_size == (int64_t)request->body.size;
}

/* Checks the target, host and Expect, and splits an absolute target. Returns a fault, or 0. */
int request_check(Request *request);

/* Its Max-Forwards, for the two methods that heed it (RFC 9110 7.6.2). */
bool request_hops_left(const Request *request, int64_t *hops);

/* Safe methods change nothing; idempotent ones may be sent twice (RFC 9110 9.2). */
bool method_is_safe(Text method);
bool method_is_idempotent(Text method);

/* Empty for a status that HTTP does not define. */
Text status_phrase(int status);

static inline bool status_has_body(int status) {
    return status >= 200 && status != 204 && status != 304;
}

/* The origin is in trouble, as opposed to answering. */
static inline bool status_is_failure(int status) {
    return status >= 500 || status == 408 || status == 429;
}
