#include "observe/series.h"

#include <stdlib.h>

static bool is_admitted(const Sighting *sighting, const Sharing *sharing) {
    const Caller *caller = sighting->caller;
    if (!caller || caller->auth != sharing->auth)
        return false;
    for (size_t i = 0; i < sharing->claims.count; i++)
        if (!traits_value(caller->claims, TRAIT_CLAIM, sharing->claims.items[i]))
            return false;
    return true;
}

static bool is_in_audience(const Sighting *sighting, const Sharing *sharing) {
    switch (sharing->audience) {
    case AUDIENCE_ANONYMOUS:
        return !sighting->caller || sighting->is_public;
    case AUDIENCE_ADMITTED:
        return is_admitted(sighting, sharing);
    case AUDIENCE_SIGNED_IN:
        return sighting->caller && sighting->status != 401;
    default:
        return true;
    }
}

static bool has_other_credentials(const Sighting *sighting) {
    return traits_have(sighting->traits, TRAIT_HEADER) ||
           traits_have(sighting->traits, TRAIT_COOKIE);
}

static uint64_t group_of(const Sighting *sighting, const Sharing *sharing) {
    uint64_t group = 0;
    for (size_t i = 0; sighting->caller && i < sharing->claims.count; i++)
        group = hash_join(
            group, traits_value(sighting->caller->claims, TRAIT_CLAIM, sharing->claims.items[i]));
    return group;
}

static uint64_t key_of(const Sighting *sighting, const Sharing *sharing, bool heeds_vary) {
    uint64_t key = sighting->path;
    for (size_t i = 0; i < sighting->traits.count; i++) {
        Trait trait = sighting->traits.items[i];
        if ((trait.kind == TRAIT_PARAMETER &&
             !names_have(&sharing->dropped_parameters, trait.name)) ||
            (trait.kind == TRAIT_VARIED && heeds_vary &&
             !names_have(&sharing->ignored_headers, trait.name)))
            key = hash_join(key, trait.value);
    }
    if (sharing->audience == AUDIENCE_CREDENTIAL)
        return hash_join(key, (uintptr_t)sighting->caller);
    if (sharing->is_per_user && sighting->caller)
        key = hash_join(key, sighting->caller->user);
    return hash_join(key, group_of(sighting, sharing));
}

static int compare_steps(const void *first, const void *second) {
    const Step *a = first;
    const Step *b = second;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->sighting->began > b->sighting->began) - (a->sighting->began < b->sighting->began);
}

void series_fill(Series *series, const Pattern *pattern, const Sharing *sharing) {
    *series = (Series){series->steps};
    /* A Vary that only some answers have keeps nobody from the others. */
    bool heeds_vary = true;
    for (size_t i = 0; i < pattern->count; i++) {
        const Sighting *sighting = pattern->items[i];
        bool is_refusal = status_is_refusal(sighting->status);
        series->requests += sighting->answer != 0;
        if (!is_in_audience(sighting, sharing))
            continue;
        series->refusals += is_refusal;
        if (is_refusal || !sighting->answer ||
            (sharing->audience == AUDIENCE_ADMITTED && !sharing->overlooks_other &&
             has_other_credentials(sighting)))
            continue;
        series->steps[series->count++] = (Step){sighting, .group = group_of(sighting, sharing)};
        heeds_vary &= sighting->vary == series->steps[0].sighting->vary;
    }
    for (size_t i = 0; i < series->count; i++)
        series->steps[i].key = key_of(series->steps[i].sighting, sharing, heeds_vary);
    qsort(series->steps, series->count, sizeof(Step), compare_steps);
    for (size_t i = 1; i < series->count; i++)
        series->steps[i].follows = series->steps[i].key == series->steps[i - 1].key;
}
