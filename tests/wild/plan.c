/* Each episode has only some of the quirks ("swarm testing", Groce and others, ISSTA 2012). With
 * all of them at once, little would stay cached for long enough to go wrong. */
#include "wild/plan.h"

#include "base/random.h"

typedef enum {
    QUIRK_STATUS,
    QUIRK_FAILURE,
    QUIRK_STALE,
    QUIRK_UNSHARED,
    QUIRK_PUBLIC,
    QUIRK_VARY,
    QUIRK_SET_COOKIE,
    QUIRK_VALIDATOR,
    QUIRK_CONFIRMS,
    QUIRK_TERSE,
    QUIRK_CODING,
    QUIRK_FRAMING,
    QUIRK_SIZE,
    QUIRK_SLOW,
    QUIRK_CUT,
    QUIRK_COMMIT,
    QUIRK_TOKEN, /* these five are in the order of the traits */
    QUIRK_COOKIE,
    QUIRK_USER,
    QUIRK_LANGUAGE,
    QUIRK_SITE,
    QUIRK_HEAD,
    QUIRK_RANGE,
    QUIRK_CONDITIONAL,
    QUIRK_HTTP2,
    QUIRK_LEAVING,
    QUIRK_WRITE,
    QUIRK_PURGE,
    QUIRK_COUNT
} Quirk;

_Static_assert((int)QUIRK_COUNT <= (int)MOST_QUIRKS, "a plan has a rate for each quirk");

/* These keep answers out of the cache, so fewer episodes have each of them. */
static const unsigned spoilers = BIT(QUIRK_STATUS) | BIT(QUIRK_FAILURE) | BIT(QUIRK_UNSHARED) |
                                 BIT(QUIRK_SET_COOKIE) | BIT(QUIRK_CUT) | BIT(QUIRK_COOKIE) |
                                 BIT(QUIRK_USER) | BIT(QUIRK_LANGUAGE) | BIT(QUIRK_SITE);

/* These decide whose an entry is. Some episodes are about them, and have them all. */
static const unsigned sharing_quirks =
    BIT(QUIRK_STALE) | BIT(QUIRK_PUBLIC) | BIT(QUIRK_VARY) | BIT(QUIRK_TERSE) | BIT(QUIRK_TOKEN);

/* The highest rate of each, where that is not 100%. */
static const int ceilings[QUIRK_COUNT] = {
    [QUIRK_STATUS] = 25,     [QUIRK_FAILURE] = 30, [QUIRK_UNSHARED] = 30, [QUIRK_CUT] = 25,
    [QUIRK_SET_COOKIE] = 30, [QUIRK_USER] = 30,    [QUIRK_HEAD] = 30,     [QUIRK_RANGE] = 40,
    [QUIRK_LEAVING] = 30,    [QUIRK_WRITE] = 25,   [QUIRK_PURGE] = 20,    [QUIRK_CONFIRMS] = 50};

#define ONE_OF(...) ((const int[]){__VA_ARGS__}[random_below(COUNT(((int[]){__VA_ARGS__})))])

static bool chance(int percent) {
    return random_below(100) < percent;
}

static bool shows(const Plan *plan, Quirk quirk) {
    return chance(plan->rates[quirk]);
}

static Time some_time(int milliseconds) {
    return random_below(milliseconds * (int)MILLISECOND);
}

static int draw_status(const Plan *plan) {
    if (shows(plan, QUIRK_FAILURE))
        return ONE_OF(500, 503, 503, 429);
    return shows(plan, QUIRK_STATUS) ? ONE_OF(404, 404, 401, 403, 400) : 200;
}

static Lifetime draw_life(const Plan *plan) {
    if (shows(plan, QUIRK_UNSHARED))
        return (Lifetime)ONE_OF(LIFE_UNSTATED, LIFE_PRIVATE, LIFE_NO_STORE);
    return shows(plan, QUIRK_STALE) ? (Lifetime)(LIFE_SHORT + random_below(LIFE_NO_CACHE))
                                    : LIFE_LONG;
}

static unsigned draw_vary(const Plan *plan) {
    if (!shows(plan, QUIRK_VARY))
        return 0;
    unsigned vary = (chance(3) ? VARY_STAR : 0) | (chance(30) ? VARY_ACCEPT : 0);
    for (Trait trait = 0; trait < TRAIT_ROWS; trait++)
        vary |= chance(plan->rates[QUIRK_TOKEN + trait] ? 60 : 30) ? BIT(trait) : 0;
    return vary;
}

/* Each part of `mood` is drawn anew with the chance `churn`. */
static Mood vary_mood(const Plan *plan, Mood mood, int churn) {
    if (chance(churn))
        mood.life = draw_life(plan);
    if (chance(churn))
        mood.is_public = shows(plan, QUIRK_PUBLIC);
    if (chance(churn))
        mood.vary = draw_vary(plan);
    if (chance(churn))
        mood.validator = shows(plan, QUIRK_VALIDATOR) ? (unsigned)random_below(4) : BY_STRONG_ETAG;
    if (chance(churn))
        mood.size = shows(plan, QUIRK_SIZE) ? (size_t)ONE_OF(300, 5000, 20000, 70000, 300000) : 100;
    mood.status = draw_status(plan);
    mood.sets_cookie = shows(plan, QUIRK_SET_COOKIE);
    mood.confirms = shows(plan, QUIRK_CONFIRMS) ? (unsigned)random_below(3) : CONFIRMS_TRULY;
    mood.is_terse = shows(plan, QUIRK_TERSE);
    mood.compresses = shows(plan, QUIRK_CODING);
    mood.framing = shows(plan, QUIRK_FRAMING) ? (unsigned)random_below(3) : FRAMED_BY_LENGTH;
    mood.sends_hints = shows(plan, QUIRK_FRAMING) && chance(10);
    mood.ending = shows(plan, QUIRK_CUT) ? (unsigned)ONE_OF(ENDS_HALFWAY, ENDS_UNANSWERED) : 0;
    /* Nobody could tell that such a body was cut. */
    if (mood.ending == ENDS_HALFWAY && mood.framing == FRAMED_BY_CLOSE)
        mood.framing = FRAMED_BY_CHUNKS;
    mood.commit = shows(plan, QUIRK_COMMIT) ? (unsigned)random_below(3) : COMMITS_FIRST;
    mood.serves_ranges = chance(50);
    mood.head_delay = shows(plan, QUIRK_SLOW) ? some_time(20) : 0;
    mood.body_delay = shows(plan, QUIRK_SLOW) || mood.commit ? some_time(20) : 0;
    return mood;
}

Mood wild_later_mood(const Plan *plan, int url, uint64_t occasion) {
    random_seed(plan->seed * 1000003 + occasion);
    return vary_mood(plan, plan->habits[url], plan->churn);
}

static Shape draw_shape(void) {
    Shape shape = {.has_redis = chance(60)};
    shape.instances = shape.has_redis || chance(15) ? 1 + random_below(MOST_INSTANCES) : 1;
    shape.has_tls = chance(30);
    shape.has_patterns = chance(40);
    shape.auth = shape.has_patterns ? (unsigned)random_below(3) : AUTH_BY_NOTHING;
    shape.share_by = (unsigned)random_below(3);
    shape.has_ttl = chance(30);
    shape.has_stale_window = chance(20);
    shape.has_small_objects = chance(25);
    shape.keys_on_token = !shape.auth && chance(20);
    shape.strips_cookies = chance(15);
    shape.leaves_codings = chance(20);
    shape.echoes_site = chance(20);
    shape.obeys_clients = chance(50);
    return shape;
}

static Traits draw_traits(const Plan *plan) {
    Traits traits = {0};
    if (plan->shape.auth)
        traits.of[TRAIT_TOKEN] =
            chance(25) ? random_below(TOKEN_COUNT) : 1 + random_below(GOOD_TOKENS);
    else if (shows(plan, QUIRK_TOKEN))
        traits.of[TRAIT_TOKEN] = 1 + random_below(2);
    traits.of[TRAIT_COOKIE] = shows(plan, QUIRK_COOKIE) ? 1 + random_below(2) : 0;
    traits.of[TRAIT_USER] = shows(plan, QUIRK_USER) ? 1 + random_below(2) : 0;
    traits.of[TRAIT_LANGUAGE] = shows(plan, QUIRK_LANGUAGE) ? 1 + random_below(2) : 0;
    traits.of[TRAIT_SITE] = shows(plan, QUIRK_SITE) ? 1 + random_below(2) : 0;
    return traits;
}

static void draw_read(const Plan *plan, Step *step) {
    step->method = shows(plan, QUIRK_HEAD) ? "HEAD" : "GET";
    step->range = shows(plan, QUIRK_RANGE) ? (unsigned)random_below(4) : WANTS_ALL;
    if (!step->range && step->method[0] == 'G' && shows(plan, QUIRK_RANGE) && chance(20))
        step->traits.of[TRAIT_ROWS] = 1 + random_below(2);
    step->says_no_cache = plan->shape.obeys_clients && chance(15);
    step->is_conditional = shows(plan, QUIRK_CONDITIONAL) && chance(60);
}

static void draw_change(Step *step) {
    static const char *const methods[] = {"PUT", "POST", "DELETE"};
    step->method = methods[random_below(COUNT(methods))];
    step->reach = (Reach)ONE_OF(BY_URL, BY_URL, BY_TAG, BY_TAG, BY_PREFIX, BY_EVERYTHING);
    step->is_soft = chance(35);
    step->changes_nothing = step->is_soft && chance(60);
    step->is_oddly_spelt = chance(20);
    step->awaits_fleet = chance(70);
}

static Step draw_step(const Plan *plan, int lanes, int first_url, int urls, int pace) {
    Step step = {.kind = STEP_READ};
    if (shows(plan, QUIRK_WRITE))
        step.kind = STEP_WRITE;
    else if (shows(plan, QUIRK_PURGE))
        step.kind = STEP_PURGE;
    step.lane = random_below(lanes);
    step.instance = random_below(plan->shape.instances);
    step.url = (first_url + random_below(urls)) % URL_COUNT;
    step.pause = chance(50) ? some_time(pace) : 0;
    step.traits = draw_traits(plan);
    step.patience = shows(plan, QUIRK_LEAVING) ? (unsigned)(1 + random_below(3)) : STAYS;
    step.is_http2 = shows(plan, QUIRK_HTTP2);
    step.accepts_gzip = chance(50);
    step.mood = vary_mood(plan, plan->habits[step.url], plan->churn);
    if (step.kind == STEP_READ)
        draw_read(plan, &step);
    else
        draw_change(&step);
    return step;
}

Plan wild_plan(uint64_t seed) {
    random_seed(seed);
    Plan plan = {.seed = seed, .shape = draw_shape(), .step_count = MOST_STEPS};
    plan.churn = ONE_OF(10, 50, 100, 100);
    unsigned theme = chance(30) ? sharing_quirks : 0;
    for (Quirk quirk = 0; quirk < QUIRK_COUNT; quirk++)
        if (theme & BIT(quirk))
            plan.rates[quirk] = 80;
        else if (chance(spoilers & BIT(quirk) ? 35 : 70))
            plan.rates[quirk] = (ceilings[quirk] ? ceilings[quirk] : 100) * ONE_OF(3, 6, 9) / 10;
    for (int url = 0; url < URL_COUNT; url++)
        plan.habits[url] = vary_mood(&plan, (Mood){0}, 100);
    int lanes = ONE_OF(2, 4, MOST_LANES, MOST_LANES);
    int first_url = chance(60) ? 0 : random_below(URL_COUNT);
    int urls = ONE_OF(1, 2, 4, URL_COUNT);
    /* A few episodes last long enough for lifetimes to end, and for timers to fire. */
    int pace = chance(6) ? 50 * lanes : 4;
    for (int i = 0; i < plan.step_count; i++)
        plan.steps[i] = draw_step(&plan, lanes, first_url, urls, pace);
    return plan;
}
