#include "observe/evidence.h"

#include <math.h>

enum { NEIGHBOURS_MAX = 256, BUSY_KEY = 4, FEW_VALUES = 20, SUSPECT_VALUES = 10, TOPICS_MAX = 256 };

/* True if `answer` was given wholly before the step (direction -1), or wholly after it (1), with no
 * write between. */
static bool is_given_beside(const Series *series, const Step *step, uint64_t links, uint64_t answer,
                            ptrdiff_t direction) {
    const Step *other = step;
    for (int i = 0; i < NEIGHBOURS_MAX; i++) {
        const Step *later = direction > 0 ? other + 1 : other;
        if (later == series->steps + series->count || !later->follows ||
            (later->overlapped & links))
            return false;
        other += direction;
        if (other->sighting->answer == answer &&
            (direction > 0 ? other->sighting->began >= step->sighting->ended
                           : other->sighting->ended <= step->sighting->began))
            return true;
    }
    return false;
}

static bool is_for_another(const Step *step) {
    return !step_user(step) || step_user(step) != step_user(step - 1);
}

/* Data that changes does not often change back. An answer that comes back was there all along, so
 * the one in between was for someone else, even if it followed a write. An origin may also refuse
 * with a 404 or a redirect. */
static bool is_conflict(const Series *series, const Step *step, uint64_t links) {
    const Sighting *earlier = step[-1].sighting;
    const Sighting *later = step->sighting;
    return (is_for_another(step) && (earlier->status < 300) != (later->status < 300)) ||
           (later->began >= earlier->ended &&
            is_given_beside(series, step - 1, 0, later->answer, -1)) ||
           (is_given_beside(series, step, links, earlier->answer, -1) &&
            is_given_beside(series, step, links, earlier->answer, 1));
}

static bool is_agreement(const Step *step) {
    return step->follows && !step_differs(step) && step->sighting->status < 400 &&
           is_for_another(step);
}

/* A parameter such as ?favourite=true can make a shared list someone's own. */
static bool find_untested(const Trait **untested, const Series *series) {
    Census topics;
    bool has_memory = census_init(&topics, TOPICS_MAX);
    const Step *end = series->steps + series->count;
    for (const Step *step = series->steps; step < end; step++)
        for (size_t i = 0; is_agreement(step) && i < step->sighting->traits.count; i++)
            census_add(&topics, step->sighting->traits.items[i].topic);
    for (const Step *step = series->steps; step < end; step++) {
        Traits traits = step->sighting->traits;
        for (size_t i = 0; step->sighting->status < 400 && i < traits.count; i++)
            if (traits.items[i].topic && !census_get(&topics, traits.items[i].topic))
                *untested = &traits.items[i];
    }
    census_free(&topics);
    return has_memory;
}

/* Without a claim, the user, or else whatever may stand for one. */
static uint64_t value_of(const Step *step, Name claim) {
    return claim ? traits_value(step->sighting->caller->claims, TRAIT_CLAIM, claim)
                 : step_user(step) + step->sighting->own_headers;
}

/* Nobody is refused someone else's order if nobody asks for it. What gives such URLs away is that
 * they stay with one user, or one tenant, more than chance would have it. */
static bool find_owners(bool *has_owners, const Series *series, Name claim) {
    Census values;
    Census groups;
    bool has_memory = census_init(&values, series->count);
    has_memory &= census_init(&groups, series->count);
    for (size_t i = 0; i < series->count; i++) {
        census_add(&values, value_of(&series->steps[i], claim));
        census_add(&groups, series->steps[i].group);
    }
    size_t busy = 0;
    size_t owned = 0;
    for (size_t first = 0, end; has_memory && first < series->count; first = end) {
        uint64_t value = value_of(&series->steps[first], claim);
        bool has_one_value = true;
        for (end = first + 1; end < series->count && series->steps[end].follows; end++)
            has_one_value &= value_of(&series->steps[end], claim) == value;
        double share = (double)census_get(&values, value) /
                       (double)census_get(&groups, series->steps[first].group);
        busy += end - first >= BUSY_KEY;
        owned += end - first >= BUSY_KEY && has_one_value &&
                 pow(share, (double)(end - first - 1)) < 0.001;
    }
    *has_owners = 20 * owned > busy;
    census_free(&values);
    census_free(&groups);
    return has_memory;
}

bool evidence_weigh(Evidence *evidence, const Series *series, uint64_t links) {
    Census users;
    Census paths;
    Census addresses;
    Time time = 0;
    bool has_memory = census_init(&users, series->count);
    has_memory &= census_init(&paths, IDS_NEEDED);
    has_memory &= census_init(&addresses, ADDRESSES_COUNTED);
    *evidence = (Evidence){.refusals = series->refusals};
    for (const Step *step = series->steps; step < series->steps + series->count; step++) {
        if (!step->follows)
            continue;
        evidence->comparisons++;
        if (!(step->overlapped & links)) {
            time += step->sighting->began - step[-1].sighting->began;
            evidence->changes += step_differs(step);
            evidence->conflicts += step_differs(step) && is_conflict(series, step, links);
        }
        if (!is_agreement(step))
            continue;
        evidence->agreements++;
        census_add(&users, step_user(step));
        census_add(&users, step_user(step - 1));
        census_add(&paths, step->sighting->path);
        census_add(&addresses, step->sighting->address);
        census_add(&addresses, step[-1].sighting->address);
    }
    evidence->users = users.count;
    evidence->paths = paths.count;
    evidence->addresses = addresses.count;
    evidence->time_unchanged = evidence->changes ? time / (Time)evidence->changes : NEVER;
    census_free(&users);
    census_free(&paths);
    census_free(&addresses);
    return has_memory && find_owners(&evidence->has_owners, series, 0) &&
           find_untested(&evidence->untested, series);
}

bool evidence_crosses_claim(bool *crosses, const Series *series, Name claim, size_t value_count) {
    Census crossed;
    bool has_owners = true;
    bool has_memory = census_init(&crossed, value_count) && find_owners(&has_owners, series, claim);
    for (const Step *step = series->steps; step < series->steps + series->count; step++) {
        if (!step->follows || step_differs(step) || step->sighting->status >= 400 ||
            value_of(step, claim) == value_of(step - 1, claim))
            continue;
        census_add(&crossed, value_of(step, claim));
        census_add(&crossed, value_of(step - 1, claim));
    }
    *crosses = !has_owners &&
               crossed.count >= (value_count <= FEW_VALUES ? value_count : 2 * value_count / 3);
    census_free(&crossed);
    return has_memory;
}

/* A URL that only a few users ask for may be one that only they may see. With 150 who agree, it is
 * 95% certain that fewer than one in fifty would not. */
size_t evidence_users_needed(size_t user_count) {
    return MAX(10, MIN((2 * user_count + 2) / 3, MAX(150, user_count / 10)));
}

/* Without credentials, an origin can still keep a URL for some addresses. */
size_t evidence_addresses_needed(size_t address_count) {
    return (address_count + 1) / 2;
}

Doubt evidence_doubt(const Evidence *evidence, const Circumstances *circumstances) {
    if (evidence->conflicts)
        return DOUBT_DIFFERS;
    if (!circumstances->is_shared)
        return evidence->comparisons < AGREEMENTS_NEEDED ? DOUBT_FEW_ANSWERS : DOUBT_NONE;
    if (evidence->refusals)
        return DOUBT_REFUSED;
    if (circumstances->knows_users && evidence->changes && !circumstances->changes_for_one_user)
        return DOUBT_DIFFERS;
    if (evidence->has_owners)
        return DOUBT_OWNED;
    if (evidence->agreements < AGREEMENTS_NEEDED)
        return DOUBT_FEW_ANSWERS;
    if (circumstances->knows_users &&
        evidence->users < evidence_users_needed(circumstances->user_count))
        return DOUBT_FEW_USERS;
    if (!circumstances->knows_users &&
        evidence->addresses < evidence_addresses_needed(circumstances->address_count))
        return DOUBT_FEW_ADDRESSES;
    if (circumstances->knows_users && evidence->untested)
        return DOUBT_PARAMETER;
    return circumstances->has_placeholder && evidence->paths < IDS_NEEDED ? DOUBT_FEW_IDS
                                                                          : DOUBT_NONE;
}

bool evidence_finds_idle(const Series *series, uint64_t links, TraitKind kind, Name name,
                         bool is_suspect) {
    Census values;
    size_t agreements = 0;
    size_t absences = 0;
    size_t changes = 0;
    census_init(&values, SUSPECT_VALUES);
    for (const Step *step = series->steps; step < series->steps + series->count; step++) {
        uint64_t value = traits_value(step->sighting->traits, kind, name);
        uint64_t before =
            step->follows ? traits_value(step[-1].sighting->traits, kind, name) : value;
        if (value == before || (step->overlapped & links) || step->sighting->status >= 400)
            continue;
        changes += step_differs(step);
        agreements += !step_differs(step);
        absences += !value || !before;
        census_add(&values, value);
    }
    bool is_cleared = !is_suspect || (absences >= SUSPECT_VALUES && values.count == SUSPECT_VALUES);
    census_free(&values);
    return !changes && agreements >= AGREEMENTS_NEEDED && is_cleared;
}
