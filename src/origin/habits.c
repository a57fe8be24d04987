#include "origin/habits.h"

static const Time idle_time_max = 50 * SECOND;
static const Time memory_time = 10 * MINUTE;

/* A body that follows a HEAD's answer, as gunicorn's does, may come just after the next request has
 * left, and would pass for its response. So that trust must be earned first. A close that crosses a
 * request costs only an error, so an origin is trusted to stay open until it has not. */
Keeping habits_decide(const Habits *habits, Omission omission) {
    Trust omits_body = omission == OMISSION_NONE ? TRUST_EARNED : habits->omits_body[omission];
    if (omits_body == TRUST_LOST)
        return KEEP_NOT;
    return omits_body == TRUST_EARNED && habits->stays_open != TRUST_LOST ? KEEP_FOR_REUSE
                                                                          : KEEP_ON_TRIAL;
}

/* A request that crosses the origin's close is lost, and one that writes cannot be sent again. */
static Time well_before(Time limit) {
    return limit ? MIN(MAX(limit / 2, limit - 2 * SECOND), idle_time_max) : idle_time_max;
}

Time habits_idle_time(const Habits *habits, Time stated_limit, Time now) {
    return MIN(well_before(stated_limit),
               well_before(now < habits->forgotten_at ? habits->idle_limit : 0));
}

void habits_note_reuse(Habits *habits) {
    habits->stays_open = TRUST_EARNED;
}

void habits_note_passed_trial(Habits *habits, Omission omission) {
    habits->stays_open = TRUST_EARNED;
    if (habits->omits_body[omission] == TRUST_UNTRIED)
        habits->omits_body[omission] = TRUST_EARNED;
}

void habits_note_stray_bytes(Habits *habits, Omission omission) {
    habits->omits_body[omission] = TRUST_LOST;
}

/* Once it has kept a connection open, a quick close is a restart, or one URL's doing. */
void habits_note_close(Habits *habits, Time idle_time, Time now) {
    if (idle_time >= SETTLING_TIME) {
        habits->idle_limit = idle_time;
        habits->forgotten_at = now + memory_time;
    } else if (habits->stays_open == TRUST_UNTRIED) {
        habits->stays_open = TRUST_LOST;
    }
}
