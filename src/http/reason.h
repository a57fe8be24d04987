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
    X(NO_STORE, "no-store", "The response is marked `no-store`.", \
      "If it is the same for everyone, fix the origin or set `ignore_cache_control`.") \
    X(NO_CACHE, "no-cache", \
      "The response has `no-cache` or a lifetime of 0, so each use needs the origin.", \
      "Send a lifetime, or set `ttl` and `ignore_cache_control`.") \
    X(SET_COOKIE, "set-cookie", "The response sets a cookie.", \
      "If clients do not need it, set `strip_set_cookie`.") \
    X(VARY, "vary", "`Vary` is `*`, malformed or too long.", "List the headers that matter.") \
    X(CREDENTIALS, "credentials", \
      "The request has a credential, and the response is not `public`.", \
      "Send `public` with a `max-age` above 0, or `s-maxage`, or see `key_headers`, " \
      "`drop_cookies` and `not_credential_headers`.") \
    X(IGNORED_PUBLIC, "ignored-public", \
      "The request has a credential, and `ignore_cache_control` ignores `public` too.", \
      "Set `auth` and `share_by`, or `key_headers`; or turn `ignore_cache_control` off.") \
    X(GRAPHQL_ERRORS, "graphql-errors", "The GraphQL response has `errors`.", \
      "See the errors in the response.") \
    X(AS_SENT, "as-sent", \
      "The response is to a HEAD with credentials, or in a coding other than gzip.", \
      "None; a GET that accepts gzip fills the cache.") \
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
    X(BYPASS_RULE, "bypass-rule", \
      "The request has a header, cookie or parameter on which the route bypasses the cache.", \
      "Leave it out of the request, or take its name off the route.") \
    X(WRITE_REFUSED, "write-refused", \
      "The request is a write, and the route has `refuse_writes`.", \
      "Send writes by another route, or turn `refuse_writes` off.") \
    X(RANGE_UNIT, "range-unit", "`Range` is not in bytes, so only the origin can answer it.", \
      "Page with query parameters, which are part of the key.") \
    X(MAX_FORWARDS, "max-forwards", "`Max-Forwards` is 0, so corral answered by itself.", "None.") \
    X(REQUEST_BODY, "request-body", "A GET with a body, or a body over `max_body`.", \
      "Raise `max_body`.") \
    X(NOT_A_QUERY, "not-a-query", "The GraphQL operation is not provably a query.", \
      "Send one query, not a batch; a hash must match its query.") \
    X(UNKNOWN_HASH, "unknown-hash", \
      "corral has not seen the text of this persisted GraphQL query.", \
      "Send the text once with its hash, or set `graphql_unknown_hash = ask`.") \
    X(OVERRIDE, "override", "A header overrides the request's method or URL.", \
      "Drop it with `remove_request_headers`.") \
    X(PRECONDITION, "precondition", "`If-Match` and `If-Unmodified-Since` are for the origin.", \
      "None.") \
    X(AMBIGUOUS_PATH, "ambiguous-path", "The origin might read the path as another route's.", \
      "Avoid `%2F`, `\\` and `;` around dot segments and route prefixes.") \
    X(AUTH_MISSING, "auth-missing", "The route has `auth`, and the request has no credential.", \
      "Check `credential_headers` and `credential_cookies`. For public URLs, set `auth = off`.") \
    X(AUTH_AMBIGUOUS, "auth-ambiguous", \
      "The request has two credentials, or one twice, and the origin might read either.", \
      "Send one. With `check_url`, name the session's cookie in `credential_cookies`.") \
    X(AUTH_MALFORMED, "auth-malformed", "The credential is too long, or is not a signed JWT.", \
      "For opaque tokens and sessions, use `check_url`.") \
    X(AUTH_UNSUPPORTED, "auth-unsupported", \
      "The token has `crit` or `cnf`, which ask for checks that corral cannot make.", \
      "Issue plain bearer tokens.") \
    X(AUTH_NO_KEYS, "auth-no-keys", "The keys at `jwks_url` have not been loaded.", \
      "corral's log names the cause.") \
    X(AUTH_UNKNOWN_KEY, "auth-unknown-key", "No key has the token's key id and algorithm.", \
      "Check `jwks_url` or `key_file`, and `algorithm`.") \
    X(AUTH_SIGNATURE, "auth-signature", "The token's signature is wrong.", \
      "If the origin accepts the token, check `secret` or `key_file`.") \
    X(AUTH_EXPIRED, "auth-expired", "The token's `exp` has passed.", \
      "The client needs a new token.") \
    X(AUTH_NOT_YET_VALID, "auth-not-yet-valid", "The token's `nbf` is in the future.", \
      "Check the clocks of this host and of the issuer.") \
    X(AUTH_ISSUER, "auth-issuer", "The token's `iss` is not the expected one.", \
      "Check `issuer`, and mind a final slash.") \
    X(AUTH_AUDIENCE, "auth-audience", "The token's `aud` does not name this API.", \
      "Set `audience` to the name that tokens for this API bear.") \
    X(AUTH_CLAIM, "auth-claim", \
      "The token, or the check's response, lacks something that `share_by` or `require` names.", \
      "Check those names against a real token.") \
    X(AUTH_REFUSED, "auth-refused", "`check_url` did not answer the credential with a 2xx.", \
      "The client needs to log in again.") \
    X(AUTH_CHECK_FAILED, "auth-check-failed", "`check_url` is down, slow or failing.", \
      "corral's log names the cause.") \
    X(AUTH_BUSY, "auth-busy", "Too many new credentials were waiting to be checked.", \
      "None, if it is a flood of bad tokens. Otherwise raise `check_ttl`, or add instances.") \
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
    X(BREAKER_OPEN, "breaker-open", \
      "The origin cannot be reached, or URLs like this one keep failing.", \
      "Restore the origin, or mend those URLs.") \
    X(OVERLOADED, "overloaded", "A queue was full, or its deadline passed.", \
      "Raise `max_concurrent`, `max_queue`, `queue_timeout` or `max_waiters`.") \
    X(RATE_LIMITED, "rate-limited", \
      "`max_rate`, or the origin's own rate limit, leaves no turn within `queue_timeout`.", \
      "Wait for `Retry-After`, or raise `max_rate` or the lifetimes.") \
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
