/* Spares an origin the requests that it keeps failing, and no others. Failures are counted for each
 * kind of path, such as /users/N/avatar, and one success of that kind clears them. Until many
 * clients have failed, only those that have are held back. It starts
 * zeroed, takes no lock, and is told the time. */
#pragma once

#include "base/clock.h"
#include "base/text.h"

enum { PATH_KINDS_MAX = 32, FAILED_URLS_MAX = 100, FAILED_CLIENTS_MAX = 10 };

typedef struct {
    uint64_t url;
    Time retry_at;
} FailedUrl;

/* The different URLs of one kind that have failed since the kind's last success. */
typedef struct {
    uint64_t kind;
    Time began, forgotten_at, probe_at;
    size_t count, client_count;
    uint64_t clients[FAILED_CLIENTS_MAX];
    FailedUrl urls[FAILED_URLS_MAX];
} FailingKind;

typedef struct {
    FailingKind kinds[PATH_KINDS_MAX];
    Time forgotten_at; /* from then on, no kind is failing */
} PathBreaker;

typedef struct {
    uint64_t kind, url, client;
} Path;

/* Adds text to a kind, or to what tells a client. */
uint64_t path_mix(uint64_t hash, Text text);
/* Equal for targets of one route that differ only in their query, and in segments that are ids. */
uint64_t path_kind(uint64_t route, Text target);

/* How long until the URL may be tried, or 0 if it may now. Ask only for a URL that is not known to
 * be healthy. With `takes_turn`, an admitted request uses up the next probe. */
Time path_breaker_wait(PathBreaker *breaker, Path path, size_t threshold, bool takes_turn,
                       Time now);
void path_breaker_succeed(PathBreaker *breaker, Path path);
/* True if this begins the kind's rest. */
bool path_breaker_fail(PathBreaker *breaker, Path path, Time retry_after, size_t threshold,
                       Time now);
