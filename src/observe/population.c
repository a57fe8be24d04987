#include "observe/population.h"

#include "observe/vocabulary.h"

enum { CLAIMS_SURVEYED = 64 };

static bool sort_by_claim(Population *population, const Trace *trace, const AuthConfig *auth,
                          Name claim) {
    Census values;
    Census pairs;
    bool has_memory = census_init(&values, trace->caller_count);
    has_memory &= census_init(&pairs, trace->caller_count);
    for (const Caller *caller = trace->callers; caller < trace->callers + trace->caller_count;
         caller++) {
        if (caller->auth != auth)
            continue;
        uint64_t value = traits_value(caller->claims, TRAIT_CLAIM, claim);
        census_add(&values, value);
        census_add(&pairs, hash_join(caller->user, value));
    }
    bool is_group = values.count > 1 ? 2 * values.count <= MAX(population->user_count, 8)
                                     : claim_suggests_authority(text_of(trace->names[claim]));
    if (is_group && !names_have(&population->user_claims, claim) &&
        names_add(&population->group_claims, claim)) {
        population->value_counts[population->group_claims.count - 1] = values.count;
        if (pairs.count > population->user_count && population->user_claims.count)
            names_add(&population->user_claims, claim);
    }
    census_free(&values);
    census_free(&pairs);
    return has_memory;
}

bool population_count(Population *population, const Trace *trace, const AuthConfig *auth) {
    Census users;
    Census claims;
    bool has_memory = census_init(&users, trace->caller_count);
    has_memory &= census_init(&claims, CLAIMS_SURVEYED);
    *population = (Population){0};
    for (const Caller *caller = trace->callers; caller < trace->callers + trace->caller_count;
         caller++) {
        if (auth && caller->auth != auth)
            continue;
        census_add(&users, caller->user);
        if (caller->user_claim && !population->user_claims.count)
            names_add(&population->user_claims, caller->user_claim);
        for (size_t i = 0; auth && i < caller->claims.count; i++)
            census_add(&claims, caller->claims.items[i].name);
    }
    population->user_count = users.count;
    for (size_t name = 1; name < trace->name_count && has_memory; name++)
        if (census_get(&claims, name))
            has_memory = sort_by_claim(population, trace, auth, (Name)name);
    census_free(&users);
    census_free(&claims);
    return has_memory;
}
