/* What an episode will do. It is drawn from the seed alone; only the timing is left to chance. */
#pragma once

#include "harness/support.h"

enum { MOST_INSTANCES = 3, MOST_LANES = 8, MOST_STEPS = 120, URL_COUNT = 7 };

#define BIT(number) (1U << (number))

/* The request headers that an answer may depend on. The first three are credentials. */
typedef enum {
    TRAIT_TOKEN,
    TRAIT_COOKIE,
    TRAIT_USER,
    TRAIT_LANGUAGE,
    TRAIT_SITE,
    TRAIT_ROWS,
    TRAIT_COUNT
} Trait;

enum {
    CREDENTIAL_COUNT = TRAIT_LANGUAGE,
    VARY_STAR = BIT(TRAIT_COUNT),
    VARY_ACCEPT = VARY_STAR << 1
};

/* A number for each header's value; 0 if it is absent. */
typedef struct {
    int of[TRAIT_COUNT];
} Traits;

/* The values of TRAIT_TOKEN. Those up to GOOD_TOKENS are users, two to a tenant. */
enum {
    GOOD_TOKENS = 4,
    TOKEN_FORGED,
    TOKEN_EXPIRED,
    TOKEN_EXPIRING,
    TOKEN_WITHOUT_TENANT,
    TOKEN_COUNT
};

typedef enum {
    LIFE_LONG,
    LIFE_SHORT,
    LIFE_ENDING,
    LIFE_EXPIRED,
    LIFE_WHILE_REVALIDATING,
    LIFE_MUST_REVALIDATE,
    LIFE_NO_CACHE,
    LIFE_UNSTATED,
    LIFE_PRIVATE,
    LIFE_NO_STORE,
    LIFE_COUNT
} Lifetime;

/* How the origin answers one request. */
typedef struct {
    int status;
    Lifetime life;
    unsigned vary;
    enum { BY_STRONG_ETAG, BY_WEAK_ETAG, BY_DATE, BY_NOTHING } validator;
    enum { CONFIRMS_TRULY, CONFIRMS_NEVER, CONFIRMS_ANOTHER_ETAG } confirms;
    enum { FRAMED_BY_LENGTH, FRAMED_BY_CHUNKS, FRAMED_BY_CLOSE } framing;
    enum { ENDS_WHOLE, ENDS_HALFWAY, ENDS_UNANSWERED } ending;
    enum { COMMITS_FIRST, COMMITS_HALFWAY, COMMITS_AFTERWARDS } commit;
    bool is_public, sets_cookie, compresses, serves_ranges, sends_hints;
    bool is_terse; /* its 304 comes from a layer that knows nothing of the traits */
    size_t size;
    Time head_delay, body_delay;
} Mood;

typedef enum { BY_URL, BY_TAG, BY_PREFIX, BY_EVERYTHING } Reach;

/* One act of a client. Its request names it, so the origin's mood stays with the step when the
 * shrinker takes others away. */
typedef struct {
    enum { STEP_READ, STEP_WRITE, STEP_PURGE } kind;
    bool is_left_out;
    int lane, instance, url;
    Time pause;

    const char *method;
    Traits traits;
    enum { WANTS_ALL, WANTS_MIDDLE, WANTS_REST, WANTS_END } range;
    enum { STAYS, DAWDLES, LEAVES_AT_ONCE, LEAVES_AFTER_HEAD } patience;
    bool is_http2, accepts_gzip, is_conditional, is_oddly_spelt, says_no_cache;
    Mood mood;

    Reach reach;
    bool is_soft, changes_nothing, awaits_fleet;
} Step;

/* The fleet and its conf. */
typedef struct {
    int instances;
    enum { AUTH_BY_NOTHING, AUTH_BY_JWT, AUTH_BY_CHECK } auth;
    enum { SHARED_BY_ALL, SHARED_BY_TENANT, SHARED_BY_USER } share_by;
    bool has_redis, has_tls, has_patterns, has_ttl, has_stale_window, has_small_objects;
    bool keys_on_token, strips_cookies, leaves_codings, echoes_site, obeys_clients;
} Shape;

enum { MOST_QUIRKS = 32 };

typedef struct {
    uint64_t seed;
    Shape shape;
    int rates[MOST_QUIRKS], churn; /* in percent */
    Mood habits[URL_COUNT];
    bool skips_audit; /* which takes long when it finds something */
    int step_count;
    Step steps[MOST_STEPS];
} Plan;

Plan wild_plan(uint64_t seed);
/* The mood for a request that no step foresaw, such as a retry or a refresh. */
Mood wild_later_mood(const Plan *plan, int url, uint64_t occasion);
