#include "observe/advice.h"

#include "observe/draft.h"
#include "observe/remarks.h"
#include "observe/shields.h"

enum { COMMENT_WIDTH = 98, IDLE_PATTERNS_SHOWN = 20 };

typedef struct {
    const Survey *survey;
    const Trace *trace;
    Time origin_time, saved;
    double hits;
    bool is_advised[FINDINGS_MAX];
    Buffer conf;
    json_t *patterns;
} Advice;

static void add_comment(Buffer *out, Text lines) {
    while (lines.size) {
        size_t width = 0;
        for (Text line = text_cut(&lines, '\n'); line.size;) {
            Text word = text_cut(&line, ' ');
            bool breaks = width && width + word.size >= COMMENT_WIDTH;
            buffer_format(out, "%s %.*s", breaks ? "\n#" : width ? "" : "#", TEXT_ARGS(word));
            width = (breaks ? 0 : width) + word.size + 1;
        }
        buffer_add_char(out, '\n');
    }
}

static const Link *link_at(const Finding *finding, size_t index) {
    return (finding->best.links >> index) & 1 ? &finding->links.items[index] : NULL;
}

/* A tag reaches every query, variant and user, as a URL would not. It is the read's path, with the
 * shared id spelled as `speller` spells it. */
static void add_tag(Buffer *out, const Trace *trace, const Pattern *read, const Link *link,
                    const Pattern *speller) {
    const Sighting *shape = pattern_shape(read);
    buffer_add(out, out->size ? TEXT(", ") : TEXT(""));
    buffer_add(out, shape->depth ? TEXT("") : TEXT("root"));
    for (size_t i = 0; i < shape->depth; i++) {
        buffer_add(out, i ? TEXT("-") : TEXT(""));
        if ((int)i == link->read_place)
            pattern_add_placeholder(out, speller, speller == read ? i : (size_t)link->write_place);
        else
            buffer_add(out,
                       shape_has_placeholder(shape, i) ? TEXT("any") : shape_word(trace, shape, i));
    }
    /* Alone, it would empty the list. */
    if (shape->depth == 1 && text_like(shape_word(trace, shape, 0), TEXT("off")))
        buffer_add(out, TEXT("-all"));
}

static void extend_by_names(Draft *draft, const char *setting, const Trace *trace,
                            const Names *names, bool has_families, Text more) {
    Buffer list = {0};
    remarks_add_names(&list, trace, names, has_families);
    buffer_add(&list, more);
    draft_extend(draft, setting, buffer_text(&list));
    draft->lines.failed |= list.failed;
    buffer_free(&list);
}

static void add_share_by(Buffer *out, const Trace *trace, const Sharing *sharing) {
    remarks_add_names(out, trace, &sharing->claims, false);
    buffer_add(out, sharing->claims.count ? TEXT("") : TEXT("all"));
}

static void draft_sharing(Draft *draft, const Trace *trace, const Finding *finding) {
    const Sharing *sharing = &finding->best.sharing;
    BUFFER_ON_STACK(share_by, sizeof sharing->claims.items / sizeof(Name) * (NAME_SIZE + 2));
    add_share_by(&share_by, trace, sharing);
    if (sharing->auth || draft->route->auth) {
        draft_set(draft, "auth", sharing->auth ? sharing->auth->section.name : TEXT("off"));
        draft_set(draft, "share_by", sharing->auth ? buffer_text(&share_by) : TEXT(""));
    }
    if (sharing->audience == AUDIENCE_CREDENTIAL)
        extend_by_names(draft, "key_headers", trace, &finding->headers, false,
                        finding->cookies.count ? TEXT(", cookie") : TEXT(""));
    extend_by_names(draft, "drop_cookies", trace, &finding->trackers, true, TEXT(""));
    extend_by_names(draft, "drop_query", trace, &sharing->dropped_parameters, true, TEXT(""));
}

static void add_read_route(Buffer *out, const Trace *trace, const Finding *finding,
                           bool as_comment) {
    Draft draft;
    Buffer tags = {0};
    BUFFER_ON_STACK(ttl, 32);
    draft_start(&draft, trace, finding->pattern);
    draft_sharing(&draft, trace, finding);
    remarks_add_duration(&ttl, finding->best.forecast.ttl);
    if (finding->has_no_lifetime)
        draft_set(&draft, "ttl", buffer_text(&ttl));
    if (finding->has_zero_lifetime)
        draft_set(&draft, "min_ttl", buffer_text(&ttl));
    for (size_t i = 0; i < finding->links.count; i++)
        if (link_at(finding, i))
            add_tag(&tags, trace, finding->pattern, link_at(finding, i), finding->pattern);
    draft_extend(&draft, "tags", buffer_text(&tags));
    draft_finish(&draft, out, as_comment);
    out->failed |= tags.failed;
    buffer_free(&tags);
}

/* Adds what one pattern of writes must purge for one finding, or for all that are advised. */
static void add_write_route(Advice *advice, Buffer *out, const Pattern *write,
                            const Finding *only) {
    Buffer tags = {0};
    for (size_t i = 0; i < advice->survey->count; i++) {
        const Finding *finding = &advice->survey->items[i];
        for (size_t j = 0; (only ? finding == only : advice->is_advised[i]) && j < LINKS_MAX; j++)
            if (link_at(finding, j) && link_at(finding, j)->write == write)
                add_tag(&tags, advice->trace, finding->pattern, link_at(finding, j), write);
    }
    if (tags.size) {
        Draft draft;
        if (!only)
            buffer_format(out, "\n# %zu write%s. The routes above need these purges.\n",
                          write->count, write->count == 1 ? "" : "s");
        draft_start(&draft, advice->trace, write);
        draft_extend(&draft, "on_write_purge", buffer_text(&tags));
        draft_finish(&draft, out, only);
    }
    out->failed |= tags.failed;
    buffer_free(&tags);
}

static void add_write_routes(Advice *advice, Buffer *out, const Finding *only) {
    const Patterns *patterns = &advice->survey->patterns;
    for (size_t i = 0; i < patterns->count; i++)
        if (pattern_shape(&patterns->items[i])->is_write)
            add_write_route(advice, out, &patterns->items[i], only);
}

static bool add_obstacle(Buffer *out, const Trace *trace, const Pattern *pattern) {
    const char *obstacle = draft_obstacle(trace, pattern);
    if (obstacle)
        buffer_format(out, "The route %s %s, so merge this into the conf by hand.\n",
                      pattern_shape(pattern)->route->section.name.at, obstacle);
    return obstacle;
}

/* A route without the purges that it needs would serve old answers, so one obstacle stops both. */
static bool add_obstacles(Buffer *out, const Survey *survey, const Finding *finding) {
    const Trace *trace = survey->trace;
    if (finding->is_cached) {
        buffer_add(out, TEXT("It is partly cached already, and these figures leave out its hits, "
                             "so merge this into the conf by hand.\n"));
        return true;
    }
    for (size_t i = 0; i < pattern_shape(finding->pattern)->depth; i++) {
        if (word_needs_origin(shape_word(trace, pattern_shape(finding->pattern), i))) {
            buffer_add(out, TEXT("By its name, the origin must see each request. If that is not "
                                 "so, add this route by hand.\n"));
            return true;
        }
    }
    bool is_blocked =
        add_obstacle(out, trace, finding->pattern) || shields_add_obstacle(out, survey, finding);
    for (size_t i = 0; i < finding->links.count && !is_blocked; i++)
        is_blocked = link_at(finding, i) && add_obstacle(out, trace, link_at(finding, i)->write);
    return is_blocked;
}

static json_t *finding_json(const Advice *advice, const Finding *finding, Text remarks, Text route,
                            bool is_advised) {
    const Forecast *forecast = &finding->best.forecast;
    Buffer name = {0};
    Buffer share_by = {0};
    pattern_add_name(&name, advice->trace, finding->pattern);
    add_share_by(&share_by, advice->trace, &finding->best.sharing);
    json_t *json = json_pack(
        "{s:s, s:I, s:f, s:b, s:s?, s:f, s:f, s:f, s:f, s:s%, s:s%}", "pattern",
        buffer_string(&name), "requests", (json_int_t)finding->pattern->count, "origin_time_share",
        (double)finding->pattern->origin_time / (double)advice->origin_time, "advised", is_advised,
        "share_by", finding->best.sharing.auth ? buffer_string(&share_by) : NULL, "ttl_seconds",
        time_in_seconds(forecast->ttl), "hit_ratio", forecast->hit_ratio, "outdated",
        forecast->outdated, "saved_seconds", time_in_seconds(forecast->saved), "remarks",
        remarks.at, remarks.size, "route", route.at, route.size);
    buffer_free(&name);
    buffer_free(&share_by);
    return json;
}

static void add_finding(Advice *advice, size_t index, bool is_printed) {
    const Finding *finding = &advice->survey->items[index];
    Buffer remarks = {0};
    Buffer route = {0};
    remarks_add(&remarks, advice->survey, finding);
    if (finding->best.forecast.hit_ratio > 0) {
        advice->is_advised[index] = !add_obstacles(&remarks, advice->survey, finding);
        add_read_route(&route, advice->trace, finding, !advice->is_advised[index]);
        if (!advice->is_advised[index])
            add_write_routes(advice, &route, finding);
    }
    if (advice->is_advised[index]) {
        advice->saved += finding->best.forecast.saved;
        advice->hits += finding->best.forecast.hit_ratio * (double)finding->pattern->count;
    }
    if (is_printed || route.size) {
        buffer_add(&advice->conf, TEXT("\n# "));
        pattern_add_name(&advice->conf, advice->trace, finding->pattern);
        buffer_format(&advice->conf, ": %zu request%s, %.0f%% of the origin's time.\n",
                      finding->pattern->count, finding->pattern->count == 1 ? "" : "s",
                      100 * (double)finding->pattern->origin_time / (double)advice->origin_time);
        add_comment(&advice->conf, buffer_text(&remarks));
        buffer_add(&advice->conf, buffer_text(&route));
    }
    advice->conf.failed |=
        json_array_append_new(advice->patterns,
                              finding_json(advice, finding, buffer_text(&remarks),
                                           buffer_text(&route), advice->is_advised[index])) != 0 ||
        remarks.failed || route.failed;
    buffer_free(&remarks);
    buffer_free(&route);
}

json_t *advice_make(const Survey *survey, Text preface) {
    Advice advice = {survey, survey->trace, 1, .patterns = json_array()};
    size_t requests = survey->trace->count;
    for (size_t i = 0; i < survey->patterns.count; i++)
        advice.origin_time += survey->patterns.items[i].origin_time;
    for (size_t i = 0; i < survey->count; i++)
        add_finding(&advice, i, i < IDLE_PATTERNS_SHOWN);
    add_write_routes(&advice, &advice.conf, NULL);
    shields_add(&advice.conf, survey, advice.is_advised);

    double hit_ratio = advice.hits / (double)MAX(requests, 1);
    double saving = (double)advice.saved / (double)advice.origin_time;
    Buffer conf = {0};
    buffer_add(&conf, TEXT("\n# In "));
    remarks_add_duration(&conf, survey->watched);
    buffer_format(&conf, ", %zu requests reached the origin. ", requests);
    if (advice.hits > 0)
        buffer_format(&conf,
                      "These routes would spare it %.0f%% of them, and %.0f%% of its time.\n",
                      100 * hit_ratio, 100 * saving);
    else
        buffer_add(&conf, TEXT("No route is advised.\n"));
    add_comment(&conf, preface);
    buffer_add(&conf, buffer_text(&advice.conf));
    json_t *json =
        json_pack("{s:f, s:I, s:f, s:f, s:s%, s:o, s:s}", "watched_seconds",
                  time_in_seconds(survey->watched), "requests", (json_int_t)requests, "hit_ratio",
                  hit_ratio, "origin_time_saved", saving, "remarks", preface.at, preface.size,
                  "patterns", advice.patterns, "conf", buffer_string(&conf));
    if (conf.failed || advice.conf.failed) {
        json_decref(json);
        json = NULL;
    }
    buffer_free(&conf);
    buffer_free(&advice.conf);
    return json;
}
