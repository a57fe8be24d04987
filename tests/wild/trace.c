#include "wild/trace.h"

#include "wild/api.h"

Trace wild_trace = {PTHREAD_MUTEX_INITIALIZER};

void wild_commit(int step) {
    Trace *trace = &wild_trace;
    unsigned urls = wild_urls_changed(&trace->plan->shape, &trace->plan->steps[step]);
    pthread_mutex_lock(&trace->lock);
    trace->acts[step].made_version = ++trace->latest_version;
    trace->acts[step].committed = clock_now();
    for (int url = 0; url < URL_COUNT; url++)
        if (urls & BIT(url))
            trace->versions[url] = trace->latest_version;
    pthread_mutex_unlock(&trace->lock);
}

const Visit *wild_visit_in(const Trace *trace, Message answer, const char *name) {
    const char *value = header(answer, name);
    long number = strtol(value + strcspn(value, "0123456789"), NULL, 10);
    return number > 0 && number <= trace->visit_count ? &trace->visits[number] : NULL;
}

typedef struct {
    Time time;
    const char *text;
} Line;

typedef struct {
    Line *items;
    size_t count;
} Lines;

static void add_line(Lines *lines, Time time, const char *text) {
    if (time)
        lines->items[lines->count++] = (Line){time, text};
}

static int by_time(const void *a, const void *b) {
    Time gap = ((const Line *)a)->time - ((const Line *)b)->time;
    return (gap > 0) - (gap < 0);
}

/* Header lines as one line, without those that never matter, and with tokens by their number. */
static char *in_brief(const char *block) {
    char *brief = scratch(1);
    char *rest = format("%s", block);
    for (char *line; (line = strsep(&rest, "\r\n"));) {
        if (strncmp(line, "Authorization: ", 15) == 0)
            line = format("Authorization: token %d", wild_trait_value(TRAIT_TOKEN, line + 15));
        if (*line && strncasecmp(line, "Date:", 5) != 0 && strncmp(line, "X-Step:", 7) != 0 &&
            strncasecmp(line, "Content-Type:", 13) != 0)
            brief = format("%s | %s", brief, line);
    }
    return brief;
}

static void add_act(Lines *lines, int number, const Step *step, const Act *act) {
    static const char *const manners[] = {"", ", reads slowly", ", leaves at once",
                                          ", leaves after the head"};
    const Resource *resource = &wild_resources[step->url];
    const char *request =
        step->kind == STEP_PURGE
            ? format("purge %s", wild_purge_json(step))
            : format("%s %s%s%s%s", step->method,
                     step->is_oddly_spelt ? resource->odd_spelling : resource->target,
                     step->is_http2 ? ", HTTP/2" : "", manners[step->patience],
                     in_brief(act->sent));
    add_line(lines, act->began,
             format("step %d asks corral-%d: %s", number, step->instance + 1, request));
    add_line(lines, act->committed,
             format("step %d commits version %d", number, act->made_version));
    if (act->ended)
        add_line(lines, act->ended,
                 format("step %d has %zu bytes%s%s", number, act->answer.size,
                        act->answer.is_whole ? "" : ", unfinished",
                        step->kind == STEP_PURGE ? format(" | %d", act->answer.status)
                                                 : in_brief(act->answer.head)));
    for (int i = 0; i < MOST_INSTANCES; i++)
        add_line(lines, act->spread[i], format("step %d has reached corral-%d", number, i + 1));
}

static void add_visit(Lines *lines, const Visit *visit) {
    static const char *const endings[] = {"", ", and is cut", ", but is never sent"};
    add_line(lines, visit->began,
             format("  visit %d, for step %d%s%s%s, at version %d; its answer takes %d+%d ms%s%s",
                    visit->number, visit->step, visit->is_head ? ", by HEAD" : "",
                    visit->asks_about ? format(", about body %d", visit->asks_about) : "",
                    visit->asks_since >= 0 ? format(", since %d", visit->asks_since) : "",
                    visit->version, (int)(visit->mood.head_delay / MILLISECOND),
                    (int)(visit->mood.body_delay / MILLISECOND), endings[visit->mood.ending],
                    in_brief(visit->said)));
}

char *wild_history(const Trace *trace, int url) {
    const Plan *plan = trace->plan;
    size_t most = (size_t)MOST_STEPS * (3 + MOST_INSTANCES) + (size_t)trace->visit_count;
    Lines lines = {scratch(most * sizeof(Line))};
    for (int i = 0; i < plan->step_count; i++) {
        const Step *step = &plan->steps[i];
        unsigned urls = step->kind ? wild_urls_changed(&plan->shape, step) : BIT(step->url);
        if (trace->acts[i].began && (url < 0 || (urls & BIT(url))))
            add_act(&lines, i, step, &trace->acts[i]);
    }
    for (int i = 1; i <= trace->visit_count; i++)
        if (url < 0 || trace->visits[i].url == url)
            add_visit(&lines, &trace->visits[i]);
    qsort(lines.items, lines.count, sizeof(Line), by_time);
    Buffer text = {0};
    for (size_t i = 0; i < lines.count; i++)
        buffer_format(&text, "%8.1f ms  %s\n", (double)(lines.items[i].time - trace->began) / 1000,
                      lines.items[i].text);
    char *history = string_of(buffer_text(&text));
    buffer_free(&text);
    return history;
}
