#include "observe/shields.h"

#include "observe/draft.h"
#include "observe/vocabulary.h"

enum { SHIELDS_OF_A_ROUTE = 40 };

static bool is_taken(const Survey *survey, const Pattern *wide, const Pattern *narrow) {
    return pattern_covers(wide, narrow) && pattern_exists(survey->trace, narrow);
}

static bool has_known_alias(const Survey *survey, const Pattern *wide, size_t place) {
    for (size_t i = 0; i < survey->patterns.count; i++) {
        const Pattern *narrow = &survey->patterns.items[i];
        if (pattern_covers(wide, narrow) &&
            word_is_personal(shape_word(survey->trace, pattern_shape(narrow), place)))
            return true;
    }
    return false;
}

static bool may_take_personal_path(const Survey *survey, const Pattern *wide) {
    const Sighting *shape = pattern_shape(wide);
    bool names_a_resource = false;
    for (size_t i = 0; i < shape->depth; i++) {
        Text word = shape_word(survey->trace, shape, i);
        names_a_resource |= word.size && !word_is_api_root(word);
        if (word_names_people(word) && shape_has_placeholder(shape, i + 1) &&
            !has_known_alias(survey, wide, i + 1))
            return true;
    }
    return shape->placeholders && !names_a_resource;
}

bool shields_add_obstacle(Buffer *out, const Survey *survey, const Finding *finding) {
    const Sharing *sharing = &finding->best.sharing;
    size_t taken = 0;
    for (size_t i = 0; i < survey->patterns.count; i++)
        taken += is_taken(survey, finding->pattern, &survey->patterns.items[i]);
    if (taken > SHIELDS_OF_A_ROUTE)
        buffer_format(out, "This route would also take %zu other paths, so check it by hand.\n",
                      taken);
    else if (sharing->auth && !sharing->is_per_user &&
             may_take_personal_path(survey, finding->pattern))
        buffer_add(out, TEXT("A placeholder here would also match a word such as \"me\". Give any "
                             "such path a route of its own, and then add this one by hand.\n"));
    else
        return false;
    return true;
}

/* True the first time that it is asked about a name. */
static bool claim_name(Census *names, const Trace *trace, const Pattern *pattern) {
    Buffer name = {0};
    pattern_add_name(&name, trace, pattern);
    uint32_t *uses = census_at(names, trace_hash(trace, buffer_text(&name)));
    buffer_free(&name);
    return uses && !(*uses)++;
}

/* The placeholder takes the path with and without a final slash, and so do many origins. */
static void add_shield(Buffer *out, const Trace *trace, Census *names, const Pattern *wide,
                       const Pattern *narrow) {
    Sighting shape = *pattern_shape(narrow);
    Pattern shield = {&(Sighting *){&shape}, 1};
    shape.route = pattern_shape(wide)->route;
    for (int i = 0; i < 2; i++) {
        shape.ends_in_slash = i;
        if (draft_obstacle(trace, &shield) || !claim_name(names, trace, &shield))
            continue;
        Draft draft;
        draft_start(&draft, trace, &shield);
        draft_finish(&draft, out, false);
    }
}

void shields_add(Buffer *out, const Survey *survey, const bool *is_advised) {
    Buffer shields = {0};
    Census names;
    out->failed |= !census_init(&names, survey->count * (2 * SHIELDS_OF_A_ROUTE + 1));
    for (size_t i = 0; i < survey->count; i++)
        if (is_advised[i])
            claim_name(&names, survey->trace, survey->items[i].pattern);
    for (size_t i = 0; i < survey->count; i++)
        for (size_t j = 0; is_advised[i] && j < survey->patterns.count; j++)
            if (is_taken(survey, survey->items[i].pattern, &survey->patterns.items[j]))
                add_shield(&shields, survey->trace, &names, survey->items[i].pattern,
                           &survey->patterns.items[j]);
    if (shields.size)
        buffer_add(out, TEXT("\n# These stay as they are now. A placeholder above would match "
                             "them.\n"));
    buffer_add(out, buffer_text(&shields));
    out->failed |= shields.failed;
    buffer_free(&shields);
    census_free(&names);
}
