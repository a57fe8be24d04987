#include "wild/lanes.h"

#include "wild/api.h"
#include "wild/body.h"
#include "wild/client.h"
#include "wild/oracle.h"
#include "wild/origin.h"

#include <stdatomic.h>

/* A purge takes a second at worst. Both end before the harness's own PATIENCE does. */
#define ARRIVAL_TIME (10 * SECOND)
#define EPISODE_TIME (25 * SECOND)

typedef struct {
    int number;
    Wire *kept[MOST_INSTANCES];
} Lane;

static Instance **instances;
static atomic_int lanes_running;
/* The last whole answer for each URL, for conditional requests. Under the trace's lock. */
static Message seen[URL_COUNT];

static Message ask_once(int port, const char *target, const char *json) {
    Wire *wire = NULL;
    return wild_ask_http1(&(Question){port, json ? "POST" : "GET", target,
                                      "Content-Type: application/json\r\nConnection: close\r\n",
                                      json},
                          &wire);
}

/* A barrier. Purges reach an instance in the order of the fleet's log. So once `to` has dropped an
 * entry that `from` purges now, it has every purge that `from` made before. */
static bool await_purges(const Lane *lane, const Instance *from, const Instance *to) {
    const char *beacon = format("/beacon/%d/%s", lane->number, to->name);
    Time end = clock_now() + ARRIVAL_TIME;
    Message before;
    do
        before = ask_once(to->port, beacon, NULL);
    while (before.status && !strstr(header(before, "Cache-Status"), "hit") && clock_now() < end);
    if (!ask_once(from->admin, "/purge", format("{\"urls\": [\"%s\"]}", beacon)).status)
        return false;
    for (; clock_now() < end; usleep(500)) {
        Message now = ask_once(to->port, beacon, NULL);
        if (!now.status || strcmp(now.body, before.body) != 0)
            return now.status == 200;
    }
    return false;
}

static void await_fleet(const Lane *lane, const Step *step, Act *act) {
    for (int i = 0; instances[i]; i++) {
        if (i == step->instance)
            continue;
        if (await_purges(lane, instances[step->instance], instances[i]))
            TRACED(act->spread[i] = clock_now());
        else
            TRACED(act->never_arrived = format("a purge never reached %s", instances[i]->name));
    }
}

static char *trait_lines(const Step *step) {
    char *lines = format("%s", step->accepts_gzip ? "Accept-Encoding: gzip\r\n" : "");
    for (Trait trait = 0; trait < TRAIT_COUNT; trait++)
        if (step->traits.of[trait])
            lines = format("%s%s: %s\r\n", lines, wild_trait_names[trait],
                           wild_trait_text(trait, step->traits.of[trait]));
    return lines;
}

static void begin_act(int number, const Step *step, Act *act) {
    Message old = step->is_conditional && seen[step->url].head ? seen[step->url] : wild_no_answer();
    const char *etag = header(old, "ETag");
    const char *date = header(old, "Last-Modified");
    char *lines = format("X-Step: %d\r\n%s", number, trait_lines(step));
    if (step->says_no_cache)
        lines = format("%sCache-Control: no-cache\r\n", lines);
    if (step->range)
        lines = format("%sRange: %s\r\n", lines, wild_range_text(step));
    if (*etag)
        lines = format("%s%s: %s\r\n", lines, step->range ? "If-Range" : "If-None-Match", etag);
    else if (*date && !step->range)
        lines = format("%sIf-Modified-Since: %s\r\n", lines, date);
    const Visit *held = strstr(lines, "If-") ? wild_visit_in(&wild_trace, old, "X-Body") : NULL;
    *act = (Act){.began = clock_now(), .sent = lines, .held = held ? held->number : 0};
}

static void end_act(const Step *step, Act *act, Message answer) {
    act->answer = answer;
    act->ended = clock_now();
    if (step->kind == STEP_READ && answer.status == 200 && answer.is_whole)
        seen[step->url] = answer;
}

static void take_step(Lane *lane, int number) {
    const Step *step = &wild_trace.plan->steps[number];
    const Resource *resource = &wild_resources[step->url];
    const Instance *instance = instances[step->instance];
    Act *act = &wild_trace.acts[number];
    usleep((useconds_t)step->pause);
    TRACED(begin_act(number, step, act));
    Question question = {instance->port,
                         step->method,
                         step->is_oddly_spelt ? resource->odd_spelling : resource->target,
                         act->sent,
                         step->kind == STEP_WRITE ? "news" : NULL,
                         step->patience};
    Message answer;
    if (step->kind == STEP_PURGE) {
        if (!step->changes_nothing)
            wild_commit(number);
        answer = ask_once(instance->admin, "/purge", wild_purge_json(step));
    } else {
        answer = step->is_http2 ? wild_ask_http2(&question)
                                : wild_ask_http1(&question, &lane->kept[step->instance]);
    }
    TRACED(end_act(step, act, answer));
    if (step->awaits_fleet && wild_trace.plan->shape.has_redis)
        await_fleet(lane, step, act);
}

static void *run_lane(void *context) {
    Lane *lane = context;
    const Plan *plan = wild_trace.plan;
    for (int i = 0; i < plan->step_count; i++)
        if (plan->steps[i].lane == lane->number && !plan->steps[i].is_left_out)
            take_step(lane, i);
    lanes_running--;
    return NULL;
}

/* Repeats a read until its answer is at least of version `owed`. */
static bool await_version(Lane *lane, const Step *step, int owed) {
    Question question = {instances[step->instance]->port, "GET", wild_resources[step->url].target,
                         trait_lines(step)};
    for (Time end = clock_now() + ARRIVAL_TIME; clock_now() < end; usleep(20 * MILLISECOND)) {
        Message answer = wild_ask_http1(&question, &lane->kept[step->instance]);
        const Visit *body;
        TRACED(body = wild_visit_in(&wild_trace, answer, "X-Body"));
        if (!answer.status || (body && body->version >= owed))
            return answer.status;
    }
    return false;
}

/* Some purges have no moment by which they must hold: a soft one, or that of a writer who left. But
 * they must hold in the end, for everyone who has read the URL. */
static void *audit(void *context) {
    const Plan *plan = wild_trace.plan;
    wild_origin_calm();
    for (int i = 0; i < plan->step_count; i++) {
        const Step *step = &plan->steps[i];
        int owed;
        TRACED(owed = wild_version_owed(&wild_trace, step));
        if (step->kind != STEP_READ || step->is_left_out || !owed ||
            await_version(context, step, owed))
            continue;
        TRACED(wild_trace.acts[i].never_arrived =
                   format("asked again and again, it never got version %d", owed));
        break;
    }
    lanes_running--;
    return NULL;
}

static bool run_threads(void *(*action)(void *), Lane *lanes, int count) {
    Time end = clock_now() + EPISODE_TIME;
    lanes_running = count;
    for (int i = 0; i < count; i++) {
        lanes[i].number = i;
        in_background(action, &lanes[i]);
    }
    while (lanes_running && clock_now() < end)
        usleep(2 * MILLISECOND);
    return !lanes_running;
}

bool wild_run_lanes(Instance **fleet) {
    static Lane lanes[MOST_LANES];
    instances = fleet;
    if (!run_threads(run_lane, lanes, MOST_LANES) ||
        (!wild_trace.plan->skips_audit && !run_threads(audit, lanes, 1)))
        return false;
    /* A drain would wait for these. */
    for (int lane = 0; lane < MOST_LANES; lane++)
        for (int i = 0; i < MOST_INSTANCES; i++)
            if (lanes[lane].kept[i])
                wire_close(lanes[lane].kept[i]);
    return true;
}
