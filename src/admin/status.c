/* /status: what the status page shows. Counts are totals, from which the page works out rates. */
#include "admin/call.h"

#include "admin/rates.h"
#include "base/version.h"
#include "observe/counters.h"
#include "observe/ranking.h"
#include "proxy/states.h"

enum { RANKED_SHOWN = 8, ROUTES_SHOWN = 30 };

static json_t *outcomes_json(const Totals *totals) {
    json_t *outcomes = json_object();
    for (Outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        json_object_set_new(outcomes, outcome_names[outcome],
                            json_integer(totals->outcomes[outcome]));
    return outcomes;
}

static json_t *upstream_json(const Admin *admin, const UpstreamConfig *config) {
    Upstream *upstream = states_upstream(admin->proxy, config);
    LimitState limit = limit_read(&upstream->limit);
    UpstreamHealth health = upstream_health(upstream, config);
    json_int_t requests = 0;
    for (size_t i = 0; i < RESULT_CLASSES; i++)
        requests += upstream->results[i];
    return json_pack("{s:s, s:I, s:I, s:I, s:I, s:i, s:i, s:b, s:I, s:I, s:I}", "name",
                     config->section.name.at, "requests", requests, "active",
                     (json_int_t)limit.active, "queued", (json_int_t)limit.queued, "slots",
                     (json_int_t)limit_slots(&limit), "healthy", (int)health.healthy, "addresses",
                     (int)config->url.count, "breaker_open", health.is_breaker_open,
                     "recent_requests", (json_int_t)health.recent_requests, "recent_errors",
                     (json_int_t)health.recent_errors, "recent_timeouts",
                     (json_int_t)health.recent_timeouts);
}

static json_t *upstreams_json(const Admin *admin) {
    json_t *upstreams = json_array();
    for (size_t i = 0; i < admin->config->upstream_count; i++)
        json_array_append_new(upstreams, upstream_json(admin, admin->config->upstreams[i]));
    return upstreams;
}

static json_t *reason_json(const Totals *totals, Reason reason) {
    const ReasonInfo *info = &reason_info[reason];
    return json_pack("{s:s, s:I, s:s, s:s}", "name", info->name, "count",
                     (json_int_t)totals->reasons[reason], "meaning", info->meaning, "remedy",
                     info->remedy);
}

static json_t *reasons_json(const Totals *totals) {
    json_t *reasons = json_array();
    for (Reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        if (totals->reasons[reason])
            json_array_append_new(reasons, reason_json(totals, reason));
    return reasons;
}

static json_t *route_json(const Counters *counters, const Route *route) {
    Totals totals = {0};
    Reason top = REASON_NONE;
    counters_sum(counters, route, &totals);
    for (Reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        if (totals.reasons[reason] > totals.reasons[top])
            top = reason;
    return json_pack("{s:s, s:o, s:o, s:o}", "name", route->section.name.at, "outcomes",
                     outcomes_json(&totals), "saved_seconds", seconds_json(totals.saved),
                     "top_reason", top ? reason_json(&totals, top) : json_null());
}

/* The busiest first. It also adds up every route in `all`. */
static json_t *routes_json(const Admin *admin, Totals *all) {
    const Counters *counters = admin->proxy->observatory->counters;
    struct {
        const Route *route;
        int64_t requests;
    } busiest[ROUTES_SHOWN + 1] = {0};
    int64_t before = 0;
    for (size_t i = 0; i < admin->config->route_count; i++) {
        int64_t after = 0;
        size_t place = ROUTES_SHOWN;
        counters_sum(counters, admin->config->routes[i], all);
        for (Outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
            after += all->outcomes[outcome];
        for (; place && busiest[place - 1].requests < after - before; place--)
            busiest[place] = busiest[place - 1];
        busiest[place].route = admin->config->routes[i];
        busiest[place].requests = after - before;
        before = after;
    }
    json_t *routes = json_array();
    for (size_t i = 0; i < ROUTES_SHOWN && busiest[i].requests; i++)
        json_array_append_new(routes, route_json(counters, busiest[i].route));
    return routes;
}

static json_t *ranking_json(Ranking *ranking, const char *unit, double scale) {
    Ranked ranked[RANKING_SIZE];
    size_t count = ranking_read(ranking, ranked, clock_now());
    json_t *list = json_array();
    for (size_t i = 0; i < MIN(count, RANKED_SHOWN); i++)
        json_array_append_new(
            list, json_pack("{s:o, s:o, s:f}", "url", json_of_text(text_of(ranked[i].url)), "id",
                            purge_id_json(ranked[i].purge), unit, ranked[i].score * scale));
    return list;
}

static json_t *fleet_json(Fleet *fleet) {
    if (!fleet)
        return json_null();
    Buffer names = {0};
    json_t *instances = json_array();
    fleet_list_instances(fleet, &names);
    for (Text rest = buffer_text(&names); rest.size;)
        json_array_append_new(instances, json_of_text(text_cut(&rest, '\n')));
    buffer_free(&names);
    return json_pack("{s:b, s:I, s:I, s:o}", "sharing", fleet_is_sharing(fleet), "size",
                     (json_int_t)metric_read(METRIC_INSTANCES), "purges_pending",
                     (json_int_t)metric_read(METRIC_PURGES_PENDING), "instances", instances);
}

static void append_rate(const RateFigures *rate, void *rates) {
    json_array_append_new(rates, json_pack("{s:s, s:s, s:I, s:I}", "limit", rate->limit, "window",
                                           rate->window, "count", (json_int_t)rate->count,
                                           "remaining", (json_int_t)rate->remaining));
}

void answer_status(AdminCall *call) {
    const Admin *admin = call->admin;
    Proxy *proxy = admin->proxy;
    json_t *status = json_pack(
        "{s:s, s:o, s:f, s:I, s:I, s:I, s:I, s:I}", "version", CORRAL_VERSION, "instance",
        json_of_text(admin->name), "uptime", time_in_seconds(clock_now() - admin->started_at),
        "waiting", (json_int_t)metric_read(METRIC_WAITING), "connections",
        (json_int_t)metric_read(METRIC_CONNECTIONS), "entries",
        (json_int_t)metric_read(METRIC_STORE_ENTRIES), "memory_used", (json_int_t)counted_total(),
        "memory", (json_int_t)admin->config->cache.memory);
    Totals totals = {0};
    json_t *rates = json_array();
    rates_visit(admin->config, append_rate, rates);
    json_object_set_new(status, "rates", rates);
    json_object_set_new(status, "draining", json_boolean(admin->is_draining));
    json_object_set_new(status, "reload_failed", json_boolean(metric_read(METRIC_RELOAD_FAILED)));
    json_object_set_new(status, "routes", routes_json(admin, &totals));
    json_object_set_new(status, "outcomes", outcomes_json(&totals));
    json_object_set_new(status, "saved_seconds", seconds_json(totals.saved));
    json_object_set_new(status, "advice", advice_progress_json(proxy->observatory->advisor));
    json_object_set_new(status, "upstreams", upstreams_json(admin));
    json_object_set_new(status, "fleet", fleet_json(proxy->fleet));
    json_object_set_new(
        status, "hottest",
        ranking_json(proxy->observatory->hottest, "per_second", 1 / RANKING_SECONDS));
    json_object_set_new(status, "slowest", ranking_json(proxy->observatory->slowest, "seconds", 1));
    json_object_set_new(status, "reasons", reasons_json(&totals));
    json_object_set_new(status, "warm", warm_progress_json(proxy));
    call_send_json(call, 200, status);
}
