/* Every answer to "why was this not cached?". Cache-Status, the metric and the reference page are
 * all printed from this table. */
#pragma once

#include "base/text.h"

/* X(constant, name, meaning, remedy) */
#define REASONS(X) \
    X(NO_LIFETIME, "no-lifetime", "The origin stated no lifetime.", \
      "Send `Cache-Control: max-age`, or set the route's `ttl`.") \
    X(PRIVATE, "private", "The response is marked `private`.", \
      "If it is the same for everyone, fix the origin or set `ignore_cache_control`.") \
    X(NO_STORE, "no-store", "The response is marked `no-store`.", "As for `private`.") \
    X(NO_CACHE, "no-cache", \
      "The response has `no-cache` or a lifetime of 0, so each use needs the origin.", \
      "Send a lifetime, or set `ttl` and `ignore_cache_control`.") \
    X(SET_COOKIE, "set-cookie", "The response sets a cookie.", \
      "If clients do not need it, set `strip_set_cookie`.") \
    X(VARY, "vary", "`Vary` is `*`, malformed or too long.", "List the headers that matter.") \
    X(CREDENTIALS, "credentials", \
      "The request has a credential, and the response is not `public`.", \
      "Send `public` or `s-maxage`, or see `key_headers`, `drop_cookies` and " \
      "`not_credential_headers`.") \
    X(STATUS, "status", "The status is not stored, or only with a stated lifetime.", \
      "Send a lifetime. For 404 and 410, set `not_found_ttl`.") \
    X(TOO_LARGE, "too-large", "The body is over `max_object`.", "Raise `max_object`.") \
    X(STREAM, "stream", "An event stream, a tunnel, or a body slower than `fill_timeout`.", \
      "For a slow body, raise `fill_timeout`.") \
    X(NO_MEMORY, "no-memory", "Bodies in flight have used up `memory`, or an allocation failed.", \
      "Raise `memory`.") \
    X(TOO_MANY_TAGS, "too-many-tags", "The response has more than 1,024 tags.", "Send fewer.") \
    X(PURGED, "purged", "A purge arrived during the fetch.", "None.") \
    X(METHOD, "method", "The route does not cache this method.", \
      "For POST or QUERY that only read, see `methods`.") \
    X(BYPASS, "bypass", "The route has `bypass` on.", "Turn it off.") \
    X(REQUEST_BODY, "request-body", "A GET with a body, or a body over `max_body`.", \
      "Raise `max_body`.") \
    X(NOT_A_QUERY, "not-a-query", "The GraphQL operation is not provably a query.", \
      "Send one query in full, not a batch or a hash.") \
    X(OVERRIDE, "override", "A header overrides the request's method or URL.", \
      "Drop it with `remove_request_headers`.") \
    X(PRECONDITION, "precondition", "`If-Match` and `If-Unmodified-Since` are for the origin.", \
      "None.") \
    X(AMBIGUOUS_PATH, "ambiguous-path", "The origin might read the path as another route's.", \
      "Avoid `%2F`, `\\` and `;` around dot segments and route prefixes.") \
    X(REQUEST_NO_STORE, "request-no-store", "The request missed, and has `no-store`.", "None.") \
    X(ONLY_IF_CACHED, "only-if-cached", "The request missed, and has `only-if-cached`.", "None.") \
    X(FILLING, "filling", "`on_miss = retry`: the entry is being fetched.", "Ask again.") \
    X(ORIGIN_ERROR, "origin-error", "The origin answered 5xx, 408 or 429.", \
      "See the origin's log.") \
    X(UNREACHABLE, "origin-unreachable", "No connection: DNS, refusal or a bad certificate.", \
      "corral's log names the cause.") \
    X(ORIGIN_TIMEOUT, "origin-timeout", "The origin was silent for too long.", \
      "Raise `first_byte_timeout` or `idle_timeout`.") \
    X(BAD_RESPONSE, "bad-response", "The response was cut short, malformed or over a limit.", \
      "corral's log names the cause.") \
    X(BACKING_OFF, "backing-off", "This key has just failed, and rests.", \
      "Wait for `Retry-After`.") \
    X(BREAKER_OPEN, "breaker-open", "The upstream is taken to be down.", "Restore the origin.") \
    X(OVERLOADED, "overloaded", "A queue was full, or its deadline passed.", \
      "Raise `max_concurrent`, `max_queue`, `queue_timeout` or `max_waiters`.") \
    X(WAIT_TIMEOUT, "wait-timeout", "The fetch outlasted the client's deadline, and goes on.", \
      "Raise `wait_timeout`.") \
    X(NO_ROUTE, "no-route", "No route matches, and no upstream is the default.", \
      "Add `[route /]`.") \
    X(BAD_REQUEST, "bad-request", "The request is malformed or over a limit.", "Fix the client.")

#define REASON_CONSTANT(constant, ...) REASON_##constant,
typedef enum { REASON_NONE, REASONS(REASON_CONSTANT) REASON_COUNT } Reason;

typedef struct {
    const char *name, *meaning, *remedy;
} ReasonInfo;

extern const ReasonInfo reason_info[REASON_COUNT];

/* Reasons cross Redis by name, so this table may change between releases. */
Reason reason_named(Text name);
