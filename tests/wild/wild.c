/* Short episodes of random clients against an origin that never answers the same way twice.
 *
 * SEED        the first episode's seed; the next ones count up from it
 * RUN_FOR     seconds to search for; with 0, only that first episode runs. If it is not set,
 *             10, and then an episode for each transport or kind of auth that has had none
 * GO_ON       1 searches on after a finding, and shows one of each kind
 * SHRINK_FOR  seconds to spend on shortening the histories
 * BINARY      another corral to test; episodes whose conf it refuses are skipped */
#include "test.h"

#include "wild/shrink.h"

#define AS_TEXT(name, text) text,
static const char *const flaw_texts[] = {WILD_FLAWS(AS_TEXT)};

typedef struct {
    int episodes;
    /* Of the first: */
    uint64_t seed;
    Time after;
    char *story;
} Sighting;

typedef struct {
    int episodes, refused, answers, reused, kinds;
    int by_transport[2], by_auth[AUTH_BY_CHECK + 1];
    Sighting sightings[FLAW_COUNT];
} Totals;

static void add_episode(Totals *totals, uint64_t seed, Time began) {
    Plan plan = wild_plan(seed);
    plan.skips_audit = totals->sightings[FLAW_NEVER_PURGED].episodes;
    const Episode *episode = wild_run(&plan);
    totals->episodes += !episode->is_refused;
    totals->refused += episode->is_refused;
    totals->by_transport[plan.shape.has_tls]++;
    totals->by_auth[plan.shape.auth]++;
    totals->answers += episode->answers;
    totals->reused += episode->reused;
    for (Flaw flaw = 0; flaw < FLAW_COUNT; flaw++) {
        Sighting *sighting = &totals->sightings[flaw];
        if (!*episode->stories[flaw] || sighting->episodes++)
            continue;
        *sighting = (Sighting){1, seed, clock_now() - began, format("%s", episode->stories[flaw])};
        totals->kinds++;
    }
}

static void print_findings(const Totals *totals) {
    Time time = setting_from_environment("SHRINK_FOR", 60) * SECOND / MAX(totals->kinds, 1);
    for (Flaw flaw = 0; flaw < FLAW_COUNT; flaw++) {
        const Sighting *first = &totals->sightings[flaw];
        if (first->episodes)
            printf("\n== SEED=%llu: %s, %s", (unsigned long long)first->seed, flaw_texts[flaw],
                   wild_shrink(wild_plan(first->seed), flaw, first->story, time));
    }
    for (Flaw flaw = 0; flaw < FLAW_COUNT; flaw++) {
        const Sighting *first = &totals->sightings[flaw];
        if (first->episodes)
            printf("found in %d episodes, first with SEED=%llu after %.1f s: %s\n", first->episodes,
                   (unsigned long long)first->seed, time_in_seconds(first->after),
                   flaw_texts[flaw]);
    }
}

/* On a busy machine, a brief run has time for only a few episodes. */
static void add_untried(Totals *totals, uint64_t seed, Time began) {
    for (uint64_t end = seed + 100; seed < end && !totals->kinds; seed++) {
        Shape shape = wild_plan(seed).shape;
        if (!totals->by_transport[shape.has_tls] || !totals->by_auth[shape.auth])
            add_episode(totals, seed, began);
    }
}

TEST(no_answer_is_wrong_whatever_the_origin_does) {
    Totals totals = {0};
    uint64_t seed = (uint64_t)setting_from_environment("SEED", 1);
    bool goes_on = setting_from_environment("GO_ON", 0);
    make_certificate("origin");
    Time began = clock_now();
    Time end = began + setting_from_environment("RUN_FOR", 10) * SECOND;
    do
        add_episode(&totals, seed++, began);
    while (clock_now() < end && (goes_on || !totals.kinds));
    if (!getenv("RUN_FOR"))
        add_untried(&totals, seed, began);
    print_findings(&totals);
    printf("wild: %d episodes and %d skipped; %d answers, of which %d were reused\n",
           totals.episodes, totals.refused, totals.answers, totals.reused);
    printf("wild: %d over https, %d with tokens, %d with a check\n", totals.by_transport[true],
           totals.by_auth[AUTH_BY_JWT], totals.by_auth[AUTH_BY_CHECK]);
    fflush(stdout);
    ck_assert_msg(!totals.kinds, "%d kinds of fault were found", totals.kinds);
    ck_assert_msg(totals.answers, "nothing was answered");
}
