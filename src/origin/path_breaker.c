#include "origin/path_breaker.h"

enum { WORD_SIZE_MAX = 24, EVIDENCE_FOR_ALL = 10 };

static const Time first_rest = SECOND;
static const Time longest_rest = 5 * SECOND;
static const Time retry_after_max = MINUTE;
static const Time memory_time = 10 * SECOND;

/* In doubt, a segment is a word: two kinds taken for one would cost a healthy URL its answer, and
 * one taken for two costs the origin only some requests. So "v2" and "oauth2" are words. */
static bool is_id(Text segment) {
    size_t digits = 0;
    for (size_t i = 0; i < segment.size; i++)
        digits += char_is_digit(segment.at[i]);
    return digits > 2 || (digits && (char_is_digit(segment.at[0]) || segment.size > WORD_SIZE_MAX));
}

/* FNV-1a. A client that makes two kinds collide gains nothing that asking for the kind would not.
 */
uint64_t path_mix(uint64_t hash, Text text) {
    for (size_t i = 0; i < text.size; i++)
        hash = (hash ^ (unsigned char)text.at[i]) * 0x100000001b3;
    return hash;
}

uint64_t path_kind(uint64_t route, Text target) {
    uint64_t kind = route;
    for (Text rest = text_cut(&target, '?'); rest.size;) {
        Text segment = text_cut(&rest, '/');
        kind = path_mix(path_mix(kind, is_id(segment) ? TEXT("?") : segment), TEXT("/"));
    }
    return kind;
}

static FailingKind *find_kind(PathBreaker *breaker, Path path, Time now) {
    for (FailingKind *kind = breaker->kinds; kind < breaker->kinds + PATH_KINDS_MAX; kind++)
        if (kind->kind == path.kind && now < kind->forgotten_at)
            return kind;
    return NULL;
}

static FailedUrl *find_url(FailingKind *kind, Path path) {
    for (FailedUrl *failed = kind->urls; failed < kind->urls + kind->count; failed++)
        if (failed->url == path.url)
            return failed;
    return NULL;
}

/* One scanner, or one user whose account is broken, says nothing of what others would get. */
static bool fails_for(const FailingKind *kind, uint64_t client) {
    for (size_t i = 0; i < kind->client_count; i++)
        if (kind->clients[i] == client)
            return true;
    return kind->client_count == FAILED_CLIENTS_MAX;
}

static Time rest_of(const FailingKind *kind, Time now) {
    return MIN(MAX((now - kind->began) / 2, first_rest), longest_rest);
}

/* A URL that has not failed itself needs far more evidence against it, and slow successes need time
 * to come in among quick failures. */
static bool fails_throughout(const FailingKind *kind, size_t threshold, Time now) {
    return kind->count >= MIN(EVIDENCE_FOR_ALL * threshold, FAILED_URLS_MAX) &&
           now - kind->began >= first_rest;
}

Time path_breaker_wait(PathBreaker *breaker, Path path, size_t threshold, bool takes_turn,
                       Time now) {
    FailingKind *kind = threshold ? find_kind(breaker, path, now) : NULL;
    if (!kind || kind->count < threshold || !fails_for(kind, path.client))
        return 0;
    FailedUrl *failed = find_url(kind, path);
    if (!failed && !fails_throughout(kind, threshold, now))
        return 0;
    Time *turn = failed ? &failed->retry_at : &kind->probe_at;
    if (now < *turn)
        return *turn - now;
    if (takes_turn)
        *turn = now + (failed ? rest_of(kind, now) : first_rest);
    return 0;
}

void path_breaker_succeed(PathBreaker *breaker, Path path) {
    FailingKind *kind = find_kind(breaker, path, 0);
    if (kind)
        kind->forgotten_at = 0;
}

/* Takes the place of a forgotten kind, or else of the one with the fewest failures. */
static FailingKind *add_kind(PathBreaker *breaker, Path path, Time now) {
    FailingKind *place = breaker->kinds;
    for (FailingKind *kind = breaker->kinds; kind < breaker->kinds + PATH_KINDS_MAX; kind++) {
        if (now >= kind->forgotten_at) {
            kind->forgotten_at = 0;
            kind->count = 0;
        }
        if (kind->count < place->count)
            place = kind;
    }
    place->kind = path.kind;
    place->began = now;
    place->count = place->client_count = 0;
    place->probe_at = place->forgotten_at = 0;
    return place;
}

bool path_breaker_fail(PathBreaker *breaker, Path path, Time retry_after, size_t threshold,
                       Time now) {
    FailingKind *kind = find_kind(breaker, path, now);
    if (!kind)
        kind = add_kind(breaker, path, now);
    if (!fails_for(kind, path.client))
        kind->clients[kind->client_count++] = path.client;
    FailedUrl *failed = find_url(kind, path);
    bool is_new = !failed && kind->count < FAILED_URLS_MAX;
    if (is_new)
        failed = &kind->urls[kind->count++];
    Time retry_at = now + MAX(rest_of(kind, now), MIN(retry_after, retry_after_max));
    if (failed)
        *failed = (FailedUrl){path.url, retry_at};
    kind->forgotten_at = MAX(kind->forgotten_at, MAX(now + memory_time, failed ? retry_at : 0));
    breaker->forgotten_at = MAX(breaker->forgotten_at, kind->forgotten_at);
    return is_new && kind->count == threshold;
}
