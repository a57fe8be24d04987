#include "observe/findings.h"

#include "observe/population.h"
#include "observe/vocabulary.h"

#include <stdlib.h>

/* Less than this is not worth a route, or a word. */
static const double gain_min = 0.05;
enum { CONFLICTS_OF_GROUPS = 30 };

typedef struct {
    Survey *survey;
    const atomic_bool *is_cancelled;
    Finding *finding;
    Series series;
    const Population *population;
    Names parameters, varied;
    bool has_failed; /* for lack of memory, or because it was cancelled */
} Study;

static void line_up(Study *study, const Sharing *sharing, uint64_t links) {
    /* An empty series makes short work of all that follows. */
    study->has_failed |= *study->is_cancelled;
    series_fill(&study->series, study->has_failed ? &(Pattern){0} : study->finding->pattern,
                sharing);
    study->has_failed |= !links_mark(&study->finding->links, links, &study->series);
}

static Evidence weigh(Study *study, uint64_t links) {
    Evidence evidence;
    study->has_failed |= !evidence_weigh(&evidence, &study->series, links);
    return evidence;
}

static void choose_links(Study *study, Plan *plan) {
    line_up(study, &plan->sharing, UINT64_MAX);
    plan->links = links_choose(&study->finding->links, &study->series);
}

static void drop_idle_parameters(Study *study, Plan *plan) {
    Names *dropped = &plan->sharing.dropped_parameters;
    for (size_t i = 0; i < study->parameters.count; i++) {
        Name name = study->parameters.items[i];
        ParameterKind kind = parameter_kind(text_of(study->survey->trace->names[name]));
        if (kind == PARAMETER_NEEDED)
            continue;
        Sharing trial = plan->sharing;
        names_add(&trial.dropped_parameters, name);
        line_up(study, &trial, plan->links);
        if (evidence_finds_idle(&study->series, plan->links, TRAIT_PARAMETER, name,
                                kind == PARAMETER_UNKNOWN))
            names_add(dropped, name);
    }
}

/* A group may be merged with the rest only if it was seen to get what they got. */
static void key_on_uncrossed_claims(Study *study, Plan *plan) {
    const Names *claims = &study->population->group_claims;
    for (size_t i = 0; i < claims->count; i++) {
        bool crosses = false;
        study->has_failed |= !evidence_crosses_claim(&crosses, &study->series, claims->items[i],
                                                     study->population->value_counts[i]);
        if (!crosses)
            names_add(&plan->sharing.claims, claims->items[i]);
    }
}

static Plan try_sharing(Study *study, Sharing sharing) {
    Plan plan = {sharing, .users_needed = evidence_users_needed(study->population->user_count)};
    Circumstances circumstances = {.is_shared = !sharing.is_per_user,
                                   .knows_users = sharing.audience != AUDIENCE_ANONYMOUS,
                                   .has_placeholder =
                                       pattern_shape(study->finding->pattern)->placeholders != 0,
                                   .user_count = study->population->user_count,
                                   .address_count = study->survey->trace->addresses.count};
    choose_links(study, &plan);
    drop_idle_parameters(study, &plan);
    if (sharing.auth && !sharing.is_per_user) {
        line_up(study, &plan.sharing, 0);
        key_on_uncrossed_claims(study, &plan);
    }
    choose_links(study, &plan);
    plan.evidence = weigh(study, plan.links);
    Forecast forecast = forecast_best(&study->series, plan.links, study->survey->watched);
    plan.shortest = forecast_at(&study->series, plan.links, SECOND);
    if (plan.evidence.changes) {
        Sharing alone = plan.sharing;
        alone.is_per_user = true;
        line_up(study, &alone, plan.links);
        Evidence own = weigh(study, plan.links);
        circumstances.changes_for_one_user = own.changes > 0;
        study->finding->never_repeats |=
            own.changes >= 10 && 10 * own.changes >= 9 * own.comparisons;
    }
    plan.doubt = evidence_doubt(&plan.evidence, &circumstances);
    if (!plan.doubt && forecast.hit_ratio >= gain_min)
        plan.forecast = forecast;
    return plan;
}

/* Wider ways are tried first, and a narrower one must do clearly better. */
static Plan consider(Study *study, Sharing sharing) {
    Finding *finding = study->finding;
    Plan plan = try_sharing(study, sharing);
    if (!sharing.is_per_user && !sharing.claims.count &&
        plan.evidence.comparisons + plan.evidence.refusals / 2 >=
            finding->widest.evidence.comparisons)
        finding->widest = plan;
    if (sharing.audience == AUDIENCE_SIGNED_IN)
        finding->with_auth = plan.forecast.hit_ratio;
    else if (plan.forecast.hit_ratio > finding->best.forecast.hit_ratio * 1.01)
        finding->best = plan;
    return plan;
}

static void consider_auth(Study *study, const AuthConfig *auth) {
    const Population *population = study->population;
    Sharing everyone = {AUDIENCE_ADMITTED, auth};
    Plan wide = consider(study, everyone);
    /* A few differences between users may all fall between groups by chance. */
    bool may_be_by_group =
        wide.doubt != DOUBT_DIFFERS || wide.evidence.conflicts >= CONFLICTS_OF_GROUPS;
    for (size_t i = 0; may_be_by_group && i < population->group_claims.count; i++)
        consider(study,
                 (Sharing){AUDIENCE_ADMITTED, auth, {{population->group_claims.items[i]}, 1}});
    if (population->user_claims.count)
        consider(study, (Sharing){AUDIENCE_ADMITTED, auth, population->user_claims, true});
    if (study->finding->headers.count || study->finding->cookies.count) {
        everyone.overlooks_other = true;
        study->finding->without_other_credentials = try_sharing(study, everyone).forecast.hit_ratio;
    }
}

static void find_idle_headers(Study *study) {
    Finding *finding = study->finding;
    const Plan *plan = finding->best.forecast.hit_ratio > 0 ? &finding->best : &finding->widest;
    for (size_t i = 0; i < study->varied.count; i++) {
        Sharing trial = plan->sharing;
        names_add(&trial.ignored_headers, study->varied.items[i]);
        line_up(study, &trial, plan->links);
        if (evidence_finds_idle(&study->series, plan->links, TRAIT_VARIED, study->varied.items[i],
                                false))
            names_add(&finding->idle_headers, study->varied.items[i]);
    }
}

static void take_stock(Study *study) {
    Finding *finding = study->finding;
    Names *const lists[] = {[TRAIT_PARAMETER] = &study->parameters,
                            [TRAIT_VARIED] = &study->varied,
                            [TRAIT_TRACKER] = &finding->trackers,
                            [TRAIT_HEADER] = &finding->headers,
                            [TRAIT_COOKIE] = &finding->cookies};
    size_t prohibitions[REASON_COUNT] = {0};
    study->parameters = study->varied = (Names){0};
    for (size_t i = 0; i < finding->pattern->count; i++) {
        const Sighting *sighting = finding->pattern->items[i];
        for (size_t j = 0; j < sighting->traits.count; j++)
            if (sighting->traits.items[j].name && sighting->status != 401)
                names_add(lists[sighting->traits.items[j].kind], sighting->traits.items[j].name);
        finding->is_cached |= sighting->is_cached;
        if (2 * ++prohibitions[sighting->prohibition] > finding->pattern->count)
            finding->prohibition = sighting->prohibition;
        if (sighting->answer && !sighting->prohibition) {
            finding->has_no_lifetime |= sighting->lifetime < 0;
            finding->has_zero_lifetime |= sighting->lifetime == 0;
        }
    }
}

/* `populations` has one for each [auth], and then one of every caller. */
static void study_pattern(Study *study, const Population *populations) {
    const Config *config = study->survey->config;
    Finding *finding = study->finding;
    take_stock(study);
    links_propose(&finding->links, &study->survey->patterns, finding->pattern);
    study->population = &populations[config->auth_count];
    consider(study, (Sharing){AUDIENCE_ANONYMOUS});
    if (!config->auth_count && (finding->headers.count || finding->cookies.count)) {
        consider(study, (Sharing){AUDIENCE_SIGNED_IN});
        consider(study, (Sharing){AUDIENCE_CREDENTIAL, .is_per_user = true});
    }
    for (size_t i = 0; i < config->auth_count; i++) {
        study->population = &populations[i];
        consider_auth(study, config->auths[i]);
    }
    find_idle_headers(study);
    if (finding->with_auth < finding->best.forecast.hit_ratio + gain_min)
        finding->with_auth = 0;
    if (finding->without_other_credentials < finding->best.forecast.hit_ratio + gain_min)
        finding->without_other_credentials = 0;
}

static int compare_savings(const void *first, const void *second) {
    const Finding *a = first;
    const Finding *b = second;
    Time difference = b->best.forecast.saved - a->best.forecast.saved;
    return difference ? (difference > 0) - (difference < 0) : (int)(a->pattern - b->pattern);
}

Survey *survey_make(Trace *trace, const Config *config, Time watched,
                    const atomic_bool *is_cancelled) {
    Survey *survey = calloc(1, sizeof *survey);
    if (!survey)
        return NULL;
    survey->trace = trace;
    survey->config = config;
    survey->watched = watched;
    Study study = {survey, is_cancelled, .series.steps = calloc(trace->count + 1, sizeof(Step))};
    Population *populations = calloc(config->auth_count + 1, sizeof *populations);
    study.has_failed =
        !patterns_find(trace, &survey->patterns) || !study.series.steps || !populations;
    for (size_t i = 0; i <= config->auth_count && !study.has_failed; i++)
        study.has_failed = !population_count(&populations[i], trace,
                                             i < config->auth_count ? config->auths[i] : NULL);
    for (size_t i = 0;
         i < survey->patterns.count && survey->count < FINDINGS_MAX && !study.has_failed; i++) {
        const Pattern *pattern = &survey->patterns.items[i];
        if (pattern_shape(pattern)->is_write ||
            (pattern->count < AGREEMENTS_NEEDED && !pattern_exists(trace, pattern)))
            continue;
        study.finding = &survey->items[survey->count++];
        study.finding->pattern = pattern;
        study_pattern(&study, populations);
    }
    qsort(survey->items, survey->count, sizeof(Finding), compare_savings);
    free(study.series.steps);
    free(populations);
    if (!study.has_failed)
        return survey;
    survey_free(survey);
    return NULL;
}

void survey_free(Survey *survey) {
    if (survey)
        patterns_free(&survey->patterns);
    free(survey);
}
