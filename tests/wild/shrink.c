/* Delta debugging (Zeller and Hildebrandt, 2002). A race does not show in every run, so passes are
 * repeated until several in a row have gained nothing. */
#include "wild/shrink.h"

enum { IDLE_PASSES = 3 };

typedef struct {
    Plan plan;
    Flaw flaw;
    const char *story;
    Time end;
    int gains;
} Search;

static void try_plan(Search *search, const Plan *plan) {
    if (clock_now() > search->end)
        return;
    const char *story = wild_run(plan)->stories[search->flaw];
    if (!*story)
        return;
    search->plan = *plan;
    search->story = format("%s", story);
    search->gains++;
}

/* Each of these returns whether it changed the plan. */
static bool use_one_instance(Plan *plan) {
    bool had_more = plan->shape.instances > 1;
    plan->shape.instances = 1;
    for (int i = 0; i < plan->step_count; i++)
        plan->steps[i].instance = 0;
    return had_more;
}

static bool use_one_lane(Plan *plan) {
    bool had_more = false;
    for (int i = 0; i < plan->step_count; i++) {
        had_more |= plan->steps[i].lane;
        plan->steps[i].lane = 0;
    }
    return had_more;
}

static bool use_no_redis(Plan *plan) {
    bool had_it = plan->shape.has_redis;
    plan->shape.has_redis = false;
    return had_it;
}

static bool use_no_tls(Plan *plan) {
    bool had_it = plan->shape.has_tls;
    plan->shape.has_tls = false;
    return had_it;
}

static void simplify(Search *search) {
    static bool (*const changes[])(Plan *) = {use_no_tls, use_one_instance, use_no_redis,
                                              use_one_lane};
    for (size_t i = 0; i < COUNT(changes); i++) {
        Plan plan = search->plan;
        if (changes[i](&plan))
            try_plan(search, &plan);
    }
}

static void leave_out_runs(Search *search, int length) {
    for (int end = search->plan.step_count; end > 0;) {
        Plan plan = search->plan;
        int count = 0;
        for (; end > 0 && count < length; end--) {
            count += !plan.steps[end - 1].is_left_out;
            plan.steps[end - 1].is_left_out = true;
        }
        if (count)
            try_plan(search, &plan);
    }
}

static int count_steps(const Plan *plan) {
    int count = 0;
    for (int i = 0; i < plan->step_count; i++)
        count += !plan->steps[i].is_left_out;
    return count;
}

const char *wild_shrink(Plan plan, Flaw flaw, const char *story, Time time) {
    plan.skips_audit = flaw != FLAW_NEVER_PURGED;
    Search search = {plan, flaw, story, clock_now() + time};
    for (int idle = 0; idle < IDLE_PASSES; idle = search.gains ? 0 : idle + 1) {
        search.gains = 0;
        simplify(&search);
        for (int length = count_steps(&search.plan) / 2; length; length /= 2)
            leave_out_runs(&search, length);
    }
    return format("in %d of its %d steps; %s", count_steps(&search.plan), plan.step_count,
                  search.story);
}
